"""Image distortions of increasing strength, for measuring the robustness of a model's accuracy."""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from ..runtime import image_ops


class Distortion(NamedTuple):
    """`apply(images, strength)` distorts a batch. `neutral` is the strength that leaves it unchanged."""

    neutral: float
    strengths: tuple[float, ...]
    apply: Callable[[Tensor, float], Tensor]


def _repeat_per_image(images: Tensor, value: float) -> Tensor:
    return torch.full((len(images),), float(value), device=images.device)


def _rotate_and_zoom(images: Tensor, degrees: float, zoom: float) -> Tensor:
    transforms = image_ops.build_rotation_matrices(_repeat_per_image(images, degrees), _repeat_per_image(images, zoom))
    return image_ops.warp_images(images, transforms, images.shape[-1])


def _scale_brightness(images: Tensor, factor: float) -> Tensor:
    return image_ops.adjust_brightness(images, _repeat_per_image(images, factor))


def _apply_blur(images: Tensor, sigma_percent: float) -> Tensor:
    """Apply a Gaussian blur whose standard deviation is `sigma_percent` percent of the image width."""
    sigma = sigma_percent / 100 * images.shape[-1]
    return image_ops.blur_images(images, _repeat_per_image(images, sigma), math.ceil(2.5 * sigma))


def _add_noise(images: Tensor, standard_deviation: float) -> Tensor:
    # A fixed seed gives every model the same noise.
    noise = torch.randn(images.shape, generator=torch.Generator().manual_seed(0))
    return (images + standard_deviation * noise.to(images.device)).clamp(0, 1)


DISTORTIONS = {
    "rotation": Distortion(0, (15, 45, 90), lambda images, degrees: _rotate_and_zoom(images, degrees, 1)),
    "scale": Distortion(1, (0.5, 1.5, 2), lambda images, zoom: _rotate_and_zoom(images, 0, zoom)),
    "brightness": Distortion(1, (0.3, 0.6, 1.8), _scale_brightness),
    "noise": Distortion(0, (0.03, 0.08, 0.16), _add_noise),
    "blur": Distortion(0, (0.5, 1, 2), _apply_blur),
}
