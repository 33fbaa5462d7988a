"""Attentional Feature Fusion (Dai et al.), and its sequential application to FA-Unet's four decoder scales."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from .layers import build_conv_bn_act, upsample_to_match


def _build_bottleneck(channels: int) -> nn.Sequential:
    """Return two 1x1 convolutions with a channel reduction ratio of 4."""
    hidden_channels = channels // 4
    return nn.Sequential(
        build_conv_bn_act(channels, hidden_channels, kernel_size=1),
        nn.Conv2d(hidden_channels, channels, 1, bias=False),
        nn.BatchNorm2d(channels),
    )


class AFF(nn.Module):
    """Blends two feature maps with weights from per-pixel (`local`) and global (`overall`) channel attention."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.local = _build_bottleneck(channels)
        self.overall = nn.Sequential(nn.AdaptiveAvgPool2d(1), _build_bottleneck(channels))

    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        summed = x + y
        weight = torch.sigmoid(self.local(summed) + self.overall(summed))
        return 2 * torch.lerp(y, x, weight)


class AFF4(nn.Module):
    """Projects the decoder's feature maps to `channels` and fuses them from the lowest resolution to the highest."""

    def __init__(self, in_channels: Sequence[int], channels: int) -> None:
        super().__init__()
        self.projections = nn.ModuleList(
            build_conv_bn_act(channel_count, channels, kernel_size=1) for channel_count in in_channels
        )
        self.fusions = nn.ModuleList(AFF(channels) for _ in in_channels[1:])

    def forward(self, feature_maps: Sequence[Tensor]) -> Tensor:
        projected: list[Tensor] = [project(x) for project, x in zip(self.projections, feature_maps, strict=True)]
        fused = projected[0]
        for fuse, feature_map in zip(self.fusions, projected[1:], strict=True):
            fused = fuse(feature_map, upsample_to_match(fused, feature_map))
        return fused
