"""Building blocks shared by several architectures."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F


def build_conv_bn_act(
    in_channels: int, out_channels: int, kernel_size: int = 3, stride: int = 1, activation: type[nn.Module] = nn.ReLU
) -> nn.Sequential:
    """Return a convolution with padding `kernel_size // 2`, followed by BatchNorm and `activation`."""
    return nn.Sequential(
        nn.Conv2d(in_channels, out_channels, kernel_size, stride, kernel_size // 2, bias=False),
        nn.BatchNorm2d(out_channels),
        activation(inplace=True),
    )


def upsample_to_match(x: Tensor, reference: Tensor) -> Tensor:
    """Resize `x` to the spatial size of `reference`. Keeps the dtype, which CUDA autocast would promote to fp32."""
    with torch.autocast(x.device.type, enabled=False):
        return F.interpolate(x, reference.shape[-2:])


def create_head(num_features: int, num_classes: int) -> nn.Linear:
    initialize_head(head := nn.Linear(num_features, num_classes))
    return head


def initialize_head(head: nn.Module) -> None:
    """Initialize a linear layer near zero, which keeps the first gradients into pretrained layers small."""
    assert isinstance(head, nn.Linear)
    nn.init.normal_(head.weight, std=0.01 / max(1.0, head.in_features / 512) ** 0.5)
    if head.bias is not None:
        nn.init.zeros_(head.bias)
