import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as sklearn_metrics

from leafbench.metrics import classification, statistics


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 5)), min_size=2, max_size=60))
def test_classification_metrics_match_scikit_learn(pairs):
    labels, predictions = np.array(pairs).T
    actual, present_classes = classification.compute_classification_metrics(labels, predictions, 6), np.unique(labels)
    precision, recall, f1, _ = sklearn_metrics.precision_recall_fscore_support(
        labels, predictions, labels=present_classes, average=None, zero_division=0
    )
    assert actual.accuracy == pytest.approx(sklearn_metrics.accuracy_score(labels, predictions))
    np.testing.assert_allclose(
        [actual.precision[present_classes], actual.recall[present_classes], actual.f1[present_classes]],
        [precision, recall, f1],
    )
    assert (actual.macro_precision, actual.macro_recall, actual.macro_f1) == pytest.approx(
        (precision.mean(), recall.mean(), f1.mean())
    )
    expected = sklearn_metrics.confusion_matrix(labels, predictions, labels=range(6))
    np.testing.assert_array_equal(classification.compute_confusion_matrix(labels, predictions, 6), expected)
    assert statistics.compute_macro_f1_scores(labels, predictions[None], 6).mean() == pytest.approx(f1.mean())


def test_top_k_accuracy_matches_scikit_learn():
    rng = np.random.default_rng(0)
    labels, probabilities = rng.integers(0, 6, 200), rng.dirichlet(np.ones(6), 200)
    assert classification.compute_top_k_accuracy(labels, probabilities, 3) == sklearn_metrics.top_k_accuracy_score(
        labels, probabilities, k=3
    )


def test_calibration_error_matches_manual_calculation():
    # One of two predictions is correct at 95% confidence, and both are correct at 65%.
    probabilities = np.array([[0.95, 0.05], [0.95, 0.05], [0.65, 0.35], [0.65, 0.35]])
    assert classification.compute_calibration_error(np.array([0, 1, 0, 0]), probabilities) == pytest.approx(
        (0.45 + 0.35) / 2
    )
