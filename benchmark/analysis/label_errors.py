"""Ranks likely label errors from out-of-fold predictions of a linear classifier on fixed features."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from ..data.dataset import Dataset
from ..data.splits import split_folds
from ..metrics.classification import Floats

FOLD_COUNT = 5
# Strong regularization keeps the classifier from fitting the wrong labels in its training folds.
L2_PENALTY = 100.0


def rank_label_errors(dataset: Dataset, features: NDArray[Any]) -> pd.DataFrame:
    """Return one row per image, likeliest error first. `features` has one row per image of `dataset`.

    The score is above 0.5 if the suggested label is more probable than the given one.
    """
    probabilities, rows = predict_out_of_fold(dataset, features), np.arange(len(features))
    label_probabilities = probabilities[rows, dataset.labels]
    probabilities[rows, dataset.labels] = -1
    suggestions = np.nan_to_num(probabilities).argmax(1)
    # An image whose class has no other group cannot be judged, and ranks last.
    scores = np.nan_to_num((1 + probabilities[rows, suggestions] - label_probabilities) / 2)
    classes = np.array(dataset.classes)
    table = pd.DataFrame(
        {
            "image": dataset.paths,
            "label": classes[dataset.labels],
            "suggested_label": classes[suggestions],
            "score": scores,
        }
    )
    return table.sort_values("score", ascending=False, kind="stable", ignore_index=True)


def predict_out_of_fold(dataset: Dataset, features: NDArray[Any]) -> Floats:
    """Return class probabilities from classifiers that saw no image of the same group. Unseen classes are NaN."""
    all_indices, features = np.arange(len(features)), StandardScaler().fit_transform(features)
    probabilities = np.full((len(features), len(dataset.classes)), np.nan)
    for test in split_folds(all_indices, dataset.labels, dataset.groups, dataset.digests, FOLD_COUNT):
        train = np.setdiff1d(all_indices, test)
        if len(test) and len(np.unique(dataset.labels[train])) > 1:
            # Without balancing, the images of a small class would all look mislabeled.
            classifier = LogisticRegression(alpha=L2_PENALTY, class_weight="balanced", max_iter=200)
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                classifier.fit(features[train], dataset.labels[train])
            probabilities[np.ix_(test, classifier.classes_)] = classifier.predict_proba(features[test])
    return probabilities
