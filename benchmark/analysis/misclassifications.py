"""Selects the misclassified test images to display, from a variant's first seed."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from .results import StudyResults, VariantResult

MAX_ERRORS = 12
MAX_CONFUSED_PAIRS = 4
IMAGES_PER_CLASS = 3


class ConfusedPair(NamedTuple):
    true_label: int
    predicted_label: int
    error_count: int
    error_indices: list[int]
    # Correctly classified images of the predicted class, for comparison.
    reference_indices: list[int]


def find_confident_errors(results: StudyResults, variant: VariantResult) -> list[int]:
    """Return the test-set indices of the errors with the highest confidence."""
    seed = variant.seeds[0]
    errors = np.flatnonzero(seed.predictions != results.labels)
    return list(errors[np.argsort(-seed.confidences[errors], kind="stable")][:MAX_ERRORS])


def find_confused_pairs(results: StudyResults, variant: VariantResult) -> list[ConfusedPair]:
    """Return the most frequent pairs of true and predicted class among the errors."""
    labels, predictions = results.labels, variant.seeds[0].predictions

    def find_indices(true_label: int, predicted_label: int) -> list[int]:
        return list(np.flatnonzero((labels == true_label) & (predictions == predicted_label))[:IMAGES_PER_CLASS])

    is_error = labels != predictions
    counts = Counter(zip(labels[is_error].tolist(), predictions[is_error].tolist(), strict=True))
    return [
        ConfusedPair(true, predicted, count, find_indices(true, predicted), find_indices(predicted, predicted))
        for (true, predicted), count in counts.most_common(MAX_CONFUSED_PAIRS)
    ]
