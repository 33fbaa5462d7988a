"""Random augmentation of whole batches on the device, with independent parameters for each image."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from ..config.recipe import Recipe
from ..runtime import image_ops
from ..runtime.device import convert_memory_format

_MAX_LOG_ASPECT = math.log(4 / 3)
# The groups among which `recipe.one_augmentation` selects. Group 0 applies none.
_ROTATION_GROUP, _BLUR_GROUP, _COLOR_GROUP = 1, 2, 3


class CutMixBatch(NamedTuple):
    images: Tensor
    partner_indices: Tensor
    # The fraction of each image's pixels that were not replaced by its partner's.
    mix_ratio: Tensor


def _sample_uniform(batch: Tensor, low: float, high: float) -> Tensor:
    """Return one sample from U(low, high) for each image in `batch`, on its device."""
    return torch.empty(len(batch), device=batch.device).uniform_(low, high)


def _sample_bernoulli(batch: Tensor) -> Tensor:
    """Return one Bernoulli(0.5) sample for each image in `batch`."""
    return _sample_uniform(batch, 0, 1) < 0.5


def augment_images(images: Tensor, recipe: Recipe, size: int) -> Tensor:
    """Return `images` with the augmentations of `recipe` applied, at `size` pixels per side and channels-last."""
    selected_group = _sample_uniform(images, 0, 4).floor()

    def sample_symmetric(limit: float, group: int) -> Tensor:
        values = _sample_uniform(images, -limit, limit)
        return values * (selected_group == group) if recipe.one_augmentation else values

    if recipe.min_crop_area < 1 or recipe.rotation_degrees or recipe.zoom or recipe.flips != "none":
        degrees = sample_symmetric(recipe.rotation_degrees, _ROTATION_GROUP)
        zoom = 1 + sample_symmetric(recipe.zoom, _ROTATION_GROUP)
        rotations = image_ops.build_rotation_matrices(degrees, zoom)
        images = image_ops.warp_images(images, _compose_crop_and_flip(images, recipe, rotations), size)
    else:
        images = image_ops.resize_images(images, size)
    if recipe.blur_sigma:
        sigma = sample_symmetric(recipe.blur_sigma, _BLUR_GROUP).abs()
        images = image_ops.blur_images(images, sigma, math.ceil(2.5 * recipe.blur_sigma))
    for limit, identity_value, adjust in (
        (recipe.brightness, 1, image_ops.adjust_brightness),
        (recipe.contrast, 1, image_ops.adjust_contrast),
        (recipe.saturation, 1, image_ops.adjust_saturation),
        (recipe.hue, 0, image_ops.adjust_hue),
    ):
        if limit:
            images = adjust(images, identity_value + sample_symmetric(limit, _COLOR_GROUP))
    return convert_memory_format(images)


def _compose_crop_and_flip(images: Tensor, recipe: Recipe, transforms: Tensor) -> Tensor:
    """Return the affine `transforms` composed with a random resized crop and random flips."""
    if recipe.flips == "all":
        transforms = torch.where(_sample_bernoulli(images).view(-1, 1, 1), transforms.flip(1), transforms)
    area = _sample_uniform(images, recipe.min_crop_area, 1)
    # Limit the log aspect ratio to the range in which a crop of this area fits inside the image.
    aspect_ratio = (_sample_uniform(images, -1, 1) * (-area.log()).clamp_max(_MAX_LOG_ASPECT)).exp()
    rows = []
    for row, side, can_flip in (
        (transforms[:, 0], (area * aspect_ratio).sqrt(), recipe.flips != "none"),
        (transforms[:, 1], (area / aspect_ratio).sqrt(), recipe.flips == "all"),
    ):
        scaled_row = row * (torch.where(_sample_bernoulli(images), -side, side) if can_flip else side)[:, None]
        scaled_row[:, 2] = _sample_uniform(images, -1, 1) * (1 - side)
        rows.append(scaled_row)
    return torch.stack(rows, dim=1)


def apply_cutmix(images: Tensor, alpha: float, probability: float) -> CutMixBatch:
    """With `probability`, replace a random box in each image with that region of the preceding image in the batch.

    The box's area fraction, before clipping to the image, is sampled from Beta(alpha, alpha) for each image.
    """
    batch_size, _, size, _ = images.shape
    concentration = torch.full((batch_size,), alpha)
    box_area = torch.distributions.Beta(concentration, concentration).sample()
    box_area = box_area * (torch.rand(batch_size) < probability)
    # On MPS, an asynchronous copy can read a temporary tensor after it is freed.
    half_side = box_area.sqrt().to(images.device, non_blocking=images.is_cuda)[:, None] * size / 2
    positions = torch.arange(size, device=images.device) + 0.5
    row_mask, column_mask = (
        (positions - _sample_uniform(images, 0, size)[:, None]).abs() < half_side for _ in range(2)
    )
    box_mask = row_mask[:, None, :, None] & column_mask[:, None, None, :]
    mixed_images = convert_memory_format(torch.where(box_mask, images.roll(1, 0), images))
    partner_indices = torch.arange(batch_size, device=images.device).roll(1)
    return CutMixBatch(mixed_images, partner_indices, 1 - row_mask.sum(1) * column_mask.sum(1) / size**2)
