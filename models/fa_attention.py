"""FA-Unet's frequency attention: Z = IFFT(FFT(X) * W)."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .fourier import Spectrum, filter_frequencies

PATCHES_PER_SIDE = 4
FREQUENCY_GRID_SIZE = 8


class PatchAmplitudes(nn.Module):
    """Computes the mean amplitude of each patch in a 4x4 partition of the image's spectrum."""

    def __init__(self) -> None:
        super().__init__()
        self.spectrum = Spectrum()

    def forward(self, images: Tensor) -> Tensor:
        spectrum = self.spectrum(images)
        return F.avg_pool2d(spectrum, (spectrum.shape[-2] // PATCHES_PER_SIDE, spectrum.shape[-1] // PATCHES_PER_SIDE))


class FAAttention(nn.Module):
    """Filters the feature map X with W, then gates each channel by the image's patch amplitudes.

    W is learned on a fixed frequency grid and interpolated to the size of X, so any input size is supported.
    """

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.W = nn.Parameter(1 + 0.02 * torch.randn(1, channels, 2 * FREQUENCY_GRID_SIZE, FREQUENCY_GRID_SIZE))
        self.from_amplitudes = nn.Conv2d(1, channels, PATCHES_PER_SIDE)

    def forward(self, X: Tensor, amplitudes: Tensor) -> Tensor:
        height, width = X.shape[-2:]
        W = F.interpolate(self.W, (height, width // 2 + 1), mode="bilinear", align_corners=True)
        # W stores the zero frequency in its center row, whereas `rfft2` stores it in row 0.
        Z = filter_frequencies(X, W.roll(-(height // 2), -2))
        return Z * (2 * torch.sigmoid(self.from_amplitudes(amplitudes)))
