"""Tables of classification metrics: overall, by domain, by health status and by class."""

import numpy as np
import pandas as pd

from ...analysis.results import StudyResults
from ...analysis.summary import summarize_seeds
from ...metrics.classification import Labels, compute_classification_metrics
from ...utils.filesystem import sanitize_filename
from .common import (
    ACCURACY,
    ACCURACY_INTERVAL,
    FAILURE,
    MACRO_F1,
    MACRO_F1_INTERVAL,
    MODEL,
    SEEDS,
    create_interval_column,
    create_percent_column,
    create_study_table,
    flatten_interval,
)
from .rendering import Column, Table


def build_accuracy_table(results: StudyResults, summary: pd.DataFrame) -> Table:
    columns = [
        MODEL,
        SEEDS,
        ACCURACY,
        ACCURACY_INTERVAL,
        create_percent_column("Precision", "macro_precision"),
        create_percent_column("Recall", "macro_recall"),
        MACRO_F1,
        MACRO_F1_INTERVAL,
        FAILURE,
    ]
    note = "Precision and recall are macro averages. CI: confidence interval."
    return create_study_table(results, "accuracy", "Accuracy", note, summary, columns)


def build_calibration_table(results: StudyResults, summary: pd.DataFrame) -> Table:
    columns = [
        MODEL,
        *([create_percent_column("Top-3", "top3_accuracy")] if len(results.classes) > 3 else []),
        create_percent_column("ROC AUC", "roc_auc"),
        create_percent_column("AP", "average_precision"),
        create_percent_column("ECE", "calibration_error", "min"),
        create_percent_column("ECE after scaling", "calibrated_error", "min"),
    ]
    note = (
        "ROC AUC and AP (average precision, the area under the precision-recall curve) are one-versus-rest macro "
        "averages. ECE: expected calibration error. Temperature scaling is fitted on validation images."
    )
    return create_study_table(results, "confidence", "Ranking and calibration", note, summary, columns)


def build_domain_mix_table(results: StudyResults) -> Table:
    laboratory_images, rows = results.laboratory_images, []
    for variant in results.finished_variants:
        if (fraction := variant.field_fraction) is None or laboratory_images is None:
            continue
        field = results.compute_accuracy_scores(variant).mean(1)
        laboratory = np.array(
            [(seed.laboratory_predictions == laboratory_images.labels).mean() for seed in variant.seeds]
        )
        rows.append(
            {
                "model": variant.name,
                "title": variant.label,
                "field_share": fraction,
                **summarize_seeds(
                    field=field, laboratory=laboratory, mixed=fraction * field + (1 - fraction) * laboratory
                ),
                **flatten_interval("field", results.estimate_accuracy(variant)),
            }
        )
    columns = [
        MODEL,
        Column("Field fraction (%)", ("field_share",), "{:.0f}", 100),
        create_percent_column("Mixed test set", "mixed"),
        create_percent_column("Field images", "field"),
        create_interval_column("field"),
        create_percent_column("Laboratory images", "laboratory"),
    ]
    note = "The mixed accuracy weights field and laboratory test images by their fractions in training."
    return create_study_table(results, "domain_mix", "Field and laboratory images", note, pd.DataFrame(rows), columns)


def compute_disease_labels(results: StudyResults) -> Labels:
    """Return the binary label of each class: 0 if healthy, 1 if diseased."""
    return np.array([name not in results.audit.healthy for name in results.classes], np.int64)


def build_health_table(results: StudyResults) -> Table:
    disease_labels, rows = compute_disease_labels(results), []
    for variant in results.finished_variants if results.has_both_health_groups else []:
        seeds = [
            compute_classification_metrics(disease_labels[results.labels], disease_labels[predictions], 2)
            for predictions in variant.predictions
        ]
        scores = summarize_seeds(
            accuracy=[seed.accuracy for seed in seeds],
            **{key: [getattr(seed, key)[1] for seed in seeds] for key in ("precision", "recall", "f1")},
        )
        rows.append({"model": variant.name, "title": variant.label, **scores})
    columns = [MODEL, ACCURACY, *(create_percent_column(name, name.lower()) for name in ("Precision", "Recall", "F1"))]
    note = "Derived from the predicted class; diseased is the positive class."
    return create_study_table(results, "health", "Healthy or diseased", note, pd.DataFrame(rows), columns)


def build_per_class_table(results: StudyResults) -> Table:
    support = np.bincount(results.labels, minlength=len(results.classes))
    values = {"class": results.classes, "test_images": support}
    columns = [Column("Class", ("class",)), Column("Images", ("test_images",), "{:.0f}")]
    for variant in results.finished_variants:
        suffix = sanitize_filename(variant.name)
        seeds = [
            compute_classification_metrics(results.labels, seed.predictions, len(support)) for seed in variant.seeds
        ]
        for metric in ("precision", "recall", "f1"):
            values[f"{metric}_{suffix}"] = np.mean([getattr(seed, metric) for seed in seeds], axis=0)
        columns.append(Column(variant.title, (f"f1_{suffix}",), "{:.0f}", 100))
    note = "F1 in percent, as the mean over seeds. The CSV also has precision and recall."
    return create_study_table(results, "per_class", "Per-class F1", note, pd.DataFrame(values)[support > 0], columns)
