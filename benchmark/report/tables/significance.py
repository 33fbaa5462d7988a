"""Tables of paired differences: from the best model, between all models, and for the study's contrasts."""

from itertools import combinations
from typing import Any

import pandas as pd

from ...analysis.results import StudyResults
from ...metrics.comparisons import Difference, apply_holm_correction
from .common import create_interval_column, create_study_table, flatten_interval
from .rendering import Column, Table

_VERDICT_COLUMNS = [Column("Adj. p", ("p_adjusted",), "{:.2g}"), Column("Sig.", ("real",))]
_VERDICT_NOTE = "Adj. p: adjusted p-value. Sig.: significant, because the interval excludes zero."


def build_best_comparison_table(results: StudyResults) -> Table:
    """Return one row for each ranked variant other than the most accurate."""
    rows = [
        {"name": variant.name, "title": variant.title, "best": results.best_variant.title}
        | _flatten_difference("difference", difference)
        for variant, difference in results.differences_from_best.items()
    ]
    columns = [
        Column("Model", ("title",)),
        *_create_difference_columns("Accuracy", "difference"),
        *_VERDICT_COLUMNS,
    ]
    note = f"Each model minus {rows[0]['best']}. " if rows else ""
    note += f"The intervals are simultaneous, and allow for selecting the best model by its score. {_VERDICT_NOTE}"
    title = "Difference from the most accurate model"
    return create_study_table(results, "versus_best", title, note, pd.DataFrame(rows), columns)


def build_pairwise_table(results: StudyResults) -> Table:
    """Return one row for each pair of ranked variants, with the more accurate one first."""
    pairs = list(combinations(results.ranked_variants, 2))
    accuracy_differences = results.compare_variants(pairs, results.compute_accuracy_scores)
    f1_differences = results.compare_variants(pairs, results.compute_f1_scores)
    rows = [
        {"first": first.title, "second": second.title, "p": accuracy.p_value}
        | _flatten_difference("accuracy", accuracy)
        | flatten_interval("macro_f1", f1.interval)
        | {"macro_f1_p_adjusted": f1.adjusted_p_value}
        for (first, second), accuracy, f1 in zip(pairs, accuracy_differences, f1_differences, strict=True)
    ]
    frame = pd.DataFrame(rows).assign(
        p_holm=_compute_holm_p_values(accuracy_differences), macro_f1_p_holm=_compute_holm_p_values(f1_differences)
    )
    columns = [
        Column("Model", ("first",)),
        Column("Versus", ("second",)),
        *_create_difference_columns("Accuracy", "accuracy"),
        *_VERDICT_COLUMNS,
        *_create_difference_columns("Macro-F1", "macro_f1", "F1 CI"),
        Column("F1 adj. p", ("macro_f1_p_adjusted",), "{:.2g}"),
    ]
    note = f"Each metric's intervals are simultaneous over all pairs. {_VERDICT_NOTE}"
    return create_study_table(results, "differences", "Pairwise differences", note, frame, columns)


def build_contrast_table(results: StudyResults) -> Table:
    """Return one row for each contrast whose treatment and baseline have both finished."""
    contrasts, compute_f1 = results.finished_contrasts, results.compute_f1_scores
    pairs = [(treatment, baseline) for _, treatment, baseline in contrasts]
    differences = results.compare_variants(pairs, results.compute_accuracy_scores)
    rows = [
        {"part": component, "added_to": baseline.title}
        | _flatten_difference("gain", difference)
        | {"macro_f1_gain": compute_f1(treatment).mean() - compute_f1(baseline).mean()}
        for (component, treatment, baseline), difference in zip(contrasts, differences, strict=True)
    ]
    columns = [
        Column("Component", ("part",)),
        Column("Baseline", ("added_to",)),
        *_create_difference_columns("Accuracy", "gain"),
        *_VERDICT_COLUMNS,
        _create_difference_column("Macro-F1", "macro_f1_gain"),
    ]
    frame = pd.DataFrame(rows).assign(p_holm=_compute_holm_p_values(differences))
    note = f"The intervals are simultaneous over these rows. {_VERDICT_NOTE}"
    return create_study_table(results, "gains", "Effect of each component", note, frame, columns)


def _flatten_difference(key: str, difference: Difference) -> dict[str, Any]:
    verdict = {"p_adjusted": difference.adjusted_p_value, "real": "yes" if difference.is_significant else "no"}
    return {**flatten_interval(key, difference.interval), **verdict}


def _compute_holm_p_values(differences: list[Difference]) -> list[float]:
    return list(apply_holm_correction([difference.p_value for difference in differences]))


def _create_difference_column(metric: str, key: str) -> Column:
    return Column(f"{metric} (points)", (key,), "{:+z.1f}", 100)


def _create_difference_columns(metric: str, key: str, interval_header: str = "95% CI") -> list[Column]:
    # A bound that rounds to zero keeps its sign, which decides the verdict.
    interval_column = create_interval_column(key, interval_header)._replace(number_format="{:+.1f} to {:+.1f}")
    return [_create_difference_column(metric, key), interval_column]
