"""The specification of one training run."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import torch

from ..config.recipe import Recipe
from ..config.recipe_loader import disable_augmentation
from ..data.dataset import Dataset
from ..errors import LeafbenchError
from ..models.classifier import Classifier
from ..models.spec import ModelSpec
from ..storage.run_directory import RunDirectory
from ..storage.run_store import RunStore
from ..storage.schemas import RunSettings, TrialRecord
from ..training.distillation import Teacher
from ..training.train_step import TrainStep
from ..training.trainer import TRAINING_REVISION, set_seed


class TrialSpec(NamedTuple):
    number: int
    # The pruner compares this trial with the earlier ones.
    previous_trials: list[TrialRecord]


@dataclass(frozen=True)
class RunSpec:
    """A model, a resolved recipe, a split and a seed."""

    name: str
    # The name of the cost record, which runs of one model and image size share.
    cost_name: str
    model: ModelSpec
    recipe: Recipe
    cutmix: bool
    dataset: Dataset
    dataset_name: str
    synthetic: bool
    pretrained: bool
    seed: int
    fold: int | None = None
    teacher: Teacher | None = None
    # Set only for pending runs.
    teacher_logits: torch.Tensor | None = None
    tensorboard: bool = False
    # The number of runs that the executor runs at a time on the device.
    job_count: int = 1
    # Set for a tuning trial, which has no test split.
    trial: TrialSpec | None = None

    @property
    def label(self) -> str:
        seed_or_trial = f"trial {self.trial.number}" if self.trial else f"seed {self.seed}"
        return f"{self.name}, {seed_or_trial}" + ("" if self.fold is None else f", fold {self.fold}")

    @property
    def computes_diagnostics(self) -> bool:
        return not self.seed and not self.fold

    @cached_property
    def settings(self) -> RunSettings:
        return RunSettings(
            model=self.model.name,
            model_arguments=dict(self.model.arguments),
            code_digest=self.model.code_digest,
            build_digest=self.model.build_digest,
            model_revision=self.model.revision,
            training_revision=TRAINING_REVISION,
            pretrained=self.pretrained,
            cutmix=self.cutmix and not self.recipe.frozen_features,
            augment=self.model.augment and not self.recipe.frozen_features,
            seed=self.seed,
            fold=self.fold,
            data_fingerprint=self.dataset.fingerprint,
            teacher=self.teacher.record.weights_id if self.teacher else None,
            recipe=self.recipe,
        )

    def normalize_stored_settings(self, stored: RunSettings, ignored_recipe_keys: Collection[str] = ()) -> RunSettings:
        """Return `stored` without the differences that do not make it another run, for comparison with `settings`."""
        recipe = replace(stored.recipe, **{key: getattr(self.recipe, key) for key in ignored_recipe_keys})
        # Format version 1 had no build digest, and another code digest.
        if stored.build_digest is None and stored.code_digest in (self.model.v1_code_digest, self.model.code_digest):
            stored = stored.model_copy(
                update={"code_digest": self.model.code_digest, "build_digest": self.model.build_digest}
            )
        return stored.model_copy(update={"recipe": recipe})

    def matches_settings(self, stored: RunSettings) -> bool:
        return self.normalize_stored_settings(stored) == self.settings

    def get_directory(self, store: RunStore) -> RunDirectory:
        if self.trial:
            return store.get_trial(self.name, self.trial.number, self.fold)
        return store.get_run(self.name, self.seed, self.fold)

    def build_model(self) -> Classifier:
        set_seed(self.seed)
        model = self.model.build(len(self.dataset.classes), self.recipe.image_size, pretrained=self.pretrained)
        if self.pretrained:
            # Reseed, so that the head's weights do not depend on how many random numbers the builder drew.
            set_seed(self.seed)
            model.reset_head()
        return model

    def build_train_step(self, model: Classifier, device: torch.device) -> TrainStep:
        if self.recipe.frozen_features and not self.pretrained:
            raise LeafbenchError(
                f"The recipe {self.recipe.name} trains a head on a pretrained backbone, but {self.model.name} has none "
                "in this run. Use --recipe quick, or a pretrained model on real images."
            )
        recipe = self.recipe if self.model.augment else disable_augmentation(self.recipe)
        return TrainStep(
            model, recipe, self.dataset, device, pretrained=self.pretrained, use_cutmix=self.settings.cutmix
        )
