"""Checks a model's output and times a few training steps, from which a run's duration is estimated."""

import math
import statistics
import time
from collections.abc import Callable
from dataclasses import asdict
from functools import partial

import torch
from pydantic import BaseModel

from ..errors import LeafbenchError
from ..evaluation.diagnostics import ROBUSTNESS_PASSES_PER_IMAGE, select_robustness_images
from ..evaluation.out_of_distribution import select_fit_images
from ..runtime.acceleration.compilation import COMPILATION_SECONDS, should_compile
from ..runtime.allocator import release_freed_memory
from ..runtime.device import describe_hardware, get_library_versions
from ..runtime.inference import compute_logits, create_dummy_batch, enter_eval_mode
from ..runtime.model_validation import check_model_output, check_training_output
from ..runtime.timing import UtilizationMeter, measure_seconds
from ..training.checkpoint import MAX_WRITE_TIME_FRACTION, estimate_write_seconds
from ..training.train_step import TrainStep
from .run_spec import RunSpec

# Adam's update is bound by memory bandwidth. Timing it would first allocate and fill its state.
CPU_UPDATE_WEIGHT_BYTES_PER_SECOND = 1.5e9
# A small batch overstates the time per image. On a CPU, a run with at least this many steps is timed on full batches,
# which lengthen it by about 1%. A shorter run is timed on batches that take about this duration.
LONG_RUN_STEP_COUNT, TIMED_STEP_SECONDS = 200, 0.7
MIN_CPU_BATCH_SIZE, CPU_BATCH_PIXELS = 3, 4 * 112**2
# Grad-CAM and t-SNE, apart from their forward passes.
DIAGNOSTICS_SECONDS = 1.0


class StepProfile(BaseModel):
    setup_seconds: float
    train_seconds_per_image: float
    forward_seconds_per_image: float
    image_sizes: list[int]
    recalibrates_batch_norm: bool
    trained_bytes: int
    memory_bytes: int
    cpu_utilization: float


def build_cache_key(run: RunSpec, device: torch.device, thread_count: int) -> object:
    settings = run.settings.model_dump(exclude={"seed", "fold", "data_fingerprint", "teacher", "recipe"})
    hardware = describe_hardware(device).model_dump() | {"threads": thread_count}
    return [settings, asdict(run.recipe), len(run.dataset.classes), _is_long_run(run), hardware, get_library_versions()]


def try_measure_step(run: RunSpec, device: torch.device) -> StepProfile | None:
    """Raise if the model's output is invalid. Return None on an unexpected error, which the run itself will record."""
    try:
        return _measure_step(run, device)
    except LeafbenchError:
        raise
    except Exception:
        return None
    finally:
        release_freed_memory()


def estimate_run_seconds(run: RunSpec, profile: StepProfile, device: torch.device) -> float:
    recipe, split = run.recipe, run.dataset.split
    # With frozen features, only the first run passes images through the backbone.
    if recipe.frozen_features and not run.computes_diagnostics:
        return profile.setup_seconds
    seconds = profile.setup_seconds + estimate_training_seconds(run, profile, device)
    forward_count = len(split.val) + len(split.test)
    forward_count += 0 if recipe.frozen_features else len(select_fit_images(run.dataset, recipe.epochs))
    if run.computes_diagnostics:
        forward_count += ROBUSTNESS_PASSES_PER_IMAGE * len(select_robustness_images(run.dataset)) + len(split.test)
        seconds += DIAGNOSTICS_SECONDS
        size_count = len(set(profile.image_sizes))
        if should_compile(device, len(split.train) * recipe.backbone_passes, size_count):
            seconds += COMPILATION_SECONDS * size_count
    return seconds + profile.forward_seconds_per_image * forward_count


