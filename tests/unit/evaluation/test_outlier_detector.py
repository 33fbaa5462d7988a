from types import SimpleNamespace

import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist
from sklearn.decomposition import PCA

from leafbench.evaluation.out_of_distribution import select_fit_images
from leafbench.evaluation.outlier_detector import OutlierDetector
from leafbench.runtime.feature_extractor import Features

LABELS = np.arange(300) % 3


def to_features(points):
    return Features(*[torch.tensor(points, dtype=torch.float32)] * 2)


def fit_points(points, labels=LABELS):
    return OutlierDetector.fit(to_features(points), torch.from_numpy(labels), None)


def test_distances_match_direct_computation():
    generator = np.random.default_rng(0)
    points = generator.normal(size=(300, 8)) @ generator.normal(size=(8, 8)) + 5 * np.eye(8)[LABELS] + 20
    queries = generator.normal(20, 4, (20, 8))
    mahalanobis, angular = fit_points(points).compute_distances(to_features(queries)).numpy().T

    means = np.stack([points[label == LABELS].mean(0) for label in range(3)])
    pca = PCA(4).fit(points - means[LABELS])
    expected = cdist(queries, means, "mahalanobis", VI=pca.get_precision() * pca.noise_variance_).min(1)
    np.testing.assert_allclose(mahalanobis, expected, rtol=1e-3)

    units, query_units = (x - points.mean(0) for x in (points, queries))
    units, query_units = (x / np.linalg.norm(x, axis=1, keepdims=True) for x in (units, query_units))
    classes = [units[label == LABELS] for label in range(3)]
    distances = [np.linalg.norm(query_units - x.mean(0), axis=1) / x.var(0, ddof=1).sum() ** 0.25 for x in classes]
    np.testing.assert_allclose(angular, np.min(distances, axis=0), rtol=0.02)


@pytest.mark.parametrize("points", [np.ones((300, 6)), np.eye(6)[LABELS], LABELS[:, None] + 0.0])
def test_scores_are_finite_for_degenerate_features(points):
    detector = fit_points(points)
    detector.standardize(detector.compute_distances(to_features(points)))
    own, other = detector(to_features(points)), detector(to_features(points - 9))
    assert other.isfinite().all() and other.min() > own.max()


def test_detector_stores_no_features_of_small_class():
    points, labels = np.random.default_rng(0).normal(size=(12, 200)), np.array([0] * 5 + [1] * 6 + [2])
    detector = fit_points(points, labels)
    stored = torch.cat([detector.mahalanobis_weight, detector.mahalanobis_directions, detector.angular_weight])
    cosines = 1 - cdist(stored, points[-1:] - points.mean(0), "cosine")
    assert len(detector.angular_weight) == 3 and np.nanmax(np.abs(cosines)) < 0.95


@pytest.mark.parametrize(
    ("sizes", "epochs", "expected"),
    [
        ([5000, 800, 24], 22, [500, 500, 24]),
        ([30] * 100, 22, [20] * 100),
        ([300, 200], 5, [300, 200]),
        ([300, 200], 2, [100, 100]),
        ([30, 10], 1, [20, 10]),
    ],
)
def test_select_fit_images_is_bounded_and_balanced(sizes, epochs, expected):
    labels = np.repeat(np.arange(len(sizes)), sizes)
    split = SimpleNamespace(train=np.arange(len(labels)))
    dataset = SimpleNamespace(labels=labels, classes=sizes, split=split, sort_by_digest=np.flip)
    assert np.bincount(labels[select_fit_images(dataset, epochs)]).tolist() == expected
