"""Chooses among measured exports within a budget. It reads no test score."""

import logging
from collections.abc import Sequence

import numpy as np
import pandas as pd

from ..errors import CorruptRecordError
from ..metrics.statistics import compute_confidence_interval
from ..storage.selection import BYTES_PER_MB, Candidate, SelectionRecord, SelectionStore
from ..utils.hashing import hash_json
from .costs import Row
from .results import StudyResults

SELECTION_COLUMNS = [
    *("model", "title", "runtime", "precision", "selected", "val_accuracy", "val_accuracy_low", "val_accuracy_high"),
    *("run_count", "file_val_accuracy", "agreement", "val_images", "file_size_mb"),
    *("latency_ms", "latency_median_ms", "latency_p95_ms", "under_load", "run", "reason"),
]

logger = logging.getLogger(__name__)


def compute_runs_digest(results: StudyResults) -> str:
    return hash_json(sorted({run.weights_id for variant in results.variants for run in variant.runs}))


def load_current_selection(results: StudyResults) -> SelectionRecord | None:
    """Return the stored selection, unless it is corrupt or the study's runs have changed since."""
    try:
        record = SelectionStore(results.store).read_record()
    except CorruptRecordError as error:
        logger.warning(f"The report omits the result of `leafbench select`: {error}")
        return None
    if record and record.runs_digest != compute_runs_digest(results):
        logger.info("The runs have changed since `leafbench select`, so the report omits its result. Run it again.")
        return None
    return record


def find_best_index(record: SelectionRecord) -> int | None:
    """Return the most accurate candidate within the budget. A tie goes to the faster one, then the smaller one."""
    keys = {
        # Rounding keeps floating-point error in the means from breaking a tie.
        index: (-round(candidate.val_accuracy or 0, 9), *costs)
        for index, candidate in enumerate(record.candidates)
        if (costs := _get_costs(candidate)) and not _list_violations(record, candidate)
    }
    return min(keys, key=keys.__getitem__, default=None)


def find_closest_index(record: SelectionRecord) -> int | None:
    """Return the verified candidate whose larger ratio of cost to limit is the lowest."""
    limits = record.max_latency_ms, record.max_size_mb
    ratios = {
        index: max((cost / limit for cost, limit in zip(costs, limits, strict=True) if limit), default=0)
        for index, candidate in enumerate(record.candidates)
        if (costs := _get_costs(candidate)) and candidate.export and not candidate.export.failure
    }
    return min(ratios, key=ratios.__getitem__, default=None)


def build_selection_frame(record: SelectionRecord) -> pd.DataFrame:
    """Return one row per candidate, with the reason for each rejection."""
    rows = [
        {
            **candidate.model_dump(include={"model", "title", "precision", "run"}),
            "runtime": record.setup.runtime,
            "selected": index == record.selected_index,
            "reason": None if index == record.selected_index else _explain_rejection(record, candidate),
            **_summarize_export(candidate),
        }
        for index, candidate in enumerate(record.candidates)
    ]
    return pd.DataFrame(rows, columns=SELECTION_COLUMNS).astype({"run_count": "Int64", "val_images": "Int64"})


def _get_costs(candidate: Candidate) -> tuple[float, float] | None:
    """Return the latency in milliseconds and the size in megabytes."""
    export = candidate.export
    return (export.latency.latency_ms, export.size_bytes / BYTES_PER_MB) if export and export.latency else None


def _list_violations(record: SelectionRecord, candidate: Candidate) -> Sequence[str]:
    violations = list(filter(None, [candidate.failure, candidate.export.failure if candidate.export else None]))
    limits = ("latency", record.max_latency_ms, "ms"), ("size", record.max_size_mb, "MB")
    for cost, (name, limit, unit) in zip(_get_costs(candidate) or (), limits, strict=False):
        if limit and cost > limit:
            digits = next(digits for digits in range(3, 18) if float(f"{cost:.{digits}g}") > limit)
            violations.append(f"{name} {float(f'{cost:.{digits}g}'):.12g} {unit} is over {limit:.12g} {unit}")
    return violations


def _explain_rejection(record: SelectionRecord, candidate: Candidate) -> str:
    if violations := _list_violations(record, candidate):
        return "; ".join(violations)
    assert record.selected_index is not None
    difference = (record.candidates[record.selected_index].val_accuracy or 0) - (candidate.val_accuracy or 0)
    return "lower validation accuracy" if round(difference, 9) else "equal validation accuracy, but slower"


def _summarize_export(candidate: Candidate) -> Row:
    if not (export := candidate.export) or (accuracy := candidate.val_accuracy) is None:
        return {}
    # Scores of independent images whose mean is `accuracy`. Runs do not store the groups of validation images.
    indices = np.arange(image_count := export.images_checked)
    interval = compute_confidence_interval(np.clip(accuracy * image_count - indices, 0, 1)[None], indices)
    return {
        "val_accuracy": accuracy,
        "val_accuracy_low": interval.low,
        "val_accuracy_high": interval.high,
        "run_count": candidate.run_count,
        "file_val_accuracy": export.exported_accuracy,
        "agreement": export.agreement,
        "val_images": image_count,
        "file_size_mb": export.size_bytes / BYTES_PER_MB,
        **(export.latency.model_dump(exclude={"setup"}) if export.latency else {}),
    }
