import pytest
import torch
from model_factories import build_model
from torch import nn

from leafbench.evaluation.saliency import compute_grad_cam
from leafbench.models.classifier import ModuleAdapter


def test_grad_cam_locates_region_that_determines_logit():
    red_detector = nn.Conv2d(3, 1, 1, bias=False)
    red_detector.weight.data = torch.tensor([1.0, -1.0, 0.0]).view(1, 3, 1, 1)
    model = ModuleAdapter(nn.Sequential(red_detector, nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten()))
    images = torch.full((1, 3, 56, 56), 0.5)
    images[0, 0, 5:15, 40:50] = 1
    assert torch.equal(compute_grad_cam(model, images)[0] > 0.5, images[0, 0] == 1)


@pytest.mark.parametrize("name", ["vgg16", "faf_net", "fa_unet", "hssnet", "dinov2_small", "timm:vit_tiny_patch16_224"])
def test_grad_cam_supports_each_architecture_family(name):
    heatmaps = compute_grad_cam(build_model(name), torch.rand(3, 3, 64, 64))
    assert heatmaps.max() == 1 and heatmaps.min() >= 0 and heatmaps.std() > 0
