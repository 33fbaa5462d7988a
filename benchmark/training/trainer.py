"""The training loop, shared by all models."""

import logging
import math
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from ..data.dataset import Dataset
from ..metrics.classification import compute_classification_metrics
from ..runtime.batch_loader import BatchLoader, split_into_batches
from ..runtime.device import describe_hardware
from ..runtime.device_lease import register_device_use
from ..storage.schemas import EpochMetrics
from ..utils.formatting import format_duration
from ..utils.logging import track_progress
from .callbacks import EpochCallback, StopCondition
from .checkpoint import TrainingState, load_checkpoint, save_checkpoint, select_checkpoint_interval
from .precise_bn import recalibrate_batch_norm
from .schedules import compute_learning_rate, has_plateaued
from .train_step import TrainStep

# Part of every run's settings. Increment it whenever a change in training would change the distribution of results.
TRAINING_REVISION = 1

logger = logging.getLogger(__name__)


class NonFiniteLossError(ArithmeticError):
    pass


class ValidationMetrics(NamedTuple):
    val_loss: float
    val_accuracy: float
    val_macro_f1: float


def set_seed(seed: int, epoch: int = 0) -> None:
    """Seed torch for one epoch, so that a resumed run needs no stored random state."""
    torch.manual_seed(int(np.random.SeedSequence([seed, epoch]).generate_state(1)[0]))


def fit(
    step: TrainStep,
    dataset: Dataset,
    seed: int,
    checkpoint_path: Path,
    *,
    teacher_logits: Tensor | None = None,
    callbacks: Sequence[EpochCallback] = (),
    should_stop: StopCondition | None = None,
) -> TrainingState:
    """Train, resuming from `checkpoint_path` if it exists, and leave the selected epoch's weights in the model."""
    recipe, split = step.recipe, dataset.split
    train_loader, val_loader = (BatchLoader(dataset, indices, step.device) for indices in (split.train, split.val))
    state, best_weights = load_checkpoint(checkpoint_path, step)
    hardware = describe_hardware(step.device)
    state.changed_hardware |= state.hardware not in (None, hardware)
    state.hardware, history = hardware, state.history
    if history:
        logger.info(f"  Resuming after epoch {len(history)}.")
    step.prepare_compiled_step(len(train_loader) * (recipe.epochs - len(history)))
    last_save_time = time.monotonic()
    with register_device_use(step.device) as is_device_shared:
        for epoch in range(len(history) + 1, recipe.epochs + 1):
            if history and should_stop and should_stop(history):
                break
            if has_plateaued(recipe, [metrics.val_loss for metrics in history]):
                step.switch_to_sgd()
            set_seed(seed, epoch)
            start_time = time.perf_counter()
            loss = train_epoch(step, train_loader, epoch, teacher_logits)
            state.shared_device |= is_device_shared()
            seconds = time.perf_counter() - start_time
            validation = validate(step, val_loader, len(dataset.classes))
            if not math.isfinite(loss + validation.val_loss):
                raise NonFiniteLossError(f"the loss became NaN or infinite in epoch {epoch}; try a lower learning_rate")
            metrics = EpochMetrics(epoch=epoch, train_loss=loss, train_seconds=seconds, **validation._asdict())
            if recipe.keep == "last":
                state.kept_epoch = epoch
            elif not history or get_selection_key(metrics) > get_selection_key(history[state.kept_epoch - 1]):
                state.kept_epoch, best_weights = epoch, step.copy_trained_weights()
            history.append(metrics)
            if time.monotonic() - last_save_time >= select_checkpoint_interval(step):
                save_checkpoint(checkpoint_path, step, state, best_weights)
                last_save_time = time.monotonic()
            for callback in callbacks:
                callback(metrics)
            logger.info(
                f"  epoch {epoch}/{recipe.epochs}: loss {loss:.3f}, validation accuracy {metrics.val_accuracy:.1%}, "
                f"{format_duration(time.perf_counter() - start_time)}"
            )
    if best_weights:
        step.load_trained_weights(best_weights)
    return state


def train_epoch(step: TrainStep, loader: BatchLoader, epoch: int, teacher_logits: Tensor | None = None) -> float:
    """Train for one epoch, numbered from 1, and return the mean loss per image."""
    recipe, order = step.recipe, torch.randperm(len(loader))
    batch_slices = split_into_batches(len(loader), recipe.batch_size)
    steps_per_epoch = len(batch_slices)
    shuffled_teacher_logits = None if teacher_logits is None else teacher_logits[order].to(step.device)
    total_loss = torch.zeros((), device=step.device)
    with step.enter_train_mode(), track_progress(f"epoch {epoch}/{recipe.epochs}", steps_per_epoch) as advance:
        batches = zip(loader(recipe.batch_size, order), batch_slices, strict=True)
        for step_index, ((images, labels), rows) in enumerate(batches, start=(epoch - 1) * steps_per_epoch):
            batch_teacher_logits = None if shuffled_teacher_logits is None else shuffled_teacher_logits[rows]
            total_loss += step.accumulate_gradients(images, labels, step.image_sizes[epoch - 1], batch_teacher_logits)
            step.update_parameters(
                compute_learning_rate(recipe, step_index, recipe.epochs * steps_per_epoch, sgd=step.uses_sgd)
            )
            advance(1)
        recalibrate_batch_norm(step, loader)
    return total_loss.item() / len(loader)


def validate(step: TrainStep, loader: BatchLoader, num_classes: int) -> ValidationMetrics:
    logits, labels = step.session.predict(loader, step.autocast_dtype), loader.labels.cpu()
    metrics = compute_classification_metrics(labels.numpy(), logits.argmax(1).numpy(), num_classes)
    return ValidationMetrics(F.cross_entropy(logits, labels).item(), metrics.accuracy, metrics.macro_f1)


def get_selection_key(metrics: EpochMetrics) -> tuple[float, float]:
    return metrics.val_macro_f1, metrics.val_accuracy
