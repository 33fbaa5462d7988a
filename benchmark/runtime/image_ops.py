"""Operations on NCHW batches of RGB images in [0, 1]. Tensor parameters hold one value per image."""

import torch
from torch import Tensor
from torch.nn import functional as F

from ..utils.color import GRAYSCALE_WEIGHTS
from .device import convert_memory_format


def to_float(pixels: Tensor) -> Tensor:
    """Convert uint8 NHWC `pixels` to floats in [0, 1] with NCHW shape and the device's memory format."""
    return convert_memory_format(pixels.permute(0, 3, 1, 2) / 255)


def resize_images(images: Tensor, size: int) -> Tensor:
    """Resize square `images` to `size` pixels per side with antialiased bilinear interpolation."""
    return images if images.shape[-1] == size else F.interpolate(images, size, mode="bilinear", antialias=True)


def warp_images(images: Tensor, transforms: Tensor, size: int) -> Tensor:
    """Resample `images` to `size` pixels per side, with reflection padding.

    `transforms` holds 2x3 affine matrices from output to input coordinates, both normalized to [-1, 1].
    """
    pixel_centers = (torch.arange(size, device=images.device) * 2 + 1) / size - 1
    x_basis, y_basis, translation = transforms[:, None, None].unbind(-1)
    grid = (x_basis * pixel_centers.view(1, -1, 1) + translation) + y_basis * pixel_centers.view(-1, 1, 1)
    return F.grid_sample(images, grid, padding_mode="reflection", align_corners=False)


def build_rotation_matrices(degrees: Tensor, zoom: Tensor) -> Tensor:
    """Return the 2x3 matrices with which `warp_images` rotates by `degrees` and magnifies by `zoom`."""
    cos, sin = degrees.deg2rad().cos() / zoom, degrees.deg2rad().sin() / zoom
    return torch.stack([cos, -sin, torch.zeros_like(cos), sin, cos, torch.zeros_like(cos)], dim=1).view(-1, 2, 3)


def blur_images(images: Tensor, sigma: Tensor, radius: int) -> Tensor:
    """Apply a separable Gaussian blur with standard deviation `sigma`, truncated at `radius` pixels."""
    batch_size, channels, height, width = images.shape
    offsets = torch.arange(-radius, radius + 1, device=images.device)
    kernels = (-0.5 * (offsets / sigma.clamp_min(1e-3)[:, None]) ** 2).softmax(1).repeat_interleave(channels, 0)
    # One convolution group per image and channel gives each image a separate kernel.
    padded = F.pad(images, (radius,) * 4, mode="replicate")
    planes = padded.reshape(1, batch_size * channels, -1, width + 2 * radius)
    planes = F.conv2d(planes, kernels[:, None, :, None], groups=len(kernels))
    planes = F.conv2d(planes, kernels[:, None, None, :], groups=len(kernels))
    return planes.reshape(batch_size, channels, height, width)


def _to_grayscale(images: Tensor) -> Tensor:
    red, green, blue = images.chunk(3, dim=1)
    red_weight, green_weight, blue_weight = GRAYSCALE_WEIGHTS
    return (red * red_weight).add_(green, alpha=green_weight).add_(blue, alpha=blue_weight)


def _to_broadcastable(values: Tensor) -> Tensor:
    """Reshape per-image `values` to (N, 1, 1, 1)."""
    return values.view(-1, 1, 1, 1)


def adjust_brightness(images: Tensor, factor: Tensor) -> Tensor:
    """Multiply each image by `factor`."""
    return (images * _to_broadcastable(factor)).clamp_(0, 1)


def adjust_contrast(images: Tensor, factor: Tensor) -> Tensor:
    """Scale each image's deviation from its mean gray level by `factor`."""
    mean = _to_grayscale(images.mean((2, 3), keepdim=True))
    return torch.addcmul(mean * _to_broadcastable(1 - factor), images, _to_broadcastable(factor)).clamp_(0, 1)


def adjust_saturation(images: Tensor, factor: Tensor) -> Tensor:
    """Scale each pixel's deviation from its gray level by `factor`."""
    scaled = images * _to_broadcastable(factor)
    return scaled.add_(_to_grayscale(images).mul_(_to_broadcastable(1 - factor))).clamp_(0, 1)


def adjust_hue(images: Tensor, hue_shift: Tensor) -> Tensor:
    """Rotate the HSV hue by `hue_shift`, a fraction of a full turn."""
    red, green, blue = images.chunk(3, dim=1)
    value = images.amax(1, keepdim=True)
    chroma = value - images.amin(1, keepdim=True)
    green_or_blue_hue = torch.where(value == green, blue - red + 2 * chroma, red - green + 4 * chroma)
    hue = torch.where(value == red, green - blue, green_or_blue_hue).div_(chroma.clamp_min(1e-8))
    hue.add_(_to_broadcastable(6 * hue_shift))
    # Hue is in units of 60 degrees. Each channel is `value` minus a fraction of `chroma` that grows with the circular
    # distance between the hue and that channel's primary hue (0, 2 or 4).
    offset = (hue - torch.arange(-3, 3, 2, device=images.device).view(1, 3, 1, 1)).div_(6)
    distance = offset.sub_(offset.floor()).sub_(0.5).abs_().mul_(6)
    return torch.addcmul(value, distance.sub_(1).clamp_(0, 1), chroma, value=-1)
