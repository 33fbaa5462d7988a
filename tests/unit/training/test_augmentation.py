from dataclasses import replace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from leafbench.config.recipe_loader import disable_augmentation
from leafbench.config.recipe_presets import FA_UNET_PAPER, FAF_NET_PAPER, QUICK
from leafbench.training.augmentation import apply_cutmix, augment_images


@pytest.mark.parametrize("recipe", [FAF_NET_PAPER, FA_UNET_PAPER, QUICK])
def test_augment_images_samples_parameters_per_image(recipe):
    torch.manual_seed(0)
    duplicates = torch.rand(1, 3, 32, 32).repeat(24, 1, 1, 1)
    augmented = augment_images(duplicates, recipe, 32)
    assert len(augmented.unique(dim=0)) >= (12 if recipe.one_augmentation else 24)
    assert -1e-5 <= augmented.min() <= augmented.max() <= 1 + 1e-5
    assert torch.equal(augment_images(duplicates, disable_augmentation(recipe), 32), duplicates)


def test_augment_images_crop_areas_span_configured_range():
    torch.manual_seed(0)
    ramp = torch.linspace(0, 1, 128).expand(128, 128)
    coordinates = torch.stack([ramp, ramp.T, ramp]).repeat(100, 1, 1, 1)
    crops = augment_images(coordinates, replace(disable_augmentation(QUICK), min_crop_area=0.5, flips="all"), 128)
    areas = (crops.amax((2, 3)) - crops.amin((2, 3)))[:, :2].prod(1)
    assert 0.49 < areas.min() < 0.56 and 0.94 < areas.max() <= 1


@given(st.integers(2, 9), st.integers(4, 33))
def test_apply_cutmix_mix_ratio_equals_unreplaced_pixel_fraction(batch_size, image_size):
    images = torch.arange(batch_size).view(-1, 1, 1, 1).expand(batch_size, 3, image_size, image_size).float()
    mixed = apply_cutmix(images, 1.0, 1.0)
    torch.testing.assert_close(mixed.mix_ratio, (mixed.images == images).float().mean((1, 2, 3)))
    assert ((mixed.images == images) | (mixed.images == images[mixed.partner_indices])).all()
