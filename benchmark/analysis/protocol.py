"""Finds the differences in training protocol that confound a comparison of variants."""

import re
from collections import defaultdict
from dataclasses import asdict
from itertools import combinations
from typing import Any, NamedTuple

from ..config.recipe import Recipe
from ..storage.schemas import RunRecord
from .results import StudyResults, VariantResult
from .tuning import collect_tuned_settings

_INITIALIZATIONS = {"pretrained": "pretrained weights", "random": "random weights", "custom": "custom code"}
# The words in a contrast's name that refer to a factor. Any other factor is referred to by its own name.
_FACTOR_PATTERNS = {
    "initialization": "pretrain|initiali[sz]",
    "augmentation": "augment",
    "auxiliary loss": r"\baux",
    "distillation": "distil|teacher",
}
# The fields of `RunSettings` that do not identify the architecture.
_PROTOCOL_FIELDS = {"pretrained", "cutmix", "augment", "teacher", "recipe", "build_digest", "seed", "fold"}


class Confounder(NamedTuple):
    factor: str
    variants_by_value: dict[str, list[VariantResult]]


def find_confounders(results: StudyResults) -> list[Confounder]:
    """Return each factor that differs between finished variants, unless a contrast, an axis or tuning varies it."""
    # An ensemble has no protocol of its own. Its members are variants too.
    protocols = {
        variant: _describe_protocol(variant.runs[0])
        for variant in results.finished_variants
        if variant.runs and not variant.is_ensemble
    }
    groups: dict[str, dict[str, list[VariantResult]]] = defaultdict(lambda: defaultdict(list))
    for variant, protocol in protocols.items():
        for factor, value in protocol.items():
            groups[factor][value].append(variant)
    exempt_factors = set(collect_tuned_settings(results)) | _find_contrast_subjects(results, protocols)
    return [
        Confounder(factor, dict(variants_by_value))
        for factor, variants_by_value in groups.items()
        if factor not in exempt_factors and _differs_at_equal_axis_values(variants_by_value)
    ]


def list_recipes(results: StudyResults) -> list[Recipe]:
    """Return the distinct recipes of the finished runs, or the study's recipe if there are none."""
    recipes = dict.fromkeys(run.settings.recipe for variant in results.variants for run in variant.runs)
    return list(recipes) or [results.study.settings.recipe]


def find_recipe_differences(results: StudyResults, variant: VariantResult) -> dict[str, list[Any]]:
    """Return the values in `variant`'s runs of each setting that differs from the study's recipe."""
    recipes = [asdict(recipe) for recipe in dict.fromkeys(run.settings.recipe for run in variant.runs)]
    return {
        key: list(dict.fromkeys(recipe[key] for recipe in recipes))
        for key, value in asdict(results.study.settings.recipe).items()
        if any(recipe[key] != value for recipe in recipes)
    }


def _differs_at_equal_axis_values(variants_by_value: dict[str, list[VariantResult]]) -> bool:
    axis_values = [
        {frozenset(variant.record.factors.items() if variant.record else ()) for variant in variants}
        for variants in variants_by_value.values()
    ]
    return any(first & second for first, second in combinations(axis_values, 2))


def _describe_protocol(run: RunRecord) -> dict[str, str]:
    """Return the value of each factor as text."""
    settings, recipe = run.settings, run.settings.recipe
    flags = {
        "CutMix": settings.cutmix and recipe.cutmix_probability > 0 and not recipe.frozen_features,
        "augmentation": settings.augment and not recipe.frozen_features,
        "auxiliary loss": run.training.auxiliary_loss,
        "distillation": settings.teacher is not None,
    }
    return {
        "initialization": _INITIALIZATIONS[settings.initialization],
        **{factor: "on" if is_enabled else "off" for factor, is_enabled in flags.items()},
        **{key: str(value) for key, value in asdict(recipe).items() if key != "name"},
    }


def _find_contrast_subjects(results: StudyResults, protocols: dict[VariantResult, dict[str, str]]) -> set[str]:
    """Return the factors that differ in a contrast that names them, or that has no other difference."""
    subjects: set[str] = set()
    for name, treatment, baseline in results.finished_contrasts:
        if treatment not in protocols or baseline not in protocols:
            continue
        factors = [factor for factor, value in protocols[treatment].items() if value != protocols[baseline][factor]]
        is_only_difference = len(factors) == 1 and _get_architecture(treatment) == _get_architecture(baseline)
        subjects.update(
            factor
            for factor in factors
            if is_only_difference
            or re.search(_FACTOR_PATTERNS.get(factor, factor.replace("_", ".")), name, re.IGNORECASE)
        )
    return subjects


def _get_architecture(variant: VariantResult) -> dict[str, Any]:
    return variant.runs[0].settings.model_dump(exclude=_PROTOCOL_FIELDS)
