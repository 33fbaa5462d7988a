"""The tables that distinguish an evaluation's report from a study's."""

import pandas as pd

from ...analysis.results import StudyResults
from .common import ACCURACY, ACCURACY_INTERVAL, MODEL, create_interval_column, create_study_table
from .rendering import Column, Table

# Values from different test sets may share this column, so none is marked as the best.
IN_DOMAIN_ACCURACY = Column("In-domain (%)", ("in_domain_accuracy",), "{:.1f}", 100)


def adapt_tables_to_evaluation(results: StudyResults, summary: pd.DataFrame, tables: list[Table]) -> list[Table]:
    """Return `tables` with the in-domain table, and without those for which no source has values."""
    variants = results.variants
    has_costs = any(variant.costs for variant in variants)
    is_applicable = {
        # The published scores are of models that were trained on the scored data set.
        "papers": False,
        "efficiency": has_costs,
        "training": any(variant.runs for variant in variants),
        "confidence": summary["calibration_error"].notna().any(),
        "in_domain": any(variant.in_domain for variant in variants),
    }
    return [
        table for table in (*tables, _build_in_domain_table(results, summary)) if is_applicable.get(table.name, True)
    ]


def _build_in_domain_table(results: StudyResults, summary: pd.DataFrame) -> Table:
    columns = [
        MODEL,
        Column("Trained on", ("in_domain_dataset",)),
        IN_DOMAIN_ACCURACY,
        create_interval_column("in_domain_accuracy"),
        Column("Matched classes (%)", ("in_domain_matched_accuracy",), "{:.1f}", 100),
        ACCURACY,
        ACCURACY_INTERVAL,
    ]
    note = (
        "In-domain: accuracy on the test split of the training data set. Matched classes: on its images of the "
        "classes that are scored here."
    )
    return create_study_table(results, "in_domain", "In-domain and new accuracy", note, summary, columns)
