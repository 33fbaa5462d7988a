"""Score matrices, and confidence intervals that account for both test set sampling and the training seed.

A model's result is a score matrix of shape (seed, image) whose mean is the metric.
"""

from typing import NamedTuple

import numpy as np

from .classification import Floats, Labels, compute_classification_metrics
from .variance import MIN_DESIGN_EFFECT, NORMAL_CRITICAL_VALUE, ClusterDesign, compute_critical_value


class Interval(NamedTuple):
    value: float
    low: float
    high: float


def compute_accuracy_scores(labels: Labels, predictions: Labels) -> Floats:
    """Return the score matrix for accuracy: 1 where `predictions`, of shape (seed, image), equals `labels`."""
    return np.asarray(predictions == labels, np.float64)


def compute_macro_f1_scores(labels: Labels, predictions: Labels, num_classes: int) -> Floats:
    """Return the score matrix for macro-F1: each seed's value plus each image's centered jackknife influence."""
    rows = []
    for seed_predictions in predictions:
        metrics = compute_classification_metrics(labels, seed_predictions, num_classes)
        is_present, is_correct = metrics.support > 0, seed_predictions == labels
        totals = metrics.support + np.bincount(seed_predictions, minlength=num_classes)
        # The decrease in each class's F1 when one true positive, or one false positive or negative, is left out.
        correct_effect = 2 * (1 - metrics.f1) / np.maximum(totals - 2, 1)
        error_effect = -metrics.f1 / np.maximum(totals - 1, 1)
        effects = np.where(is_correct, correct_effect[labels], error_effect[labels] + error_effect[seed_predictions])
        influence = effects * len(labels) / is_present.sum()
        rows.append(metrics.macro_f1 + influence - influence.mean())
    return np.stack(rows)


def compute_confidence_interval(scores: Floats, group_ids: Labels) -> Interval:
    """Return the mean of `scores` with its 95% Wilson interval at the effective sample size."""
    value = min(1.0, max(0.0, float(scores.mean())))
    weight = _compute_wilson_weight(scores, value, ClusterDesign(group_ids))
    center = (value + weight / 2) / (1 + weight)
    half_width = np.sqrt(weight * value * (1 - value) + weight**2 / 4) / (1 + weight)
    low, high = max(0, min(value, center - half_width)), min(1, max(value, center + half_width))
    return Interval(value, float(low), float(high))


def _compute_wilson_weight(scores: Floats, value: float, design: ClusterDesign) -> float:
    """Return the squared critical value divided by the effective sample size."""
    binomial_variance, image_means = value * (1 - value), scores.mean(0)
    if binomial_variance < 1e-12:
        return NORMAL_CRITICAL_VALUE**2 / design.effective_group_count
    # Each term is a squared half-width. The upper bound is that of perfectly correlated groups.
    image_variance = float(image_means.var())
    lower_bound = NORMAL_CRITICAL_VALUE**2 * MIN_DESIGN_EFFECT * image_variance / design.image_count
    upper_bound = NORMAL_CRITICAL_VALUE**2 * max(binomial_variance, image_variance) / design.effective_group_count
    group_variance = design.compute_covariance(image_means[None]).item()
    group_term = np.clip(
        compute_critical_value(design.degrees_of_freedom) ** 2 * group_variance, lower_bound, upper_bound
    )
    # The correlation within groups cannot be estimated from one group, or from almost no errors or correct predictions.
    minority_count = min(value, 1 - value) * design.image_count if design.group_count > 1 else 0
    group_term += np.exp(-minority_count) * (upper_bound - group_term)
    seeds = design.compute_seed_variance(scores)
    seed_term = compute_critical_value(seeds.degrees_of_freedom) ** 2 * max(0.0, seeds.excess)
    return float(group_term + seed_term) / binomial_variance
