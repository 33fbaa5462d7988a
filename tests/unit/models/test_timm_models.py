import pytest
import timm
import torch
from http_server import COMMIT
from timm.models._hub import save_for_hf

from leafbench import LeafbenchError
from leafbench.models.registry import get_model


def save_timm_model(directory, architecture="test_vit"):
    model = timm.create_model(architecture, num_classes=7)
    save_for_hf(model, directory, safe_serialization=True)
    return model


def test_hub_model_loads_and_is_cached(hub_server, tmp_path):
    published = save_timm_model(tmp_path / "model")
    for path in (tmp_path / "model").iterdir():
        for revision in ("main", COMMIT):
            hub_server.routes[f"/lab/leaves/resolve/{revision}/{path.name}"] = path.read_bytes()
    spec = get_model("timm:hf-hub:lab/leaves")
    assert spec.name == f"timm:hf-hub:lab/leaves@{COMMIT}"
    spec.build(3, 64, pretrained=True)
    hub_server.requests.clear()
    for name in ("timm:hf-hub:lab/leaves", spec.name):
        model = get_model(name).build(3, 64, pretrained=True)
        assert torch.equal(model.backbone.cls_token, published.cls_token)
        assert model(torch.rand(2, 3, 64, 64)).shape == (2, 3)
    assert hub_server.requests == []


def test_missing_hub_repository_is_named(hub_server):
    with pytest.raises(LeafbenchError, match=r"'lab/missing'.*404"):
        get_model("timm:hf-hub:lab/missing")


def test_directory_model_is_identified_by_weights_instead_of_path(tmp_path):
    directory = tmp_path / "my model"
    published = save_timm_model(directory)
    name = get_model(f"timm:local-dir:{directory}").name
    assert str(tmp_path) not in name
    assert torch.equal(get_model(name).build(3, 64, pretrained=True).backbone.cls_token, published.cls_token)
    save_timm_model(directory)
    assert get_model(f"timm:local-dir:{directory}").name != name
    with pytest.raises(LeafbenchError, match="changed since the run"):
        get_model(name)


def test_directory_without_timm_config_is_rejected(tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "resnet"}')
    with pytest.raises(LeafbenchError, match="is not a timm model"):
        get_model(f"timm:local-dir:{tmp_path}")


def test_image_size_rejected_by_weights_names_valid_size(tmp_path):
    save_timm_model(tmp_path, "gmlp_ti16_224")
    with pytest.raises(LeafbenchError, match=r"size of 300 px\. Valid values of --image-size include 224\.$"):
        get_model(f"timm:local-dir:{tmp_path}").build(3, 300, pretrained=True)


def test_image_size_rejected_by_forward_pass_names_valid_sizes():
    spec = get_model("timm:maxvit_pico_rw_256")
    with pytest.raises(LeafbenchError, match=r"size of 100 px.*include 96, 128, 256\."):
        spec.build(3, 100, pretrained=False)
    assert spec.build(3, 96, pretrained=False)(torch.rand(2, 3, 96, 96)).shape == (2, 3)
