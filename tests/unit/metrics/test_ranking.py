import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score, precision_recall_curve, roc_auc_score

from leafbench.metrics.ranking import RECALL_GRID, compute_ranking_metrics


@given(st.integers(0, 1000), st.integers(2, 60), st.sampled_from([1, 4, 10**6]))
def test_ranking_metrics_match_scikit_learn(seed, image_count, level_count):
    generator = np.random.default_rng(seed)
    # Class 3 has no images, and few levels produce ties.
    labels = np.append([0, 1], generator.integers(0, 3, image_count - 2))
    scores = generator.integers(0, level_count, (image_count, 4)) / level_count
    problems = [(labels == label, scores[:, label]) for label in np.unique(labels)]
    metrics = compute_ranking_metrics(labels, scores)
    assert metrics.roc_auc == pytest.approx(np.mean([roc_auc_score(*item) for item in problems]))
    assert metrics.average_precision == pytest.approx(np.mean([average_precision_score(*item) for item in problems]))
    expected_curves = [
        [precisions[recalls >= max(recall - 1e-12, 1e-12)][-1] for recall in RECALL_GRID]
        for precisions, recalls, _ in (precision_recall_curve(*item) for item in problems)
    ]
    np.testing.assert_allclose(metrics.precisions, np.mean(expected_curves, axis=0))


def test_ranking_metrics_are_undefined_for_one_class():
    assert compute_ranking_metrics(np.zeros(3, int), np.ones((3, 2))) is None
