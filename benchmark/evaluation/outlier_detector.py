"""Scores how far an image's features are from those of the training images.

The score is a weighted sum of two standardized distances to the nearest class. The Mahalanobis distance of the
intermediate features finds unfamiliar colors and textures, which training teaches the last layers to ignore. The
angular distance of the head's features finds images that match no class, such as leaves of a similar crop.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Self

import torch
from safetensors import safe_open
from torch import Tensor, nn
from torch.nn import functional as F

from ..runtime.feature_extractor import Features

# The number of principal directions that have a variance of their own. The others share one.
MAX_RANK = 16
# Of the Mahalanobis and the angular distance. Chosen with tests/perf/evaluate_out_of_distribution.py.
DISTANCE_WEIGHTS = (0.75, 1.0)
# Each stored vector summarizes at least this many images, so that no image's features are stored.
MIN_IMAGES_PER_VECTOR = 5
_LAYER_KEY = "intermediate_layer"
_EPSILON = 1e-12


class OutlierDetector(nn.Module):
    """Maps the features of N images to N scores. Squared distances are expanded into matrix products."""

    mahalanobis_center: Tensor
    # The principal directions, each scaled by the root of the fraction of its squared distance that is discounted.
    mahalanobis_directions: Tensor
    mahalanobis_weight: Tensor
    mahalanobis_bias: Tensor
    angular_center: Tensor
    angular_weight: Tensor
    angular_bias: Tensor
    score_weight: Tensor
    score_bias: Tensor

    def __init__(self, tensors: Mapping[str, Tensor], intermediate_layer: str | None) -> None:
        """`tensors` is the `state_dict`, and `intermediate_layer` is the source of the intermediate features."""
        super().__init__()
        self.intermediate_layer = intermediate_layer
        for name, tensor in tensors.items():
            self.register_buffer(name, tensor.float().contiguous())

    @classmethod
    def fit(cls, features: Features, labels: Tensor, intermediate_layer: str | None) -> Self:
        """Return the detector of training `features`. Call `standardize` before computing scores."""
        tensors = _fit_mahalanobis_distance(features.intermediate.double(), labels)
        tensors |= _fit_angular_distance(features.head.double(), labels)
        return cls(tensors | {"score_weight": torch.zeros(1, 2), "score_bias": torch.zeros(1)}, intermediate_layer)

    @classmethod
    def load(cls, path: Path) -> Self:
        """Read a safetensors file of the `state_dict` and `file_metadata`."""
        with safe_open(path, "pt") as file:
            return cls({name: file.get_tensor(name) for name in list(file.keys())}, file.metadata()[_LAYER_KEY] or None)

    @property
    def file_metadata(self) -> dict[str, str]:
        return {_LAYER_KEY: self.intermediate_layer or ""}

    def standardize(self, validation_distances: Tensor) -> None:
        """Put both distances on one scale. Those of the training images are too small, because of overfitting."""
        mean = validation_distances.mean(0)
        std = validation_distances.std(0).maximum(1e-2 * mean + _EPSILON)
        self.score_weight = torch.tensor([DISTANCE_WEIGHTS]) / std
        self.score_bias = -self.score_weight @ mean

    def compute_distances(self, features: Features) -> Tensor:
        """Return the Mahalanobis and the angular distance to the nearest class, as N x 2."""
        centered = features.intermediate - self.mahalanobis_center
        projected = F.linear(centered, self.mahalanobis_directions)
        mahalanobis = F.linear(centered, self.mahalanobis_weight, self.mahalanobis_bias).amin(1, keepdim=True)
        mahalanobis = mahalanobis + _sum_squares(centered) - _sum_squares(projected)
        centered = features.head - self.angular_center
        unit_vectors = centered / (_sum_squares(centered) + _EPSILON).sqrt()
        angular = F.linear(unit_vectors, self.angular_weight, self.angular_bias).amin(1, keepdim=True)
        return torch.cat([mahalanobis, angular], dim=1).relu().sqrt()

    def combine_distances(self, distances: Tensor) -> Tensor:
        return F.linear(distances, self.score_weight, self.score_bias).squeeze(1)

    def forward(self, features: Features) -> Tensor:
        return self.combine_distances(self.compute_distances(features))


def _sum_squares(rows: Tensor) -> Tensor:
    return (rows * rows).sum(1, keepdim=True)


def _compute_centroids(points: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """Return the class means, and each point's index among them. Small classes share the mean of all points."""
    is_small = labels.bincount()[labels] < MIN_IMAGES_PER_VECTOR
    classes, indices = labels.masked_fill(is_small, -1).unique(return_inverse=True)
    return torch.stack([(points if label < 0 else points[labels == label]).mean(0) for label in classes]), indices


def _fit_mahalanobis_distance(features: Tensor, labels: Tensor) -> dict[str, Tensor]:
    """Model the covariance within classes by probabilistic PCA. The distance is in units of the shared variance."""
    points = features - (center := features.mean(0))
    centroids, indices = _compute_centroids(points, labels)
    residuals, (point_count, feature_count) = points - centroids[indices], points.shape
    rank = max(1, min(MAX_RANK, feature_count // 2, point_count // MIN_IMAGES_PER_VECTOR))
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        _, singular_values, vectors = torch.svd_lowrank(residuals, min(2 * rank, *residuals.shape), niter=4)
    variances, total_variance = singular_values[:rank] ** 2, residuals.square().sum()
    shared_variance = (total_variance - variances.sum()) / max(1, feature_count - rank)
    # The floor keeps the distance from being a difference of rounding errors if the features have a low rank.
    shared_variance = shared_variance.maximum(1e-2 * total_variance / feature_count + _EPSILON)
    directions = (vectors[:, :rank] * (1 - shared_variance / (variances + _EPSILON)).relu().sqrt()).T
    weighted_centroids = centroids - centroids @ directions.T @ directions
    return {
        "mahalanobis_center": center,
        "mahalanobis_directions": directions,
        "mahalanobis_weight": -2 * weighted_centroids,
        "mahalanobis_bias": (weighted_centroids * centroids).sum(1),
    }


def _fit_angular_distance(features: Tensor, labels: Tensor) -> dict[str, Tensor]:
    """Divide each squared distance by its class's standard deviation, so that a compact class accepts less."""
    unit_vectors = F.normalize(features - (center := features.mean(0)))
    centroids, indices = _compute_centroids(unit_vectors, labels)
    squared_distances = (unit_vectors - centroids[indices]).square().sum(1)
    # The pooled variance counts as MIN_IMAGES_PER_VECTOR more images of each class.
    sums = indices.bincount(squared_distances) + MIN_IMAGES_PER_VECTOR * squared_distances.mean()
    scales = (sums / (indices.bincount() - 1 + MIN_IMAGES_PER_VECTOR) + _EPSILON).rsqrt()
    return {
        "angular_center": center,
        "angular_weight": -2 * centroids * scales[:, None],
        "angular_bias": (1 + centroids.square().sum(1)) * scales,
    }
