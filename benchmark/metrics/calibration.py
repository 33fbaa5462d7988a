"""Temperature scaling, fitted on validation images."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax

from .classification import Floats, Labels


def fit_temperature(logits: NDArray[Any], labels: Labels) -> float:
    """Return the temperature that minimizes the label-smoothed cross-entropy of `logits`."""
    # Smooth the targets as in Platt scaling. Otherwise 100% accuracy drives the temperature to its lower bound.
    label_smoothing = 1 / (len(labels) + 2)

    def compute_loss(log_temperature: float) -> float:
        log_probabilities = log_softmax(logits.astype(np.float64) / np.exp(log_temperature), axis=1)
        log_likelihood = log_probabilities[np.arange(len(labels)), labels].mean()
        return float(-(1 - label_smoothing) * log_likelihood - label_smoothing * log_probabilities.mean())

    return float(np.exp(minimize_scalar(compute_loss, bounds=(-4, 4), method="bounded").x))


def compute_probabilities(logits: NDArray[Any], temperature: float) -> Floats:
    """Return the row-wise softmax of `logits / temperature` in float64."""
    return np.asarray(softmax(logits.astype(np.float64) / temperature, axis=1))