def estimate_training_seconds(run: RunSpec, profile: StepProfile, device: torch.device) -> float:
    """Return the duration of the epochs, including their validation."""
    recipe, split = run.recipe, run.dataset.split
    full_size_epochs = sum((size / recipe.image_size) ** 2 for size in profile.image_sizes[: recipe.backbone_passes])
    seconds = profile.train_seconds_per_image * len(split.train) * full_size_epochs
    if device.type == "cpu":
        seconds += _count_steps(run) * profile.trained_bytes / CPU_UPDATE_WEIGHT_BYTES_PER_SECOND
        seconds += min(recipe.epochs * estimate_write_seconds(profile.trained_bytes), MAX_WRITE_TIME_FRACTION * seconds)
    recalibration_count = profile.recalibrates_batch_norm * min(recipe.recalibration_images, len(split.train))
    return seconds + profile.forward_seconds_per_image * recipe.backbone_passes * (len(split.val) + recalibration_count)


def _count_steps(run: RunSpec) -> int:
    return run.recipe.epochs * math.ceil(len(run.dataset.split.train) / run.recipe.batch_size)


def _is_long_run(run: RunSpec) -> bool:
    return not run.recipe.frozen_features and _count_steps(run) >= LONG_RUN_STEP_COUNT


def _measure_step(run: RunSpec, device: torch.device) -> StepProfile:
    class_count, image_size = len(run.dataset.classes), run.recipe.image_size
    start_time = time.perf_counter()
    model = run.build_model()
    build_seconds = time.perf_counter() - start_time
    check_model_output(run.model.name, model, class_count, image_size)
    if not run.model.is_builtin:
        check_training_output(run.model.name, model, class_count, image_size)
    start_time = time.perf_counter()
    step = run.build_train_step(model, device)
    setup_seconds = build_seconds + time.perf_counter() - start_time

    # Under progressive resizing, the median size is the most representative of the fixed cost of a step.
    timed_size = statistics.median_high(step.image_sizes)
    time_batches = partial(_time_batches, step, timed_size, setup_seconds)
    if device.type != "cpu" or _is_long_run(run):
        return time_batches(step.micro_batch_size)
    profile = time_batches(
        small_batch_size := min(step.micro_batch_size, max(MIN_CPU_BATCH_SIZE, CPU_BATCH_PIXELS // image_size**2))
    )
    timed_seconds_per_image = profile.train_seconds_per_image * (timed_size / image_size) ** 2
    batch_size = min(step.micro_batch_size, int(TIMED_STEP_SECONDS / timed_seconds_per_image))
    return time_batches(batch_size) if batch_size >= 2 * small_batch_size else profile


def _time_batches(step: TrainStep, timed_size: int, setup_seconds: float, batch_size: int) -> StepProfile:
    model, device, image_size = step.model, step.device, step.recipe.image_size
    # The first call allocates memory and selects kernels. On a GPU, the next ones capture a graph.
    call_count = 2 if device.type == "cpu" else 5

    def measure_min_seconds(function: Callable[[], object]) -> float:
        return min(measure_seconds(function, device) for _ in range(call_count))

    step.prepare_compiled_step(batch_size)
    images = create_dummy_batch(batch_size, image_size, device)
    labels = torch.zeros(batch_size, dtype=torch.int64, device=device)
    meter = UtilizationMeter()
    with step.enter_train_mode():
        train_seconds = measure_min_seconds(partial(step.accumulate_gradients, images, labels, timed_size))
        recalibrates = any(isinstance(layer, torch.nn.BatchNorm2d) and layer.training for layer in model.modules())
    with enter_eval_mode(model, step.session.fusable_pairs):
        forward_seconds = measure_min_seconds(partial(compute_logits, model, [images], step.autocast_dtype))
    return StepProfile(
        setup_seconds=setup_seconds,
        train_seconds_per_image=train_seconds / batch_size * (image_size / timed_size) ** 2,
        forward_seconds_per_image=forward_seconds / batch_size,
        image_sizes=step.image_sizes,
        recalibrates_batch_norm=recalibrates,
        trained_bytes=step.trained_bytes,
        cpu_utilization=meter.read_utilization(),
        memory_bytes=step.estimate_peak_bytes(),
    )
