"""Latency and throughput measurement."""

import math
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch

from .device import synchronize

WARMUP_ITERATIONS = 30
TIMED_ITERATIONS = 200
THROUGHPUT_SECONDS = 1.0
# A time-limited measurement stops after this duration, once it has a tenth of the iterations.
LATENCY_TIME_LIMIT_SECONDS = 0.5
# A burst of load from another process raises the mean above the median, so such a measurement is repeated.
MAX_MEAN_TO_MEDIAN_RATIO, MAX_LATENCY_ATTEMPTS = 1.1, 3


class Latency(NamedTuple):
    mean_ms: float
    median_ms: float
    p95_ms: float
    timed_passes: int
    cpu_utilization: float


class UtilizationMeter:
    """Measures the calling thread's CPU time divided by the wall time, which other processes reduce from 1."""

    def __init__(self) -> None:
        self._start_cpu_time, self._start_wall_time = time.thread_time(), time.perf_counter()

    def read_utilization(self) -> float:
        return min(1, (time.thread_time() - self._start_cpu_time) / (time.perf_counter() - self._start_wall_time))


def measure_seconds(function: Callable[[], object], device: torch.device) -> float:
    """Return the wall-clock duration of one call of `function`, including the work it queues on `device`."""
    synchronize(device)
    start = time.perf_counter()
    function()
    synchronize(device)
    return time.perf_counter() - start


def _sample_durations(
    function: Callable[[], object], device: torch.device, min_count: int, max_count: float, target_seconds: float
) -> list[float]:
    """Return the durations of `min_count` to `max_count` calls, stopping once they total `target_seconds`."""
    durations: list[float] = []
    total_seconds = 0.0
    while len(durations) < min_count or (len(durations) < max_count and total_seconds < target_seconds):
        durations.append(measure_seconds(function, device))
        total_seconds += durations[-1]
    return durations


def measure_latency(forward: Callable[[], object], device: torch.device, *, limits_time: bool = False) -> Latency:
    """Return statistics of `TIMED_ITERATIONS` calls after `WARMUP_ITERATIONS`, or of fewer if `limits_time`.

    If outliers dominate the mean, repeat the calls and return the attempt with the lowest mean.
    """
    seconds = LATENCY_TIME_LIMIT_SECONDS if limits_time else math.inf
    _sample_durations(forward, device, WARMUP_ITERATIONS // 10, WARMUP_ITERATIONS, seconds / 4)
    attempts: list[Latency] = []
    for _ in range(MAX_LATENCY_ATTEMPTS):
        attempts.append(latency := _sample_latency(forward, device, seconds))
        if latency.mean_ms <= MAX_MEAN_TO_MEDIAN_RATIO * latency.median_ms:
            break
    return min(attempts, key=lambda attempt: attempt.mean_ms)


def _sample_latency(forward: Callable[[], object], device: torch.device, target_seconds: float) -> Latency:
    meter = UtilizationMeter()
    durations_ms = 1000 * np.array(
        _sample_durations(forward, device, TIMED_ITERATIONS // 10, TIMED_ITERATIONS, target_seconds)
    )
    median_ms, p95_ms = np.percentile(durations_ms, [50, 95]).tolist()
    return Latency(float(durations_ms.mean()), median_ms, p95_ms, len(durations_ms), meter.read_utilization())


def measure_throughput(
    forward: Callable[[], object], batch_size: int, device: torch.device, *, limits_time: bool = False
) -> float:
    """Return images per second, from the median duration of at least two calls."""
    for _ in range(1 if device.type == "cpu" else 5):
        forward()
    seconds = THROUGHPUT_SECONDS / 4 if limits_time else THROUGHPUT_SECONDS
    return batch_size / float(np.median(_sample_durations(forward, device, 2, math.inf, seconds)))
