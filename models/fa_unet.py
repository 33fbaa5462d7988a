"""FA-Unet: "A Deep Learning Method with Fusion of Frequency Domain Features for Fruit Leaf Disease Identification".

The paper reports 18.47 M parameters but no channel counts. This implementation puts most parameters at the lowest
resolution, where they need the fewest operations.
"""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from .aff import AFF4
from .backbones import create_timm_backbone
from .classifier import Classifier
from .fa_attention import FAAttention, PatchAmplitudes
from .layers import build_conv_bn_act, upsample_to_match

STAGE_CHANNELS = (32, 64, 128, 256)  # at strides 4, 8, 16 and 32
BOTTOM_CHANNELS = 1056
# With a timm encoder, fewer channels keep the parameter count close to the paper's.
TIMM_BOTTOM_CHANNELS = 416
FUSED_CHANNELS = 96
HIDDEN_FEATURES = 512


def _build_double_conv(in_channels: int, out_channels: int) -> nn.Sequential:
    return nn.Sequential(build_conv_bn_act(in_channels, out_channels), build_conv_bn_act(out_channels, out_channels))


def _build_downsampling_stage(in_channels: int, out_channels: int) -> nn.Sequential:
    return nn.Sequential(nn.MaxPool2d(2, ceil_mode=True), _build_double_conv(in_channels, out_channels))


class Encoder(nn.Module):
    """U-Net's contracting path. Returns one feature map for each entry of `STAGE_CHANNELS`."""

    def __init__(self) -> None:
        super().__init__()
        stem = nn.Sequential(build_conv_bn_act(3, 16, stride=2), build_conv_bn_act(16, STAGE_CHANNELS[0], stride=2))
        first_stage = nn.Sequential(stem, build_conv_bn_act(STAGE_CHANNELS[0], STAGE_CHANNELS[0]))
        later_stages = [_build_downsampling_stage(*channels) for channels in pairwise(STAGE_CHANNELS)]
        self.stages = nn.ModuleList([first_stage, *later_stages])

    def forward(self, x: Tensor) -> list[Tensor]:
        return [x := stage(x) for stage in self.stages]


class FAUnet(Classifier):
    """A U-Net classifier with optional frequency `attention` on the skip connections and multi-scale `fusion`."""

    def __init__(
        self,
        encoder: nn.Module,
        skip_channels: Sequence[int],
        bottom_channels: int,
        num_classes: int,
        *,
        attention: bool,
        fusion: bool,
    ) -> None:
        super().__init__()
        self.encoder = encoder
        self.bottom = _build_downsampling_stage(skip_channels[-1], bottom_channels)
        self.amplitudes = PatchAmplitudes() if attention else None
        self.attentions = nn.ModuleList(FAAttention(channels) for channels in skip_channels if attention)
        decoder_channels = STAGE_CHANNELS[::-1]
        upsampled_channels = (bottom_channels, *decoder_channels[:-1])
        self.decoder = nn.ModuleList(
            _build_double_conv(upsampled + skip, out_channels)
            for upsampled, skip, out_channels in zip(
                upsampled_channels, skip_channels[::-1], decoder_channels, strict=True
            )
        )
        # Without fusion, AFF4 receives only the last decoder feature map and reduces to a projection.
        self.fused_map_count = len(decoder_channels) if fusion else 1
        self.fusion = AFF4(decoder_channels[-self.fused_map_count :], FUSED_CHANNELS)
        self.pool = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten())
        self.head = nn.Sequential(
            nn.Linear(FUSED_CHANNELS, HIDDEN_FEATURES), nn.ReLU(), nn.Linear(HIDDEN_FEATURES, num_classes)
        )

    def forward(self, images: Tensor) -> Tensor:
        skips = self.encoder(self.normalize(images))
        x = self.bottom(skips[-1])
        if self.amplitudes is not None:
            amplitudes = self.amplitudes(images)
            skips = [attend(skip, amplitudes) for attend, skip in zip(self.attentions, skips, strict=True)]
        feature_maps = []
        for decode, skip in zip(self.decoder, reversed(skips), strict=True):
            x = decode(torch.cat([upsample_to_match(x, skip), skip], dim=1))
            feature_maps.append(x)
        logits: Tensor = self.head(self.pool(self.fusion(feature_maps[-self.fused_map_count :])))
        return logits

    def get_pretrained_backbone(self) -> nn.Module:
        return self.encoder

    def get_attention_layers(self) -> list[nn.Module]:
        return list(self.attentions)


def build_fa_unet(
    *,
    num_classes: int,
    image_size: int,
    pretrained: bool,
    attention: bool = True,
    fusion: bool = True,
    encoder: str | None = None,
) -> FAUnet:
    """Return FA-Unet. `encoder` names a timm model to use as the contracting path, an extension of the paper."""
    if encoder is None:
        return FAUnet(Encoder(), STAGE_CHANNELS, BOTTOM_CHANNELS, num_classes, attention=attention, fusion=fusion)
    stages = create_timm_backbone(encoder, pretrained=pretrained, features_only=True, out_indices=(1, 2, 3, 4))
    return FAUnet(
        stages, stages.feature_info.channels(), TIMM_BOTTOM_CHANNELS, num_classes, attention=attention, fusion=fusion
    )
