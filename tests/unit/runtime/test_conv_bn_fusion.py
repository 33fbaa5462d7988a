from contextlib import nullcontext

import torch
from torch import nn
from training_helpers import compute_output_and_gradients

from leafbench.runtime.acceleration.conv_bn_fusion import find_fusable_pairs, fuse_conv_bn


class SkipConnectionNet(nn.Module):
    """Both a BatchNorm and a skip connection consume the output of the first convolution."""

    def __init__(self):
        super().__init__()
        self.first, self.second = (nn.Sequential(nn.Conv2d(3, 3, 1), nn.BatchNorm2d(3)) for _ in range(2))

    def forward(self, x):
        x = self.first[0](x)
        return self.second(self.first[1](x) + x)


def test_fusion_skips_convolution_with_second_consumer():
    torch.manual_seed(0)
    model, inputs = SkipConnectionNet(), torch.randn(4, 3, 5, 5, requires_grad=True)
    model(inputs)  # updates the running statistics
    pairs = find_fusable_pairs(model.eval(), inputs.detach())
    assert pairs == [tuple(model.second)]
    actual = compute_output_and_gradients(model, inputs, fuse_conv_bn(pairs))
    torch.testing.assert_close(actual, compute_output_and_gradients(model, inputs, nullcontext()))
