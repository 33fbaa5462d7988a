"""Paired differences between score matrices, with simultaneous confidence intervals."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations
from statistics import median_low

import numpy as np
from scipy import special, stats
from scipy.spatial.distance import cdist

from .classification import Floats, Labels
from .statistics import Interval
from .variance import ALPHA, MIN_DESIGN_EFFECT, NORMAL_CRITICAL_VALUE, ClusterDesign, compute_critical_value

POWER = 0.8
_SAMPLE_COUNT = 4096
# The number of pairs that are sampled at a time, which bounds the memory.
_CHUNK_SIZE = 256
# A table for inverting `compute_critical_value`, which is nearly linear in the reciprocal degrees of freedom.
_RECIPROCAL_DEGREES = np.linspace(1e-9, 1, 1001)
_CRITICAL_VALUES = compute_critical_value(1 / _RECIPROCAL_DEGREES)

# The indices of two score matrices. The difference is the first minus the second.
Pair = tuple[int, int]


@dataclass(frozen=True)
class Difference:
    """One of a family of differences whose intervals all hold with probability `1 - ALPHA`."""

    interval: Interval
    p_value: float
    # Below `ALPHA` exactly when `interval` excludes zero.
    adjusted_p_value: float
    # The true difference whose interval would exclude zero with probability `POWER`.
    detectable_effect: float

    @property
    def is_significant(self) -> bool:
        return self.interval.low > 0 or self.interval.high < 0


class PairedScores:
    """The score matrices of several models on the same images. Their numbers of seeds may differ."""

    def __init__(self, score_matrices: Sequence[Floats], group_ids: Labels) -> None:
        self._design = design = ClusterDesign(group_ids)
        image_means = np.stack([scores.mean(0) for scores in score_matrices])
        self._means = image_means.mean(1)
        self._group_covariance = design.compute_covariance(image_means)
        residuals = (image_means - self._means[:, None]) / design.image_count
        self._unclustered_covariance = residuals @ residuals.T
        self._disagreement_counts = cdist(image_means, image_means, "cityblock")
        seed_variances = np.array([design.compute_seed_variance(scores) for scores in score_matrices])
        totals, excesses, self._seed_degrees = seed_variances.T
        increments = _compute_seed_variance_increments(excesses, np.array([len(scores) for scores in score_matrices]))
        self._seed_totals, self._seed_excesses = totals + increments, excesses + increments
        # Agresti and Min's adjustment: half a pseudo-disagreement in each direction.
        self._pseudo_variance = 1 / design.image_count**2

    def compare_pairs(self, pairs: Sequence[Pair]) -> list[Difference]:
        """Return the difference of each of `pairs`, with intervals that are simultaneous over `pairs`."""
        return self._build_differences(pairs, self._compute_comparison_alpha(pairs)) if pairs else []

    def compare_with_best(self, best_index: int) -> dict[int, Difference]:
        """Return each other model's difference from the model at `best_index`, which may be selected by its score.

        The intervals are simultaneous over every pair that includes a model that could have been selected. That is
        Dunnett's family if one model leads clearly, and Tukey's if none does.
        """
        indices = range(len(self._means))
        pairs = [(index, best_index) for index in indices if index != best_index]
        if not pairs:
            return {}
        all_pairs = list(combinations(indices, 2))
        differences = self._build_differences(pairs, self._compute_comparison_alpha(all_pairs))
        excluded = {index for (index, _), item in zip(pairs, differences, strict=True) if item.interval.high < 0}
        if len(excluded) > 1:
            family = [pair for pair in all_pairs if not excluded.issuperset(pair)]
            differences = self._build_differences(pairs, self._compute_comparison_alpha(family))
        return {index: difference for (index, _), difference in zip(pairs, differences, strict=True)}

    def _compute_comparison_alpha(self, pairs: Sequence[Pair]) -> float:
        """Return the level of each comparison that gives `pairs` a familywise error rate of `ALPHA`.

        It follows from the distribution of the largest absolute z statistic, under the models' estimated correlation.
        """
        if len(pairs) == 1:
            return ALPHA
        independent_variances = np.maximum(self._seed_excesses, 0) + self._pseudo_variance / 2
        covariance = self._group_covariance + np.diag(independent_variances)
        eigenvalues, eigenvectors = np.linalg.eigh(covariance)
        # Unlike the eigenvectors, the symmetric square root is unique, so the result is the same on every platform.
        square_root = (eigenvectors * np.sqrt(np.maximum(eigenvalues, 0))) @ eigenvectors.T
        samples, maxima = square_root @ _sample_standard_normal(len(covariance)), np.zeros(_SAMPLE_COUNT)
        for start in range(0, len(pairs), _CHUNK_SIZE):
            first, second = np.transpose(pairs[start : start + _CHUNK_SIZE])
            deviations = np.sqrt(_compute_difference_variances(covariance, first, second))
            maxima = np.maximum(maxima, (np.abs(samples[first] - samples[second]) / deviations[:, None]).max(0))
        rank = round((1 - ALPHA) * _SAMPLE_COUNT)
        return float(np.clip(2 * special.ndtr(-np.partition(maxima, rank)[rank]), ALPHA / len(pairs), ALPHA))

    def _build_differences(self, pairs: Sequence[Pair], alpha: float) -> list[Difference]:
        """Return the differences of `pairs`, each with its interval at level `alpha`."""
        first, second = np.transpose(pairs)
        values = self._means[first] - self._means[second]
        standard_errors, degrees = self._estimate_standard_errors(first, second)
        half_widths = compute_critical_value(degrees, alpha) * standard_errors
        p_values = 2 * special.stdtr(degrees, -np.abs(values) / standard_errors)
        # Šidák's adjustment, for the number of independent comparisons that has the same `alpha`.
        adjusted_p_values = -np.expm1(special.log1p(-p_values) * np.log1p(-ALPHA) / np.log1p(-alpha))
        effects = np.minimum(1, half_widths + special.stdtrit(degrees, POWER) * standard_errors)
        lows, highs = np.maximum(-1, values - half_widths), np.minimum(1, values + half_widths)
        rows = np.column_stack([values, lows, highs, p_values, np.maximum(p_values, adjusted_p_values), effects])
        return [Difference(Interval(*row[:3]), *row[3:]) for row in rows.tolist()]

    def _estimate_standard_errors(self, first: Labels, second: Labels) -> tuple[Floats, Floats]:
        """Return the standard error of each difference, and its degrees of freedom."""
        design, normal_factor = self._design, NORMAL_CRITICAL_VALUE**2
        group_factor = compute_critical_value(design.degrees_of_freedom) ** 2
        unclustered_variances = _compute_difference_variances(self._unclustered_covariance, first, second)
        group_variances = np.maximum(
            _compute_difference_variances(self._group_covariance, first, second),
            MIN_DESIGN_EFFECT * unclustered_variances * normal_factor / group_factor,
        )

        seed_variances = np.maximum(0, self._seed_excesses[first] + self._seed_excesses[second])
        totals, degrees = self._seed_totals[[first, second]], self._seed_degrees[[first, second]]
        satterthwaite_degrees = totals.sum(0) ** 2 / np.maximum((totals**2 / degrees).sum(0), np.finfo(float).tiny)
        seed_factors = compute_critical_value(np.maximum(1, satterthwaite_degrees)) ** 2

        # If the models almost never disagree, or almost always in one direction, the sample variance is near zero
        # although an unobserved group could differ entirely. Add one such group in each direction.
        minority_counts = np.minimum(
            self._disagreement_counts[first, second],
            design.image_count * np.maximum(0, 1 - np.abs(self._means[first] - self._means[second])),
        ) * (design.group_count > 1)
        pseudo_variances = self._pseudo_variance + 2 * np.exp(-minority_counts) / design.effective_group_count**2

        # Banerjee's method: each component has its own critical value. Satterthwaite's undercovers with two seeds.
        variances = group_variances + seed_variances + pseudo_variances
        squared_widths = (
            group_factor * group_variances + seed_factors * seed_variances + normal_factor * pseudo_variances
        )
        reciprocal_degrees = np.interp(np.sqrt(squared_widths / variances), _CRITICAL_VALUES, _RECIPROCAL_DEGREES)
        return np.sqrt(variances), 1 / reciprocal_degrees


def _compute_seed_variance_increments(excesses: Floats, seed_counts: Labels) -> Floats:
    """Return the amounts that raise the seed variance of each two-seed model to the lower median over all models.

    Among several models with two seeds, some have nearly equal seeds by chance, and their intervals would undercover.
    """
    if 2 not in seed_counts:
        return np.zeros(len(excesses))
    median = median_low((excesses * seed_counts)[seed_counts > 1])
    return np.where(seed_counts == 2, np.maximum(0, median / 2 - excesses), 0)


def _compute_difference_variances(covariance: Floats, first: Labels, second: Labels) -> Floats:
    return np.maximum(0, covariance[first, first] + covariance[second, second] - 2 * covariance[first, second])


@lru_cache(maxsize=4)
def _sample_standard_normal(dimension_count: int) -> Floats:
    """Return a fixed quasi-random sample of shape (`dimension_count`, `_SAMPLE_COUNT`)."""
    sampler = stats.qmc.MultivariateNormalQMC(np.zeros(dimension_count), rng=0)
    return np.ascontiguousarray(sampler.random(_SAMPLE_COUNT).T)


def compute_paired_difference(first_scores: Floats, second_scores: Floats, group_ids: Labels) -> Difference:
    """Return the mean of `first_scores` minus that of `second_scores`, as a single planned comparison."""
    return PairedScores([first_scores, second_scores], group_ids).compare_pairs([(0, 1)])[0]


def apply_holm_correction(p_values: Sequence[float]) -> Floats:
    """Return the Holm-adjusted `p_values` in their original order."""
    order = np.argsort(p_values)
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(np.asarray(p_values)[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1)
