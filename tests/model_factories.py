"""Model builders shared by the architecture and profiling tests."""

import torch
from torch import nn

from leafbench.models.registry import get_model

# The MACs of `build_small_net` for one 32x32 image.
SMALL_NET_MACS = 16 * 16 * 8 * 27 + 16 * 16 * 8 * 9 + 2048 * 5


def build_model(name, num_classes=3, image_size=64):
    torch.manual_seed(0)
    return get_model(name).build(num_classes, image_size, pretrained=False)


def build_small_net():
    return nn.Sequential(
        nn.Conv2d(3, 8, 3, 2, 1), nn.Conv2d(8, 8, 3, 1, 1, groups=8), nn.ReLU(), nn.Flatten(), nn.Linear(8 * 256, 5)
    )


def count_parameters(model):
    return sum(parameter.numel() for parameter in model.parameters())
