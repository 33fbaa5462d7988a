"""Logs the plan, checks each model and estimates the time, before any training."""

import gc
import logging
from collections.abc import Iterable
from contextlib import suppress
from functools import partial

import torch

from ..profiling.measurement_cache import read_measurement, write_measurement
from ..runtime.allocator import call_retaining_memory
from ..runtime.device import describe_hardware, format_dtype, select_autocast_dtype
from ..runtime.timing import TIMED_ITERATIONS, WARMUP_ITERATIONS
from ..runtime.worker_pool import WorkerError, WorkerPool
from ..utils.concurrency import map_in_threads
from ..utils.formatting import format_duration, format_name_list
from .plan import Plan
from .run_spec import RunSpec
from .scheduling import Schedule, compute_makespan, get_thread_count, select_job_count
from .step_profile import (
    StepProfile,
    build_cache_key,
    estimate_run_seconds,
    estimate_training_seconds,
    try_measure_step,
)
from .tuning import count_trial_epochs

# Typical durations of the stages that are not timed in advance.
PROFILE_SECONDS_PER_MODEL, REPORT_SECONDS, REPORT_SECONDS_PER_VARIANT = 2.0, 5.0, 0.5

logger = logging.getLogger(__name__)


def log_plan(plan: Plan, pending: list[RunSpec]) -> None:
    audit, recipe = plan.audit, plan.recipe
    split_sizes = ", ".join(f"{sum(counts.values()):,} {split}" for split, counts in audit.counts.items())
    logger.info(f"Data: {audit.dataset}, {len(audit.classes)} classes; {split_sizes} images.")
    for finding in audit.describe_findings():
        logger.info(f"  {finding}")
    healthy = format_name_list(audit.healthy, 12) or "none found, so no auxiliary loss"
    logger.info(f"  Healthy classes: {healthy} (--healthy changes them).")
    initialization = " or ".join(sorted({run.settings.initialization for run in plan.runs}))
    logger.info(
        f"Plan: {plan.study.name}, recipe {recipe.name} (epochs: {recipe.epochs}, {recipe.image_size} px, batch "
        f"{recipe.batch_size}, {initialization} weights), on {describe_hardware(plan.device).name} in "
        f"{format_dtype(select_autocast_dtype(plan.device))}. Pending runs: {len(pending)} of {len(plan.runs)}."
    )
    if plan.options.tune:
        logger.info(f"  Each variant is first tuned with {plan.options.tune} trials.")
    for name, epochs in {
        run.name: run.recipe.epochs for run in plan.runs if run.recipe.epochs != recipe.epochs
    }.items():
        logger.info(f"  {name} trains for {epochs} epochs (--epochs sets the number for all models).")


def prepare_schedule(plan: Plan, pending: list[RunSpec], unprofiled: list[RunSpec], pool: WorkerPool) -> Schedule:
    """Check and time the pending models, log the estimate, and return the schedule.

    `unprofiled` has one run for each cost record that must be measured.
    """
    if not pending:
        return Schedule()
    measured_job_count = job_count = select_job_count(plan)
    # Finished runs count toward the memory limit too, so that a resumed command selects the same thread count.
    is_limited_by_memory = job_count > 1 and not plan.options.jobs
    profiles = _load_step_profiles(plan.runs if is_limited_by_memory else pending, plan.device, job_count, pool)
    memory_bytes = {name: profile.memory_bytes for name, profile in profiles.items()}
    job_count = select_job_count(plan, max(memory_bytes.values(), default=0))
    if job_count > 1:
        logger.info(f"  {job_count} runs at a time; threads per run: {get_thread_count(job_count)} (see --jobs).")

    durations: dict[str, list[float]] = {run.name: [] for run in pending}
    for run in pending:
        if profile := profiles.get(run.name):
            run_seconds = estimate_run_seconds(run, profile, plan.device)
            durations[run.name].append(run_seconds + _estimate_tuning_seconds(plan, run, profile))
    for name, seconds in durations.items():
        logger.info(f"  {name}: " + (f"about {format_duration(sum(seconds))}" if seconds else "no estimate"))
    # The runs on a GPU share its time, whereas each run on a CPU was timed with its own share of the cores.
    parallelism = measured_job_count if plan.device.type == "cpu" else 1
    if total_seconds := compute_makespan((item for seconds in durations.values() for item in seconds), parallelism):
        total_seconds += sum(
            _estimate_profile_seconds(plan, profiles[run.name]) / parallelism**0.5
            for run in unprofiled
            if run.name in profiles
        )
        total_seconds += REPORT_SECONDS + REPORT_SECONDS_PER_VARIANT * len(plan.variants)
        logger.info(f"Estimated time: {format_duration(total_seconds)}.")
    return Schedule(job_count, {name: max(seconds, default=0) for name, seconds in durations.items()}, memory_bytes)


def _load_step_profiles(
    runs: Iterable[RunSpec], device: torch.device, job_count: int, pool: WorkerPool
) -> dict[str, StepProfile]:
    """Return the profile of each run name that has one, measured as `job_count` jobs would execute the runs."""
    thread_count = get_thread_count(job_count)

    def load_profile(run: RunSpec) -> StepProfile | None:
        if profile := read_measurement(StepProfile, key := build_cache_key(run, device, thread_count)):
            return profile
        if job_count == 1:
            profile = try_measure_step(run, device)
            gc.collect()
            torch.cuda.empty_cache()
        else:
            with suppress(WorkerError):
                profile = pool.call(partial(call_retaining_memory, try_measure_step, run, device), thread_count)
        if profile:
            write_measurement(profile, key, profile.cpu_utilization)
        return profile

    runs_by_name = {run.name: run for run in runs}
    pool.start_servers(job_count if job_count > 1 else 0)
    if job_count > 1 and device.type == "cpu":
        profiles = map_in_threads(load_profile, runs_by_name.values(), job_count)
    else:
        profiles = map(load_profile, runs_by_name.values())
    return {name: profile for name, profile in zip(runs_by_name, profiles, strict=True) if profile}


def _estimate_tuning_seconds(plan: Plan, run: RunSpec, profile: StepProfile) -> float:
    """Return the duration of the trials that precede `run`. Pruning makes this an upper bound."""
    trial_count = (plan.options.tune or 0) * (run.seed == 0 and not run.recipe.frozen_features)
    epoch_seconds = estimate_training_seconds(run, profile, plan.device) / run.recipe.epochs
    return trial_count * (profile.setup_seconds + count_trial_epochs(run.recipe) * epoch_seconds)


def _estimate_profile_seconds(plan: Plan, profile: StepProfile) -> float:
    pass_count = (WARMUP_ITERATIONS + TIMED_ITERATIONS) // (10 if plan.limits_profiling_time else 1)
    # A single image takes about twice its share of a batch, and the counters and the throughput need 30 more passes.
    return PROFILE_SECONDS_PER_MODEL + profile.setup_seconds + profile.forward_seconds_per_image * (2 * pass_count + 30)
