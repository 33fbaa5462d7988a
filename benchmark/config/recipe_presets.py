"""The built-in recipes."""

import math
from typing import Any

from .recipe import Recipe

FAF_NET_PAPER = Recipe(
    name="paper",
    image_size=300,
    epochs=100,
    batch_size=96,
    learning_rate=6e-4,
    min_crop_area=0.75,
    flips="horizontal",
    brightness=0.2,
    contrast=0.2,
    saturation=0.2,
    hue=0.1,
)
FA_UNET_PAPER = Recipe(
    name="paper",
    image_size=224,
    epochs=100,
    batch_size=32,
    learning_rate=1e-3,
    weight_decay=5e-4,
    schedule="plateau-sgd",
    rotation_degrees=45,
    zoom=0.2,
    blur_sigma=1.5,
    brightness=0.3,
    one_augmentation=True,
)
QUICK = Recipe(
    name="quick",
    image_size=224,
    epochs=22,
    batch_size=32,
    optimizer="adamw",
    learning_rate=3e-3,
    weight_decay=0.02,
    schedule="triangle",
    recalibration_images=128,
    keep="last",
    pretrained_relative_rate=1.5,
    no_batch_norm_rate_factor=0.15,
    frozen_share=0.05,
    freeze_batch_norm=True,
    label_smoothing=0.1,
    class_weighting="sqrt",
    cutmix_probability=0.2,
    start_scale=0.57,
    min_crop_area=0.15,
    flips="all",
)
BEST = Recipe(
    name="best",
    image_size=224,
    epochs=6,
    batch_size=32,
    optimizer="adamw",
    learning_rate=1.5e-3,
    weight_decay=0.05,
    schedule="triangle",
    keep="last",
    frozen_features=True,
    label_smoothing=0.1,
    class_weighting="sqrt",
    cutmix_probability=0.0,
)

RECIPE_NAMES = ("paper", "quick", "best")
PAPER_RECIPES = {"faf-net": FAF_NET_PAPER, "fa-unet": FA_UNET_PAPER}
# The synthetic data set only demonstrates the pipeline, so its runs are short.
SYNTHETIC_OVERRIDES = {"image_size": 80, "epochs": 3, "batch_size": 16}

# Under `quick`, a model with random weights is trained on about this many images, within this many epochs.
SCRATCH_IMAGE_BUDGET, SCRATCH_MAX_EPOCHS = 250_000, 150


def get_scratch_overrides(recipe: Recipe, train_image_count: int) -> dict[str, Any]:
    """Return the settings that replace `quick`'s fine-tuning schedule for a model without pretrained weights."""
    if recipe != QUICK:
        return {}
    return {"epochs": max(recipe.epochs, min(SCRATCH_MAX_EPOCHS, math.ceil(SCRATCH_IMAGE_BUDGET / train_image_count)))}
