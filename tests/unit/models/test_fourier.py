import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from leafbench.models import fourier


@given(st.integers(2, 20), st.integers(2, 20), st.booleans())
def test_transforms_match_numpy_with_fft_and_matmul(height, width, is_compiling):
    torch.manual_seed(height * width)
    images, gains = torch.rand(2, 3, height, width), torch.rand(3, height, width // 2 + 1)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(torch.compiler, "is_compiling", lambda: is_compiling)
        spectrum, filtered = fourier.Spectrum()(images), fourier.filter_frequencies(images, gains)
    for image, actual in zip(images.numpy(), spectrum, strict=True):
        log_magnitude = np.log1p(np.abs(np.fft.fftshift(np.fft.fft2(np.tensordot([0.299, 0.587, 0.114], image, 1)))))
        np.testing.assert_allclose(actual[0], (log_magnitude - log_magnitude.min()) / np.ptp(log_magnitude), atol=1e-4)
    expected = np.fft.irfft2(np.fft.rfft2(images.numpy()) * gains.numpy(), (height, width))
    np.testing.assert_allclose(filtered, expected, atol=1e-4)


def test_transforms_accept_half_precision_and_constant_images():
    bf16_images = torch.rand(1, 3, 7, 7).bfloat16()
    assert fourier.Spectrum()(bf16_images).dtype == torch.float32
    torch.testing.assert_close(fourier.filter_frequencies(bf16_images, torch.ones(7, 4).bfloat16()), bf16_images)
    assert not fourier.Spectrum()(torch.zeros(1, 3, 8, 8)).any()
