"""Collects a study's tables."""

import pandas as pd

from ...analysis.results import StudyResults
from .accuracy import (
    build_accuracy_table,
    build_calibration_table,
    build_domain_mix_table,
    build_health_table,
    build_per_class_table,
)
from .classes import build_class_table
from .costs import build_cost_tables
from .evaluation import adapt_tables_to_evaluation
from .overview import build_overview_table
from .published import build_published_scores_table
from .rendering import Table
from .significance import build_best_comparison_table, build_contrast_table, build_pairwise_table
from .training import build_training_table
from .tuning import build_tuning_table


def build_study_tables(results: StudyResults, summary: pd.DataFrame) -> list[Table]:
    """Return every table that has at least one row."""
    costs = [variant.costs for variant in results.variants]
    tables = [
        build_overview_table(results, summary),
        build_contrast_table(results),
        build_domain_mix_table(results),
        build_best_comparison_table(results),
        build_pairwise_table(results),
        build_accuracy_table(results, summary),
        build_calibration_table(results, summary),
        build_training_table(results, summary),
        build_tuning_table(results),
        build_health_table(results),
        build_per_class_table(results),
        build_published_scores_table(results, summary),
        *build_cost_tables(summary, results.study.cost_setup, results.study.variants, costs),
        build_class_table(results.audit),
    ]
    if results.evaluation:
        tables = adapt_tables_to_evaluation(results, summary, tables)
    return [table for table in tables if len(table.frame)]
