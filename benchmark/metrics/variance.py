"""Variance components of the mean of a score matrix of shape (seed, image).

Seeds and images are crossed random effects, and images with the same group ID form a correlated cluster.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from .classification import Floats, Labels

ALPHA = 0.05
NORMAL_CRITICAL_VALUE = float(special.ndtri(1 - ALPHA / 2))
# A few groups can agree by chance, so their variance is bounded below by this fraction of the unclustered variance.
MIN_DESIGN_EFFECT = 0.25


def compute_critical_value(degrees_of_freedom: Floats | float, alpha: float = ALPHA) -> Floats:
    """Return the two-sided critical value of Student's t distribution at level `alpha`."""
    return np.asarray(special.stdtrit(degrees_of_freedom, 1 - alpha / 2))


class SeedVariance(NamedTuple):
    """The variance that seeds add to a mean. Both variances are zero for one seed."""

    # The variance of the seeds' means, divided by the number of seeds.
    total: float
    # `total` without the seed-by-image residual, which the groups' variance includes. It can be negative.
    excess: float
    degrees_of_freedom: int


class ClusterDesign:
    """The groups of a test set, with the CR2 variance estimator and Bell and McCaffrey's degrees of freedom."""

    def __init__(self, group_ids: Labels) -> None:
        _, self._group_indices, sizes = np.unique(group_ids, return_inverse=True, return_counts=True)
        self.image_count, self.group_count = len(group_ids), len(sizes)
        weights = sizes / self.image_count
        # Kish's effective sample size if the images of each group were perfectly correlated.
        self.effective_group_count = 1 / float(weights @ weights)
        # With one group the residual total is zero, so any positive value avoids the division by zero.
        complements = np.maximum(1 - weights, 1 / self.image_count)
        self._scales = 1 / (self.image_count * np.sqrt(complements))
        leverages = weights**2 / complements
        squared_norm = weights @ weights + leverages.sum() ** 2 - leverages @ leverages
        self.degrees_of_freedom = max(1.0, 1 / float(squared_norm))

    def compute_covariance(self, rows: Floats) -> Floats:
        """Return the cluster-robust covariance matrix of the means of `rows`, of shape (row, image)."""
        totals = np.stack([np.bincount(self._group_indices, row - row.mean()) for row in rows]) * self._scales
        return np.asarray(totals @ totals.T)

    def compute_seed_variance(self, scores: Floats) -> SeedVariance:
        seed_count = len(scores)
        if seed_count < 2:
            return SeedVariance(0.0, 0.0, 1)
        total = float(scores.mean(1).var(ddof=1)) / seed_count
        residual = float(self.compute_covariance(scores - scores.mean(0)).trace()) / (seed_count * (seed_count - 1))
        return SeedVariance(total, total - residual, seed_count - 1)
