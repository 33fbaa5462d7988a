"""A study's results, aligned by test image, and the statistics derived from them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..data.audit import Audit
from ..metrics import statistics
from ..metrics.classification import Floats, Labels
from ..metrics.comparisons import Difference, PairedScores
from ..metrics.ranking import RankingMetrics
from ..metrics.statistics import Interval
from ..storage.evaluation import EvaluationRecord, InDomainScores
from ..storage.predictions import Diagnostics
from ..storage.run_store import RunStore
from ..storage.schemas import Costs, RunRecord, StudyRecord, VariantRecord
from .convergence import is_still_improving
from .training_time import exclude_timing_outliers, select_comparable_seeds


class EvaluationImages(NamedTuple):
    """The test images of all folds."""

    paths: NDArray[np.str_]
    labels: Labels
    group_ids: Labels
    is_laboratory: NDArray[np.bool_]

    def select_images(self, mask: NDArray[np.bool_]) -> "EvaluationImages":
        """Return the images at which `mask` is true, with consecutive group IDs."""
        group_ids = np.unique(self.group_ids[mask], return_inverse=True)[1]
        return EvaluationImages(self.paths[mask], self.labels[mask], group_ids, self.is_laboratory[mask])


@dataclass(frozen=True)
class SeedResult:
    """One seed's predictions, reduced so that memory does not grow with the number of classes."""

    # The records of the seed's folds and ensemble members.
    runs: list[RunRecord]
    predictions: Labels
    # The calibrated probability of each prediction.
    confidences: Floats
    top3_accuracy: float
    # The expected calibration error before and after temperature scaling.
    calibration_error: float
    calibrated_error: float
    ranking: RankingMetrics | None = None
    # The predictions for `StudyResults.laboratory_images`.
    laboratory_predictions: Labels = field(default_factory=lambda: np.zeros(0, np.int64))


@dataclass(frozen=True, eq=False)
class VariantResult:
    name: str
    title: str
    reconstructed: bool
    field_fraction: float | None
    is_ensemble: bool
    failure: str | None
    costs: Costs | None
    seeds: list[SeedResult]
    diagnostics: Diagnostics | None
    # Has the values of the axes and the names of the runs.
    record: VariantRecord | None = None
    # Set in an evaluation, for a study or a run.
    in_domain: InDomainScores | None = None

    @property
    def label(self) -> str:
        """The title, with a dagger if the model is reconstructed."""
        return self.title + "†" * self.reconstructed

    @property
    def runs(self) -> list[RunRecord]:
        return [run for seed in self.seeds for run in seed.runs]

    @cached_property
    def predictions(self) -> Labels:
        """The predicted classes, indexed by seed and image."""
        return np.stack([seed.predictions for seed in self.seeds])

    @cached_property
    def is_still_improving(self) -> bool:
        return not self.is_ensemble and is_still_improving(self.runs)

    @cached_property
    def comparable_seeds(self) -> list[list[RunRecord]]:
        return select_comparable_seeds([seed.runs for seed in self.seeds])

    @cached_property
    def timed_seeds(self) -> list[list[RunRecord]]:
        return exclude_timing_outliers(self.comparable_seeds)


@dataclass(frozen=True)
class StudyResults:
    store: RunStore
    study: StudyRecord
    variants: list[VariantResult]
    images: EvaluationImages
    # Set for `leafbench evaluate`. A variant may then have no `runs`, and `study` has no real recipe or cost setup.
    evaluation: EvaluationRecord | None = None
    # Set for a domain mix. They are not among `images`, because a pooled score would favor the mix with most of them.
    laboratory_images: EvaluationImages | None = None

    @property
    def audit(self) -> Audit:
        return self.study.audit

    @property
    def classes(self) -> list[str]:
        return self.audit.classes

    @property
    def labels(self) -> Labels:
        return self.images.labels

    @property
    def finished_variants(self) -> list[VariantResult]:
        """The variants with at least one finished seed."""
        return [variant for variant in self.variants if variant.seeds]

    @property
    def has_both_health_groups(self) -> bool:
        return 0 < len(self.audit.healthy) < len(self.classes)

    @property
    def finished_contrasts(self) -> list[tuple[str, VariantResult, VariantResult]]:
        """The name, treatment and baseline of each contrast whose variants have both finished without a failure."""
        variants = {variant.name: variant for variant in self.ranked_variants}
        return [
            (contrast.name, variants[contrast.treatment], variants[contrast.baseline])
            for contrast in self.study.contrasts
            if contrast.treatment in variants and contrast.baseline in variants
        ]

    @cached_property
    def ranked_variants(self) -> list[VariantResult]:
        """The variants without a failure, most accurate first. The others' finished seeds are a biased sample."""
        variants = [variant for variant in self.finished_variants if not variant.failure]
        return sorted(variants, key=lambda variant: -self.compute_accuracy_scores(variant).mean())

    @property
    def best_variant(self) -> VariantResult:
        """The first of `ranked_variants` or, if every variant has a failure, of `finished_variants`."""
        return (self.ranked_variants or self.finished_variants)[0]

    @cached_property
    def differences_from_best(self) -> dict[VariantResult, Difference]:
        """The accuracy of each other ranked variant minus that of `best_variant`, with simultaneous intervals."""
        if not (variants := self.ranked_variants):
            return {}
        scores = PairedScores([self.compute_accuracy_scores(variant) for variant in variants], self.images.group_ids)
        return {variants[index]: difference for index, difference in scores.compare_with_best(0).items()}

    def compute_accuracy_scores(self, variant: VariantResult) -> Floats:
        return statistics.compute_accuracy_scores(self.labels, variant.predictions)

    def compute_f1_scores(self, variant: VariantResult) -> Floats:
        return statistics.compute_macro_f1_scores(self.labels, variant.predictions, len(self.classes))

    def estimate_accuracy(self, variant: VariantResult) -> Interval:
        return statistics.compute_confidence_interval(self.compute_accuracy_scores(variant), self.images.group_ids)

    def compare_variants(
        self, pairs: Sequence[tuple[VariantResult, VariantResult]], compute_scores: Callable[[VariantResult], Floats]
    ) -> list[Difference]:
        """Return the first minus the second of each pair of ranked variants, with simultaneous intervals."""
        if not pairs:
            return []
        indices = {variant: index for index, variant in enumerate(self.ranked_variants)}
        scores = PairedScores([compute_scores(variant) for variant in indices], self.images.group_ids)
        return scores.compare_pairs([(indices[first], indices[second]) for first, second in pairs])
