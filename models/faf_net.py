"""FAF-Net: "A Lightweight Frequency-Auxiliary Fusion Network for Plant Disease Classification in Natural-Scene Images".

f = E(x) + alpha * P(G(spectrum(x))), with one head for the classes and one for diseased or healthy.
"""

import torch
from torch import Tensor, nn

from .backbones import BackboneClassifier, create_timm_backbone
from .fourier import Spectrum
from .layers import build_conv_bn_act, create_head


class FrequencyBranch(nn.Module):
    """Computes alpha * P(G(spectrum(x))). G's channel counts and strides reproduce the paper's Table 4."""

    def __init__(self, num_features: int) -> None:
        super().__init__()
        self.spectrum = Spectrum()
        self.G = nn.Sequential(
            build_conv_bn_act(1, 16),
            build_conv_bn_act(16, 32, stride=2),
            build_conv_bn_act(32, 64, stride=2),
            nn.AdaptiveAvgPool2d(1),
            nn.Flatten(),
        )
        self.P = nn.Linear(64, num_features)
        self.alpha = nn.Parameter(torch.tensor(0.1))

    def forward(self, images: Tensor) -> Tensor:
        f_f: Tensor = self.P(self.G(self.spectrum(images)))
        return self.alpha * f_f


class FAFNet(BackboneClassifier):
    """The backbone E with an optional frequency branch (`fft`) and diseased/healthy head (`auxiliary`)."""

    def __init__(self, backbone: nn.Module, num_features: int, num_classes: int, *, fft: bool, auxiliary: bool) -> None:
        super().__init__(backbone, num_features, num_classes)
        self.frequency = FrequencyBranch(num_features) if fft else None
        self.auxiliary = create_head(num_features, 2) if auxiliary else None
        self.has_auxiliary_head = auxiliary

    def fuse_features(self, images: Tensor, unmixed: Tensor) -> Tensor:
        """Return f, the spatial features of `images` plus the frequency features of `unmixed`."""
        f_s: Tensor = self.backbone(self.normalize(images))
        # The frequency branch takes `unmixed` because CutMix's box edges add horizontal and vertical spectral lines.
        return f_s if self.frequency is None else f_s + self.frequency(unmixed)

    def forward(self, images: Tensor) -> Tensor:
        logits: Tensor = self.head(self.fuse_features(images, images))
        return logits

    def forward_training(
        self, images: Tensor, unmixed: Tensor, targets: Tensor | None = None
    ) -> tuple[Tensor, Tensor | None]:
        f = self.fuse_features(images, unmixed)
        return self.head(f), None if self.auxiliary is None else self.auxiliary(f)


def build_faf_net(
    *, num_classes: int, image_size: int, pretrained: bool, fft: bool = True, auxiliary: bool = True
) -> FAFNet:
    """Return FAF-Net on EfficientNet-B3. Disabling `fft` or `auxiliary` gives the paper's ablations."""
    backbone = create_timm_backbone("efficientnet_b3.ra2_in1k", pretrained=pretrained)
    return FAFNet(backbone, backbone.num_features, num_classes, fft=fft, auxiliary=auxiliary)
