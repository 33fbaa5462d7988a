"""The columns and the constructor that several tables share."""

from typing import Literal

import pandas as pd

from ...analysis.cost_comparison import has_clear_fastest
from ...analysis.results import StudyResults
from ...metrics.statistics import Interval
from ...storage.schemas import Costs
from ..captions import DEVIATION_LEGEND, append_legend, format_study_caption
from .rendering import Column, Table

_TIMING_KEYS = {"latency_ms", "latency_median_ms", "latency_p95_ms", "fps", "throughput_images_per_s"}


def create_percent_column(header: str, key: str, best: Literal["max", "min"] = "max") -> Column:
    return Column(f"{header} (%)", (key,), "{:.1f}", 100, best, f"{key}_std")


def create_interval_column(key: str, header: str = "95% CI") -> Column:
    return Column(header, (f"{key}_low", f"{key}_high"), "{:z.1f} to {:z.1f}", 100)


def flatten_interval(key: str, interval: Interval) -> dict[str, float]:
    """Return the estimate under `key`, and its bounds under the keys that `create_interval_column` reads."""
    return dict(zip((key, f"{key}_low", f"{key}_high"), interval, strict=True))


MODEL = Column("Model", ("title",))
SEEDS = Column("Seeds", ("seeds",), "{:.0f}")
ACCURACY = create_percent_column("Accuracy", "accuracy")
ACCURACY_INTERVAL = create_interval_column("accuracy")
MACRO_F1 = create_percent_column("Macro-F1", "macro_f1")
MACRO_F1_INTERVAL = create_interval_column("macro_f1", "F1 CI")
IMAGE_SIZE = Column("Input (px)", ("image_size",), "{:.0f}")
PARAMS = Column("Params (M)", ("params",), "{:.3f}", 1e-6, "min")
MACS = Column("MACs (G)", ("macs",), "{:.3f}", 1e-9, "min")
THOP_MACS = Column("THOP (G)", ("macs_thop",), "{:.3f}", 1e-9, "min")
LATENCY = Column("Latency (ms)", ("latency_ms",), "{:.1f}", best="min")
FAILURE = Column("Failure", ("failure",))


def unmark_noisy_timings(columns: list[Column], measurements: list[tuple[str, Costs | None]]) -> list[Column]:
    """Return `columns`, with no best timing unless one of `measurements` (runtime and costs) is clearly the fastest."""
    if has_clear_fastest([(runtime, costs) for runtime, costs in measurements if costs]):
        return columns
    return [column._replace(best=None) if column.keys[0] in _TIMING_KEYS else column for column in columns]


def create_study_table(
    results: StudyResults, name: str, title: str, note: str, frame: pd.DataFrame, columns: list[Column]
) -> Table:
    """Return a table whose caption is the study's caption and `note`.

    A `frame` with one row per model is reduced to the model's name and the keys of `columns`.
    """
    caption = f"{format_study_caption(results)} {note}"
    deviation_keys = [column.deviation_key for column in columns if column.deviation_key]
    if frame.filter(deviation_keys).notna().any(axis=None):
        caption += f" {DEVIATION_LEGEND}"
    if "model" in frame:
        keys = dict.fromkeys(["model", *(key for column in columns for key in column.keys), *deviation_keys])
        frame = frame.filter(list(keys))
        caption = append_legend(caption, frame, results.variants)
    if len(results.ranked_variants) < len(results.finished_variants):
        # The best value could belong to a variant whose other seeds failed.
        columns = [column._replace(best=None) for column in columns]
    if results.audit.synthetic:
        frame = frame.assign(synthetic=True)
    return Table(name, title, caption, frame, columns)
