import io

import pytest
import safetensors.torch
import timm
import torch

from leafbench import LeafbenchError
from leafbench.models.pretrained_weights import PINNED_REVISIONS
from leafbench.models.registry import get_model

RESNET_PATH = f"/timm/resnet18.tv_in1k/resolve/{PINNED_REVISIONS['timm/resnet18.tv_in1k']}/model.safetensors"


@pytest.mark.parametrize(
    ("name", "architecture", "url_path"),
    [
        ("resnet18", "resnet18", RESNET_PATH),
        ("timm:test_resnet", "test_resnet", "/timm/test_resnet.r160_in1k/resolve/main/model.safetensors"),
    ],
)
def test_cached_weights_load_without_request(hub_server, monkeypatch, name, architecture, url_path):
    state = timm.create_model(architecture).state_dict()
    hub_server.routes[url_path] = safetensors.torch.save(state)
    downloaded = get_model(name).build(3, 64, pretrained=True)
    hub_server.requests.clear()
    monkeypatch.setattr("timm.models._hub.hf_hub_download", lambda *_, **__: pytest.fail("The client was called."))
    cached = get_model(name).build(3, 64, pretrained=True)
    assert hub_server.requests == []
    for model in (downloaded, cached):
        assert all(torch.equal(tensor, state[key]) for key, tensor in model.backbone.state_dict().items())


def test_cached_pickle_weights_load_without_request(hub_server):
    from huggingface_hub import hf_hub_download

    state = timm.create_model("test_resnet").state_dict()
    torch.save(state, buffer := io.BytesIO())
    hub_server.routes["/timm/test_resnet.r160_in1k/resolve/main/pytorch_model.bin"] = buffer.getvalue()
    hf_hub_download("timm/test_resnet.r160_in1k", "pytorch_model.bin")
    hub_server.requests.clear()
    model = get_model("timm:test_resnet").build(3, 64, pretrained=True)
    assert hub_server.requests == []
    assert torch.equal(model.backbone.bn1.weight, state["bn1.weight"])


def test_pinned_repositories_are_those_that_timm_uses():
    for repository in PINNED_REVISIONS:
        assert timm.get_pretrained_cfg(repository.removeprefix("timm/")).hf_hub_id == repository


def test_weight_download_error_names_cause(hub_server):
    with pytest.raises(LeafbenchError, match=r"HTTP status 404.*network connection.*--no-pretrained"):
        get_model("resnet18").build(3, 64, pretrained=True)


def test_corrupt_weights_are_not_reported_as_network_error(hub_server):
    hub_server.routes[RESNET_PATH] = b"not a safetensors file"
    with pytest.raises(LeafbenchError, match="Failed to load pretrained weights") as error:
        get_model("resnet18").build(3, 64, pretrained=True)
    assert "network" not in str(error.value)
