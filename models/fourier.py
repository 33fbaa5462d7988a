"""Fourier transforms of feature maps, always in fp32 because cuFFT supports half precision only for powers of two.

Exporters and compilers have limited support for complex tensors, so traced transforms use real matrix products.
"""

import math

import torch
from torch import Tensor, nn

from ..utils.color import GRAYSCALE_WEIGHTS


def _build_dft_matrices(size: int, frequency_count: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """Return the cosine and sine DFT bases, each of shape (size, frequency_count)."""
    phase_indices = torch.outer(torch.arange(size, device=device), torch.arange(frequency_count, device=device)) % size
    angles = phase_indices.float() * (2 * math.pi / size)
    return angles.cos(), angles.sin()


def _compute_dft_by_matmul(x: Tensor, column_count: int) -> tuple[Tensor, Tensor]:
    """Return the real and imaginary parts of the first `column_count` columns of the 2-D DFT of `x`."""
    height, width = x.shape[-2:]
    cos_w, sin_w = _build_dft_matrices(width, column_count, x.device)
    cos_h, sin_h = _build_dft_matrices(height, height, x.device)
    cos_projection, sin_projection = x @ cos_w, x @ sin_w
    return cos_h @ cos_projection - sin_h @ sin_projection, -(cos_h @ sin_projection + sin_h @ cos_projection)


def _compute_inverse_dft_by_matmul(real: Tensor, imaginary: Tensor, width: int) -> Tensor:
    """Return the equivalent of `irfft2` with an output of `width` columns."""
    height, column_count = real.shape[-2:]
    cos_w, sin_w = _build_dft_matrices(width, column_count, real.device)
    cos_h, sin_h = _build_dft_matrices(height, height, real.device)
    # Each column also represents its complex conjugate, except the zero-frequency and Nyquist columns.
    is_self_conjugate = torch.arange(column_count, device=real.device) * 2 % width == 0
    scale = (2 - is_self_conjugate.float()) / (height * width)
    real, imaginary = cos_h @ real - sin_h @ imaginary, cos_h @ imaginary + sin_h @ real
    return real @ (cos_w * scale).T - imaginary @ (sin_w * scale).T


def filter_frequencies(x: Tensor, gains: Tensor) -> Tensor:
    """Return IFFT(FFT(x) * gains). `gains` is real and has the layout of `rfft2`'s output."""
    with torch.autocast(x.device.type, enabled=False):
        signal, gains = x.float(), gains.float()
        if torch.compiler.is_compiling():
            real, imaginary = _compute_dft_by_matmul(signal, gains.shape[-1])
            return _compute_inverse_dft_by_matmul(real * gains, imaginary * gains, x.shape[-1]).to(x.dtype)
        filtered: Tensor = torch.fft.irfft2(torch.fft.rfft2(signal.contiguous()) * gains, s=x.shape[-2:])
        # Restore the dtype and memory format of `x`.
        return torch.empty_like(x).copy_(filtered)


class Spectrum(nn.Module):
    """Maps RGB images to centered log-magnitude spectra, min-max normalized to [0, 1] per image."""

    def forward(self, images: Tensor) -> Tensor:
        with torch.autocast(images.device.type, enabled=False):
            red, green, blue = images.float().split(1, dim=1)
            grayscale = GRAYSCALE_WEIGHTS[0] * red + GRAYSCALE_WEIGHTS[1] * green + GRAYSCALE_WEIGHTS[2] * blue
            height, width = grayscale.shape[-2:]
            if torch.compiler.is_compiling():
                real, imaginary = _compute_dft_by_matmul(grayscale, width // 2 + 1)
                magnitude = (real * real + imaginary * imaginary).sqrt()
            else:
                magnitude = torch.fft.rfft2(grayscale).abs()
            log_magnitude = (magnitude + 1).log()
            minimum, maximum = log_magnitude.amin((-2, -1), keepdim=True), log_magnitude.amax((-2, -1), keepdim=True)
            half_spectrum = (log_magnitude - minimum) / (maximum - minimum).clamp_min(1e-6)
            # The magnitude spectrum of a real signal is point-symmetric, so the other half is a reflection.
            mirrored = half_spectrum[..., 1 : width // 2 + 1].flip(-2, -1).roll(1, -2)
            return torch.cat([mirrored, half_spectrum[..., : (width + 1) // 2]], dim=-1).roll(height // 2, -2)
