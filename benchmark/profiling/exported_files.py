"""Measures the latency of an exported file, in a new process."""

import logging
from functools import partial
from pathlib import Path

import numpy as np
import psutil
import torch

from ..runtime.allocator import retain_freed_memory
from ..runtime.device import describe_hardware
from ..runtime.timing import Latency, measure_latency
from ..runtime.worker_pool import WorkerPool
from ..storage.selection import LatencyRecord, LatencySetup
from .runtimes import EXPORT_RUNTIMES

# What every timing process imports.
PRELOADED_MODULES = (__name__,)
_CPU = torch.device("cpu")
_LOAD_SAMPLE_SECONDS = 0.2

logger = logging.getLogger(__name__)


def build_latency_setup(runtime: str) -> LatencySetup:
    library = EXPORT_RUNTIMES[runtime][0].import_runtime()
    return LatencySetup(runtime=runtime, runtime_version=library.__version__, hardware=describe_hardware(_CPU))


def is_under_load(thread_count: int) -> bool:
    """Return whether other processes leave fewer than `thread_count` cores idle, to the nearest core."""
    busy_percentages = psutil.cpu_percent(_LOAD_SAMPLE_SECONDS, percpu=True)
    idle_core_count = sum(1 - percentage / 100 for percentage in busy_percentages)
    return idle_core_count < min(thread_count, len(busy_percentages)) - 0.5


def measure_file_latency(pool: WorkerPool, path: Path, image_size: int, setup: LatencySetup) -> LatencyRecord:
    was_under_load = is_under_load(setup.hardware.threads)
    latency = pool.call(partial(_time_file, path, image_size, setup), setup.hardware.threads, quiet=True)
    if under_load := was_under_load or is_under_load(setup.hardware.threads):
        logger.warning("  Other processes are using the CPU, so this latency may be too high.")
    return LatencyRecord(
        setup=setup,
        latency_ms=latency.mean_ms,
        latency_median_ms=latency.median_ms,
        latency_p95_ms=latency.p95_ms,
        timed_passes=latency.timed_passes,
        under_load=under_load,
    )


def _time_file(path: Path, image_size: int, setup: LatencySetup) -> Latency:
    backend, precision = EXPORT_RUNTIMES[setup.runtime]
    image = np.random.default_rng(0).random((1, 3, image_size, image_size), np.float32)
    with retain_freed_memory():
        session = backend.load_session(path, precision, setup.hardware.threads)
        return measure_latency(partial(session.infer, image), _CPU)
