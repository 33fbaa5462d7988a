"""The table of each model's accuracy and main costs."""

import pandas as pd

from ...analysis.results import StudyResults
from .common import (
    ACCURACY,
    ACCURACY_INTERVAL,
    FAILURE,
    LATENCY,
    MACRO_F1,
    MACS,
    MODEL,
    PARAMS,
    create_study_table,
    unmark_noisy_timings,
)
from .evaluation import IN_DOMAIN_ACCURACY
from .rendering import Table


def build_overview_table(results: StudyResults, summary: pd.DataFrame) -> Table:
    columns = [MODEL, ACCURACY, ACCURACY_INTERVAL, IN_DOMAIN_ACCURACY, MACRO_F1, PARAMS, MACS, LATENCY, FAILURE]
    columns = unmark_noisy_timings(columns, [("eager", variant.costs) for variant in results.variants])
    hardware = results.study.cost_setup.hardware
    note = f"Latency: {hardware.name}, {hardware.format_threads()}, fp32, batch 1."
    if not any(variant.costs for variant in results.variants):
        note = ""
    return create_study_table(results, "overview", "Overview", note, summary, columns)
