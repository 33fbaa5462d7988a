"""HSSNet as a classifier: the YOLOv7-tiny backbone, SimAM after each block, and a final routing-attention block."""

from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .backbones import BackboneClassifier
from .layers import build_conv_bn_act

_build_conv = partial(build_conv_bn_act, activation=nn.LeakyReLU)


class AggregationBlock(nn.Module):
    """YOLOv7-tiny's layer aggregation (ELAN) block, with `2 * hidden_channels` output channels."""

    def __init__(self, in_channels: int, hidden_channels: int) -> None:
        super().__init__()
        self.shortcut = _build_conv(in_channels, hidden_channels, 1)
        self.entry = _build_conv(in_channels, hidden_channels, 1)
        self.first = _build_conv(hidden_channels, hidden_channels)
        self.second = _build_conv(hidden_channels, hidden_channels)
        self.merge = _build_conv(4 * hidden_channels, 2 * hidden_channels, 1)

    def forward(self, x: Tensor) -> Tensor:
        entry = self.entry(x)
        first = self.first(entry)
        merged: Tensor = self.merge(torch.cat([self.shortcut(x), entry, first, self.second(first)], dim=1))
        return merged


class SimAM(nn.Module):
    """Parameter-free attention that weights each activation by its squared deviation from the channel mean."""

    def forward(self, x: Tensor) -> Tensor:
        squared_deviation = (x - x.mean((2, 3), keepdim=True)).square()
        variance = squared_deviation.sum((2, 3), keepdim=True) / max(1, x.shape[2] * x.shape[3] - 1)
        return x * torch.sigmoid(squared_deviation / (4 * (variance + 1e-4)) + 0.5)


class RoutingAttention(nn.Module):
    """BiFormer's block: the tokens of a region attend only to the `top_k` regions with the highest affinity."""

    def __init__(self, channels: int, num_heads: int = 8, regions_per_side: int = 4, top_k: int = 4) -> None:
        super().__init__()
        self.num_heads, self.regions_per_side, self.top_k = num_heads, regions_per_side, top_k
        self.position = nn.Conv2d(channels, channels, 3, padding=1, groups=channels)
        self.qkv = nn.Sequential(nn.LayerNorm(channels), nn.Linear(channels, 3 * channels))
        self.project = nn.Linear(channels, channels)
        self.mlp = nn.Sequential(
            nn.LayerNorm(channels), nn.Linear(channels, 3 * channels), nn.GELU(), nn.Linear(3 * channels, channels)
        )

    def forward(self, x: Tensor) -> Tensor:
        height, width = x.shape[-2:]
        regions = self.regions_per_side
        x = F.pad(x + self.position(x), (0, -width % regions, 0, -height % regions))
        grid = x.unflatten(3, (regions, -1)).unflatten(2, (regions, -1)).permute(0, 2, 4, 3, 5, 1)
        tokens = grid.flatten(3, 4).flatten(1, 2)  # (batch, region, token, channel)
        tokens = tokens + self.project(self._compute_attention(*self.qkv(tokens).chunk(3, dim=-1)))
        tokens = tokens + self.mlp(tokens)
        restored: Tensor = tokens.reshape(grid.shape).permute(0, 5, 1, 3, 2, 4).reshape(x.shape)
        return restored[..., :height, :width]

    def _compute_attention(self, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        region_indices = (q.mean(2) @ k.mean(2).mT).topk(self.top_k).indices
        batch_indices = torch.arange(q.shape[0], device=q.device).view(-1, 1, 1)
        k, v = k[batch_indices, region_indices].flatten(2, 3), v[batch_indices, region_indices].flatten(2, 3)
        q, k, v = (tensor.unflatten(-1, (self.num_heads, -1)).transpose(2, 3) for tensor in (q, k, v))
        return F.scaled_dot_product_attention(q, k, v).transpose(2, 3).flatten(-2)


def build_hssnet(*, num_classes: int, image_size: int, pretrained: bool) -> BackboneClassifier:
    """Return HSSNet with random weights."""
    layers: list[nn.Module] = [
        _build_conv(3, 32, stride=2),
        _build_conv(32, 64, stride=2),
        AggregationBlock(64, 32),
        SimAM(),
    ]
    for channels in (64, 128, 256):
        layers += [nn.MaxPool2d(2), AggregationBlock(channels, channels), SimAM()]
    layers += [RoutingAttention(512), nn.AdaptiveAvgPool2d(1), nn.Flatten()]
    return BackboneClassifier(nn.Sequential(*layers), 512, num_classes)
