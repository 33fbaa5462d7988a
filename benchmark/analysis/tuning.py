"""Matches a study's tuning results with its variants."""

from typing import Any, NamedTuple

from ..storage.schemas import TuningResult
from .results import StudyResults, VariantResult


class VariantSearch(NamedTuple):
    """The search of one variant, fold and ensemble member."""

    variant: VariantResult
    result: TuningResult

    @property
    def title(self) -> str:
        member = f", {self.result.run_name}" * self.variant.is_ensemble
        return self.variant.title + member + f", fold {self.result.fold}" * (self.result.fold is not None)

    @property
    def best_settings(self) -> dict[str, Any]:
        return self.result.trials[self.result.best_index].settings


def list_searches(results: StudyResults) -> list[VariantSearch]:
    """Return the searches in the order of the variants."""
    return [
        VariantSearch(variant, result)
        for variant in results.variants
        for result in results.study.tuning
        if result.run_name in (variant.record.runs if variant.record else ())
    ]


def collect_tuned_settings(results: StudyResults) -> list[str]:
    """Return the names of the recipe settings that were searched."""
    trials = (trial for result in results.study.tuning for trial in result.trials)
    return list(dict.fromkeys(key for trial in trials for key in trial.settings))
