"""Recomputes BatchNorm statistics, whose running averages lag the weights and reflect augmented images."""

from itertools import islice

import torch
from torch.nn.modules.batchnorm import _BatchNorm

from ..runtime.batch_loader import BatchLoader
from ..runtime.device import autocast
from .train_step import TrainStep


def recalibrate_batch_norm(step: TrainStep, train_loader: BatchLoader) -> None:
    """Estimate the statistics of unfrozen layers on unaugmented images. Call it within `step.enter_train_mode()`."""
    momenta = {
        layer: layer.momentum for layer in step.model.modules() if isinstance(layer, _BatchNorm) and layer.training
    }
    if not momenta or not step.recipe.recalibration_images:
        return
    for layer in momenta:
        layer.reset_running_stats()
        layer.momentum = None  # cumulative average
    batches = train_loader(step.micro_batch_size, torch.randperm(len(train_loader)))
    with torch.no_grad(), autocast(step.device, step.autocast_dtype):
        for images, _ in islice(batches, max(1, step.recipe.recalibration_images // step.micro_batch_size)):
            step.model(images)
    for layer, momentum in momenta.items():
        layer.momentum = momentum
