import pytest
import torch
import torchvision
from model_factories import build_model

from leafbench.models.registry import get_model


def test_timm_classifier_uses_backbone_normalization():
    assert build_model("inception_v3").mean.flatten().tolist() == [0.5, 0.5, 0.5]


def test_pretrained_googlenet_loads_cached_weights_with_unchanged_keys(monkeypatch):
    published_state = torchvision.models.GoogLeNet(init_weights=False).state_dict()
    monkeypatch.setattr("torchvision.models._api.load_state_dict_from_url", lambda *_, **__: published_state)
    model = get_model("googlenet").build(3, 64, pretrained=True)
    assert list(model.state_dict()) == list(build_model("googlenet").state_dict())
    assert torch.equal(model.backbone.conv1.conv.weight, published_state["conv1.conv.weight"])
    assert model.train()(torch.rand(2, 3, 64, 64)).shape == (2, 3)


@pytest.mark.parametrize("name", ["timm:mobilenetv3_small_050", "timm:vit_tiny_patch16_224"])
def test_timm_classifier_builds_from_prefixed_name(name):
    assert build_model(name, 5).eval()(torch.rand(2, 3, 64, 64)).shape == (2, 5)
