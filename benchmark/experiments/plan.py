"""The runs of a study, and what they have in common."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch

from ..config.recipe import Recipe
from ..config.run_options import RunOptions
from ..config.study import Contrast, StudySpec
from ..data.audit import Audit
from ..data.dataset import Dataset
from ..storage.schemas import SearchSettings, StudySettings, VariantRecord
from ..utils.filesystem import sanitize_filename
from ..utils.hashing import hash_json
from .run_spec import RunSpec
from .splits import PreparedSplits


@dataclass(frozen=True)
class Plan:
    options: RunOptions
    study: StudySpec
    # The study's first recipe, before variants, axes and tuning modify it.
    recipe: Recipe
    device: torch.device
    pretrained: bool
    variants: list[VariantRecord]
    contrasts: list[Contrast]
    runs: list[RunSpec]
    # Returns the splits at an image size, and caches them.
    load_splits: Callable[[int], PreparedSplits]

    @property
    def audit(self) -> Audit:
        return self.load_splits(self.recipe.image_size).audit

    @property
    def dataset(self) -> Dataset:
        """The first split, with all of its training images."""
        return next(iter(self.load_splits(self.recipe.image_size).datasets.values()))

    @property
    def test_group_ids(self) -> list[int]:
        """The group of each test image, over all folds. The mixes of a study share their test images."""
        datasets = {key.fold: dataset for key, dataset in self.load_splits(self.recipe.image_size).datasets.items()}
        return [group for dataset in datasets.values() for group in dataset.groups[dataset.split.test].tolist()]

    @property
    def limits_profiling_time(self) -> bool:
        """Whether slow models are timed over fewer passes. `paper` keeps the protocol of FAF-Net's paper."""
        return all(run.recipe.name != "paper" for run in self.runs)

    @property
    def settings(self) -> StudySettings:
        teacher_ids = {run.settings.teacher for run in self.runs if run.settings.teacher}
        datasets = self.load_splits(self.recipe.image_size).datasets.values()
        return StudySettings(
            study=self.study.name,
            data_fingerprint=hash_json(sorted({dataset.fingerprint for dataset in datasets})),
            teacher=", ".join(sorted(teacher_ids)) or None,
            recipe=self.recipe,
            pretrained=self.pretrained,
            folds=self.options.folds,
            search=SearchSettings(trial_count=self.options.tune, space=self.study.search)
            if self.options.tune
            else None,
        )

    @property
    def default_directory(self) -> Path:
        options = self.options
        overrides = {"epochs": options.epochs, "px": options.image_size, "batch": options.batch_size}
        overrides |= {"folds": options.folds, "trials": options.tune}
        flags = {"scratch": not options.pretrained, "leaks": options.keep_leaks, "taught": options.teacher}
        parts = [self.audit.dataset, self.study.name, Path(self.recipe.name).stem]
        parts += [f"{value}{unit}" for unit, value in overrides.items() if value]
        parts += [name for name, enabled in flags.items() if enabled]
        parts += [f"{key}_{value}" for key, value in options.set.items()]
        return Path("results", sanitize_filename("-".join(parts))[:200])
