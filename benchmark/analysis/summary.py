"""Builds summary.csv: one row per variant."""

from statistics import median_low

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ..metrics.classification import compute_classification_metrics
from ..metrics.statistics import compute_confidence_interval
from .costs import Row, build_cost_frame, build_cost_row
from .results import StudyResults, VariantResult
from .training_time import sum_training_work
from .tuning import list_searches

_LEADING_COLUMNS = [
    *("model", "seeds", "test_images", "accuracy", "accuracy_low", "accuracy_high", "accuracy_std"),
    *("macro_precision", "macro_recall", "macro_f1", "macro_f1_low", "macro_f1_high", "macro_f1_std"),
    *("top3_accuracy", "calibration_error", "calibrated_error", "train_seconds", "train_images_per_s"),
]


def build_summary(results: StudyResults) -> pd.DataFrame:
    rows = [
        {
            "model": variant.name,
            "title": variant.label,
            **(variant.record.factors if variant.record else {}),
            "seeds": len(variant.seeds),
            "test_images": len(results.labels) if variant.seeds else 0,
            **(_summarize_scores(results, variant) | _summarize_training(variant) if variant.seeds else {}),
            **_summarize_tuning(results, variant),
            **build_cost_row(variant.costs),
            **_summarize_in_domain(variant),
            "dataset": results.audit.dataset,
            "synthetic": results.audit.synthetic,
            "status": "failed" if variant.failure else "ok",
            "failure": variant.failure,
        }
        for variant in results.variants
    ]
    return build_cost_frame(rows, _LEADING_COLUMNS)


def summarize_seeds(**values_by_key: ArrayLike) -> Row:
    """Return each key's mean, and under KEY_std its sample standard deviation, which is NaN for one seed."""
    row: Row = {}
    for key, values in values_by_key.items():
        array = np.asarray(values, float)
        row |= {key: array.mean(), f"{key}_std": array.std(ddof=1) if len(array) > 1 else np.nan}
    return row


def _summarize_scores(results: StudyResults, variant: VariantResult) -> Row:
    row: Row = {}
    for name, compute_scores in (
        ("accuracy", results.compute_accuracy_scores),
        ("macro_f1", results.compute_f1_scores),
    ):
        scores = compute_scores(variant)
        row |= summarize_seeds(**{name: scores.mean(1)})
        row[name], row[f"{name}_low"], row[f"{name}_high"] = compute_confidence_interval(
            scores, results.images.group_ids
        )
    metrics = [
        compute_classification_metrics(results.labels, seed.predictions, len(results.classes)) for seed in variant.seeds
    ]
    kept_epochs = [run.history[run.training.kept_epoch - 1] for run in variant.runs if not variant.is_ensemble]
    return row | {
        "val_accuracy": np.mean([epoch.val_accuracy for epoch in kept_epochs] or np.nan),
        "val_macro_f1": np.mean([epoch.val_macro_f1 for epoch in kept_epochs] or np.nan),
        **summarize_seeds(
            macro_precision=[seed.macro_precision for seed in metrics],
            macro_recall=[seed.macro_recall for seed in metrics],
            top3_accuracy=[seed.top3_accuracy for seed in variant.seeds],
            calibration_error=[seed.calibration_error for seed in variant.seeds],
            calibrated_error=[seed.calibrated_error for seed in variant.seeds],
            roc_auc=[seed.ranking.roc_auc if seed.ranking else np.nan for seed in variant.seeds],
            average_precision=[seed.ranking.average_precision if seed.ranking else np.nan for seed in variant.seeds],
        ),
    }


def _summarize_in_domain(variant: VariantResult) -> Row:
    if not (scores := variant.in_domain):
        return {}
    return {
        "in_domain_dataset": scores.dataset,
        "in_domain_accuracy": scores.accuracy.value,
        "in_domain_accuracy_low": scores.accuracy.low,
        "in_domain_accuracy_high": scores.accuracy.high,
        "in_domain_matched_accuracy": scores.matched_accuracy,
    }


def _summarize_tuning(results: StudyResults, variant: VariantResult) -> Row:
    """Return the tuned learning rate, as the lower median over folds. An ensemble has none."""
    rates = [search.best_settings["learning_rate"] for search in list_searches(results) if search.variant is variant]
    return {"tuned_learning_rate": median_low(rates)} if rates and not variant.is_ensemble else {}


def _summarize_training(variant: VariantResult) -> Row:
    """Return the training columns. Times are per seed, summed over its folds and ensemble members."""
    if not variant.runs:
        return {}
    runs, timed_runs = variant.runs, [run for seed in variant.timed_seeds for run in seed]
    seconds, image_count = sum_training_work(timed_runs)
    flags = {
        "augmentation": any(run.settings.augment for run in runs),
        "cutmix": any(run.settings.cutmix for run in runs),
        "auxiliary_loss": any(run.training.auxiliary_loss for run in runs),
    }
    return {
        "train_seconds": seconds / len(variant.timed_seeds) if timed_runs else np.nan,
        "train_images_per_s": image_count / seconds if timed_runs else np.nan,
        "pretrained": {"custom": "own", "pretrained": "yes", "random": "no"}[runs[0].settings.initialization],
        **{name: "yes" if enabled else "no" for name, enabled in flags.items()},
        "epochs": max(run.settings.recipe.epochs for run in runs),
        "micro_batch": min(run.training.micro_batch for run in runs),
        "trained_on": ", ".join(sorted({f"{run.hardware.device} {run.training.precision}" for run in runs})),
    }
