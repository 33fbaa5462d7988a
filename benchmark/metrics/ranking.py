"""One-versus-rest metrics of how well probabilities rank the images, as macro averages."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .classification import Floats, Labels

_RECALL_STEP_COUNT = 100
RECALL_GRID = np.arange(_RECALL_STEP_COUNT + 1) / _RECALL_STEP_COUNT


class RankingMetrics(NamedTuple):
    roc_auc: float
    average_precision: float
    # The precision at the highest threshold that reaches each recall of `RECALL_GRID`.
    precisions: Floats


def compute_ranking_metrics(labels: Labels, probabilities: Floats) -> RankingMetrics | None:
    """Return the means over the classes in `labels`, or None if there is only one, which has no negatives."""
    if len(classes := np.unique(labels)) < 2:
        return None
    per_class = [_compute_binary_metrics(labels == label, probabilities[:, label]) for label in classes]
    roc_auc, average_precision, precisions = (np.mean(values, axis=0) for values in zip(*per_class, strict=True))
    return RankingMetrics(float(roc_auc), float(average_precision), precisions)


def _compute_binary_metrics(is_positive: NDArray[np.bool_], scores: Floats) -> RankingMetrics:
    positives, negatives = np.sort(scores[is_positive]), np.sort(scores[~is_positive])
    # Each positive's score is a threshold, from the highest to the lowest.
    thresholds = positives[::-1]
    lower_counts, lower_or_tied_counts = negatives.searchsorted(thresholds), negatives.searchsorted(thresholds, "right")
    true_positives = len(positives) - positives.searchsorted(thresholds)
    precisions = true_positives / (true_positives + len(negatives) - lower_counts)
    required_counts = np.ceil(np.arange(_RECALL_STEP_COUNT + 1) * len(positives) / _RECALL_STEP_COUNT).astype(int)
    return RankingMetrics(
        roc_auc=float((lower_counts + lower_or_tied_counts).mean() / (2 * len(negatives))),
        average_precision=float(precisions.mean()),
        precisions=precisions[np.maximum(required_counts, 1) - 1],
    )
