"""Selects the seeds whose training times can be averaged. A seed is the records of its folds and ensemble members."""

from collections.abc import Iterable

from ..storage.schemas import HardwareInfo, RunRecord

# Repeated runs differ by about 10%, and short runs by their start-up time.
OUTLIER_FACTOR, OUTLIER_MARGIN_SECONDS = 1.25, 60


def collect_training_setups(runs: Iterable[RunRecord]) -> set[tuple[HardwareInfo, str, int]]:
    """Return the distinct combinations of hardware, precision and job count."""
    return {(run.hardware, run.training.precision, run.training.job_count) for run in runs}


def sum_training_work(runs: list[RunRecord]) -> tuple[float, float]:
    """Return the total training seconds and the total number of images processed."""
    summaries = [run.training for run in runs]
    return sum(item.seconds for item in summaries), sum(item.seconds * item.images_per_s for item in summaries)


def select_comparable_seeds(seeds: list[list[RunRecord]]) -> list[list[RunRecord]]:
    """Return the seeds that have a valid time and the same setup as the last such seed."""
    valid = [seed for seed in seeds if all(map(_has_valid_time, seed)) and len(collect_training_setups(seed)) == 1]
    return [seed for seed in valid if collect_training_setups(seed) == collect_training_setups(valid[-1])]


def exclude_timing_outliers(seeds: list[list[RunRecord]]) -> list[list[RunRecord]]:
    """Drop the seeds that are much slower per image than the fastest, which indicates other load on the machine."""
    # With frozen features, the slow seed is the one that filled the cache.
    if not seeds or seeds[0][0].settings.recipe.frozen_features:
        return seeds
    work = [sum_training_work(seed) for seed in seeds]
    min_seconds_per_image = min(seconds / image_count for seconds, image_count in work)
    expected_seconds = [image_count * min_seconds_per_image for _, image_count in work]
    return [
        seed
        for seed, (seconds, _), expected in zip(seeds, work, expected_seconds, strict=True)
        if seconds <= max(expected * OUTLIER_FACTOR, expected + OUTLIER_MARGIN_SECONDS)
    ]


def _has_valid_time(run: RunRecord) -> bool:
    # The jobs of one command share the device by design. The report gives their times, and does not rank them.
    return not (run.training.changed_hardware or (run.training.shared_device and run.training.job_count == 1))
