"""Schedules for the learning rate, the switch to SGD and the image size."""

import math

from ..config.recipe import Recipe

WARMUP_FRACTION = 0.1
# The total stride of most backbones.
IMAGE_SIZE_MULTIPLE = 32


def compute_learning_rate(recipe: Recipe, step: int, total_steps: int, *, sgd: bool) -> float:
    """Return the learning rate at the zero-based `step`. `sgd` is true after the plateau-sgd switch."""
    if sgd:
        return recipe.sgd_learning_rate
    progress = (step + 0.5) / total_steps
    if recipe.schedule == "cosine":
        return recipe.learning_rate * (1 + math.cos(math.pi * progress)) / 2
    if recipe.schedule != "triangle":
        return recipe.learning_rate
    return recipe.learning_rate * min(progress / WARMUP_FRACTION, (1 - progress) / (1 - WARMUP_FRACTION))


def has_plateaued(recipe: Recipe, validation_losses: list[float]) -> bool:
    """Return whether the schedule is plateau-sgd and the loss ever failed to improve for `recipe.patience` epochs."""
    best_loss, best_epoch = float("inf"), 0
    for epoch, loss in enumerate(validation_losses):
        if loss < best_loss:
            best_loss, best_epoch = loss, epoch
        if recipe.schedule == "plateau-sgd" and epoch - best_epoch >= recipe.patience:
            return True
    return False


def compute_image_sizes(recipe: Recipe) -> list[int]:
    """Return each epoch's image size, growing in multiples of `IMAGE_SIZE_MULTIPLE` to `recipe.image_size`."""
    sizes = []
    for epoch in range(recipe.epochs - 1):
        progress = (epoch + 0.5) / (0.9 * recipe.epochs)
        scale = min(1.0, recipe.start_scale + (1 - recipe.start_scale) * progress**1.5)
        rounded_size = max(2, round(scale * recipe.image_size / IMAGE_SIZE_MULTIPLE)) * IMAGE_SIZE_MULTIPLE
        sizes.append(recipe.image_size if scale == 1 else min(rounded_size, recipe.image_size))
    return [*sizes, recipe.image_size]
