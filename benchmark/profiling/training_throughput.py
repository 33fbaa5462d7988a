"""Times leafbench's training step against the baseline loops, each model in a new process."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import count, repeat
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
import torch

from ..config.recipe import Recipe
from ..data.containers import DirectoryContainer
from ..data.dataset import Dataset
from ..data.image_cache import ImageCache
from ..data.preparation import prepare_dataset
from ..data.sources.registry import resolve_source
from ..errors import LeafbenchError
from ..models.spec import ModelSpec
from ..runtime.allocator import retain_freed_memory
from ..runtime.batch_loader import BatchLoader
from ..runtime.device import describe_hardware, format_dtype, select_autocast_dtype
from ..runtime.inference import create_dummy_batch, move_to_device
from ..runtime.timing import measure_seconds
from ..runtime.worker_pool import WorkerPool
from ..training.train_step import TrainStep
from . import baseline_loops
from .flops import count_operations

MAX_DECODED_IMAGES = 100
# Warmup and timing each stop after this duration, once they have one sample.
TIME_LIMIT_SECONDS = 10

logger = logging.getLogger(__name__)


def measure_training_throughput(
    directory: Path, specs: list[ModelSpec], recipe: Recipe, device: torch.device
) -> tuple[pd.DataFrame, str]:
    """Return each model's images per second in each loop, with the ratios, and a caption that states the setup."""
    if not directory.is_dir():
        raise LeafbenchError(f"{directory} is not a directory. Specify one that has a subdirectory for each class.")
    dataset = prepare_dataset(resolve_source(str(directory.resolve())), None, recipe.image_size).dataset
    if len(dataset.split.train) < recipe.batch_size:
        raise LeafbenchError(f"{directory} has fewer training images than one batch of {recipe.batch_size}.")
    decoding = _measure_decoding(
        directory, dataset.paths[:: len(dataset.paths) // MAX_DECODED_IMAGES + 1], recipe.image_size
    )
    # One epoch keeps the step from being compiled for a measurement that lasts seconds.
    recipe, rows = replace(recipe, epochs=1), []
    with WorkerPool([__name__]) as pool:
        for spec in specs:
            logger.info(f"Timing {spec.title}")
            measure = partial(_measure_loops, spec, str(directory), dataset, recipe, device)
            rates = pool.call(measure, torch.get_num_threads(), quiet=True)
            ratios = {f"over_{name}": rates["leafbench"] / rates[name] for name in ("plain", "tuned", "bare_step")}
            rows.append({"model": spec.title, **rates, **ratios, "of_matmul": rates["gflops"] / rates["matmul_gflops"]})
    hardware = describe_hardware(device)
    caption = (
        f"Training images per second, all layers trained, {recipe.image_size} px, batch {recipe.batch_size}; "
        f"{hardware.name}, {hardware.format_threads()}, {format_dtype(select_autocast_dtype(device))}. {decoding}"
    )
    return pd.DataFrame(rows), caption


def _measure_median_seconds(action: Callable[[], object], device: torch.device) -> float:
    """Return the median time of one call. GPU calls are timed in groups, so that they overlap as in training."""
    calls_per_sample, min_total_seconds = (1, 6) if device.type == "cpu" else (20, 1.5)

    def run_sample() -> None:
        for _ in range(calls_per_sample):
            action()

    # Warm up: the first steps also allocate their memory.
    if measure_seconds(run_sample, device) < TIME_LIMIT_SECONDS:
        run_sample()
    samples: list[float] = []
    while sum(samples) < (TIME_LIMIT_SECONDS if len(samples) < 3 else min_total_seconds):
        samples.append(measure_seconds(run_sample, device))
    return float(np.median(samples)) / calls_per_sample


def _measure_loops(
    spec: ModelSpec, directory: str, dataset: Dataset, recipe: Recipe, device: torch.device
) -> dict[str, float]:
    build_model = partial(spec.build, len(dataset.classes), recipe.image_size, pretrained=False)
    dtype = select_autocast_dtype(device)

    def measure_rate(run_step: Callable[[Any], None], batches: Iterator[Any]) -> float:
        return recipe.batch_size / _measure_median_seconds(lambda: run_step(next(batches)), device)

    plain_step = baseline_loops.build_step_function(build_model().to(device), device, torch.float32, tuned=False)
    rates = {"plain": measure_rate(plain_step, baseline_loops.iterate_plain_batches(directory, recipe))}
    del plain_step
    tuned_step = baseline_loops.build_step_function(move_to_device(build_model(), device), device, dtype, tuned=True)
    tuned_batches = baseline_loops.iterate_tuned_batches(directory, recipe, device)
    rates["tuned"] = measure_rate(tuned_step, tuned_batches)
    rates["bare_step"] = measure_rate(tuned_step, repeat(next(tuned_batches)))
    del tuned_step

    step = TrainStep(build_model(), recipe, dataset, device, pretrained=False, use_cutmix=spec.cutmix)
    step.prepare_compiled_step(len(dataset.split.train))
    loader = BatchLoader(dataset, dataset.split.train, device)
    batches = (batch for _ in count() for batch in loader(recipe.batch_size, torch.randperm(len(loader))))

    def run_leafbench_step(batch: baseline_loops.Batch) -> None:
        step.accumulate_gradients(*batch, recipe.image_size)
        step.update_parameters(recipe.learning_rate)

    with retain_freed_memory(), step.enter_train_mode():
        rates["leafbench"] = measure_rate(run_leafbench_step, (b for b in batches if len(b[1]) == recipe.batch_size))
    macs = count_operations(step.model.eval(), create_dummy_batch(1, recipe.image_size, device)).macs
    size = 2048 if device.type == "cpu" else 8192
    matrix = torch.randn(size, size, device=device).to(dtype)
    peak_flops = 2 * size**3 / min(measure_seconds(lambda: matrix @ matrix, device) for _ in range(10))
    # A MAC is two FLOPs, and the backward pass costs twice the forward pass.
    return rates | {"gflops": 6 * macs * rates["leafbench"] / 1e9, "matmul_gflops": peak_flops / 1e9}


def _measure_decoding(directory: Path, names: list[str], image_size: int) -> str:
    """Return a sentence that compares filling the image cache with sequential decoding in Pillow."""
    cpu, paths = torch.device("cpu"), [str(directory / name) for name in names]

    def fill_cache() -> None:
        with TemporaryDirectory() as temporary_directory:
            ImageCache(DirectoryContainer(directory), names, image_size, Path(temporary_directory))

    decode_in_pillow = partial(baseline_loops.decode_one_by_one, paths, image_size)
    pillow_rate, rate = (len(names) / _measure_median_seconds(action, cpu) for action in (decode_in_pillow, fill_cache))
    return (
        f"Preparing {len(names)} images: {rate:.0f} per second, "
        f"{rate / pillow_rate:.1f}x sequential Pillow ({pillow_rate:.0f})."
    )
