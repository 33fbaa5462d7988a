"""Selects how many runs share one device.

On a CPU, a run's exact result depends on its thread count. The selection therefore reads only the plan and the
machine's totals, never its load or which runs have finished: a repeated or resumed command makes the same choice.
"""

import heapq
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import torch

from ..runtime.device import get_total_memory
from .plan import Plan

MAX_AUTOMATIC_JOBS = {"cpu": 8, "cuda": 4}
# A run on a GPU needs cores to launch kernels and to compile.
CORES_PER_GPU_JOB = 4
# With this many runs of unequal length for each job, the cores that idle at the end cost less than parallelism gains.
MIN_RUNS_PER_JOB = 3
MIN_BUSY_CORE_FRACTION = 0.75
USABLE_MEMORY_FRACTION = 0.8


@dataclass(frozen=True)
class Schedule:
    job_count: int = 1
    # The estimated duration and peak device memory of one run, by run name.
    seconds_by_name: Mapping[str, float] = field(default_factory=dict)
    memory_bytes_by_name: Mapping[str, int] = field(default_factory=dict)


def select_job_count(plan: Plan, bytes_per_run: int = 0) -> int:
    """Return `--jobs`, or the most jobs that keep the cores busy and fit in the device's memory."""
    if plan.options.jobs:
        return min(plan.options.jobs, len(plan.runs))
    # One run computes the frozen features, and the others would wait for it or repeat its work.
    if plan.options.cluster or any(run.recipe.frozen_features for run in plan.runs):
        return 1
    # A round of tuning has one trial for each variant and fold.
    run_counts = Counter(run.name for run in plan.runs if not (plan.options.tune and run.seed))
    max_count = MAX_AUTOMATIC_JOBS.get(plan.device.type, 1)
    if bytes_per_run:
        max_count = min(max_count, int(USABLE_MEMORY_FRACTION * get_total_memory(plan.device) / bytes_per_run))
    if plan.device.type == "cpu":
        return select_cpu_job_count(list(run_counts.values()), torch.get_num_threads(), max_count)
    return max(1, min(max_count, torch.get_num_threads() // CORES_PER_GPU_JOB, run_counts.total()))


def select_cpu_job_count(run_counts: list[int], core_count: int, max_count: int) -> int:
    """`run_counts` has the number of runs, which are equally long, of each variant."""

    def keeps_cores_busy(job_count: int) -> bool:
        is_balanced = sum(run_counts) >= MIN_RUNS_PER_JOB * job_count or not any(n % job_count for n in run_counts)
        return is_balanced and core_count // job_count * job_count >= MIN_BUSY_CORE_FRACTION * core_count

    return max(filter(keeps_cores_busy, range(1, max_count + 1)), default=1)


def get_thread_count(job_count: int) -> int:
    """Return the number of threads of each job."""
    return max(1, torch.get_num_threads() // job_count)


def compute_makespan(durations: Iterable[float], job_count: int) -> float:
    """Return the time until the last task ends, if `job_count` workers take the longest tasks first."""
    end_times = [0.0] * job_count
    for duration in sorted(durations, reverse=True):
        heapq.heapreplace(end_times, end_times[0] + duration)
    return max(end_times)
