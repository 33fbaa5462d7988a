"""Classification metrics. Macro averages run over the classes that occur among the true labels."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Labels = NDArray[np.int64]
Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Metrics:
    """Overall metrics, and per-class arrays indexed by label."""

    accuracy: float
    macro_precision: float
    macro_recall: float
    macro_f1: float
    precision: Floats
    recall: Floats
    f1: Floats
    support: Labels


def compute_confusion_matrix(labels: Labels, predictions: Labels, num_classes: int) -> Labels:
    """Return counts with one row per true class and one column per predicted class."""
    counts = np.bincount(labels * num_classes + predictions, minlength=num_classes**2)
    return counts.reshape(num_classes, num_classes)


def compute_classification_metrics(labels: Labels, predictions: Labels, num_classes: int) -> Metrics:
    """Return accuracy, precision, recall and F1. A ratio with a zero denominator is 0."""
    support = np.bincount(labels, minlength=num_classes)
    predicted_counts = np.bincount(predictions, minlength=num_classes)
    true_positives = np.bincount(labels[labels == predictions], minlength=num_classes)
    precision = true_positives / np.maximum(predicted_counts, 1)
    recall = true_positives / np.maximum(support, 1)
    f1 = 2 * true_positives / np.maximum(support + predicted_counts, 1)
    macro_precision, macro_recall, macro_f1 = (float(values[support > 0].mean()) for values in (precision, recall, f1))
    accuracy = float(true_positives.sum() / len(labels))
    return Metrics(accuracy, macro_precision, macro_recall, macro_f1, precision, recall, f1, support)


def compute_top_k_accuracy(labels: Labels, probabilities: Floats, k: int) -> float:
    """Return the fraction of images whose label is among the `k` most probable classes."""
    return float((np.argsort(-probabilities, kind="stable")[:, :k] == labels[:, None]).any(1).mean())


def compute_calibration_error(labels: Labels, probabilities: Floats, bin_count: int = 10) -> float:
    """Return the expected calibration error (ECE) over `bin_count` equal-width confidence bins."""
    confidence, is_correct = probabilities.max(1), probabilities.argmax(1) == labels
    bin_indices = np.minimum((confidence * bin_count).astype(int), bin_count - 1)
    return float(np.abs(np.bincount(bin_indices, confidence - is_correct)).sum() / len(labels))
