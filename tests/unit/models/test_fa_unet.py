import pytest
import torch
from model_factories import build_model, count_parameters


@pytest.mark.parametrize("name", ["unet", "unet_attention", "fa_unet", "fa_unet_pretrained"])
def test_fa_unet_matches_published_size_and_accepts_any_resolution(name):
    model = build_model(name, 12).eval()
    assert count_parameters(model) == pytest.approx(18.47e6, rel=0.05)
    for size in (64, 77, 100):
        assert model(torch.rand(1, 3, size, size)).shape == (1, 12)
