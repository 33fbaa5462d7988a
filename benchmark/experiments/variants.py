"""Resolves the variants of a study into models."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from ..config.study import StudySpec, Variant
from ..errors import LeafbenchError
from ..models.identity import bind_arguments
from ..models.registry import get_model
from ..models.spec import ModelSpec
from ..utils.filesystem import sanitize_filename


class ResolvedVariant(NamedTuple):
    variant: Variant
    model: ModelSpec

    @property
    def name(self) -> str:
        return self.variant.name or self.model.name

    @property
    def title(self) -> str:
        return self.variant.title or self.variant.name or self.model.title

    def list_members(self) -> dict[str, ModelSpec]:
        """Return the models to train by run name: an ensemble's members, or else the model itself."""
        prefix = f"{self.variant.name}-" if self.variant.name else ""
        return {prefix + name: get_model(name) for name in self.model.members} or {self.name: self.model}


def resolve_variants(study: StudySpec, model_names: Sequence[str], *, frozen: bool = False) -> list[ResolvedVariant]:
    """Return the variants that `model_names` select, by default all. A name that is no variant is a model."""
    by_key = {variant.key: variant for variant in study.variants}
    defaults = study.frozen_variants if frozen and study.frozen_variants else study.variants
    variants = [by_key.get(name) or Variant(model=name) for name in model_names] or defaults
    resolved = [ResolvedVariant(v, bind_arguments(get_model(v.model), v.model_arguments)) for v in variants]
    filenames = [sanitize_filename(item.name).casefold() for item in resolved]
    if colliding := [v.key for v, filename in zip(variants, filenames, strict=True) if filenames.count(filename) > 1]:
        raise LeafbenchError(f"The models {' and '.join(colliding)} would get the same directory name. Rename one.")
    return resolved


def list_distinct_models(variants: Sequence[ResolvedVariant]) -> list[ModelSpec]:
    """Return the models of `variants`, each under its run name."""
    members = {name: model for variant in variants for name, model in variant.list_members().items()}
    return [replace(model, name=name) for name, model in members.items()]
