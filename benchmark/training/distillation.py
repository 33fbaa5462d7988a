"""Loads a finished run as the teacher for knowledge distillation."""

from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

import torch

from ..data.dataset import Dataset, ImageReader
from ..errors import LeafbenchError
from ..runtime.batch_loader import BatchLoader
from ..runtime.device import select_autocast_dtype
from ..runtime.feature_cache import FeatureCache
from ..runtime.inference import InferenceSession, move_to_device
from ..runtime.model_loading import load_model
from ..storage.run_directory import RunDirectory
from ..storage.run_store import RunStore
from ..storage.schemas import RunRecord


@dataclass(frozen=True)
class Teacher:
    run: RunDirectory
    record: RunRecord

    @property
    def image_size(self) -> int:
        return self.record.settings.recipe.image_size

    def compute_logits(self, dataset: Dataset, reader: ImageReader, device: torch.device) -> torch.Tensor:
        """Return calibrated logits for the unaugmented training images, which `reader` gives at the teacher's size."""
        model = move_to_device(load_model(self.run)[0], device)
        backbone = model.get_pretrained_backbone() if self.record.settings.recipe.frozen_features else None
        loader = BatchLoader(replace(dataset, images=reader), dataset.split.train, device)
        with (
            nullcontext() if backbone is None else FeatureCache(backbone, len(loader), model.feature_cache_key).enable()
        ):
            logits = InferenceSession(model, device).predict(loader, select_autocast_dtype(device))
        return logits / self.record.temperature


def load_teacher(path: Path, dataset: Dataset, fold: int | None) -> Teacher:
    """Return the run at `path`. It must have the same split, or it may have been trained on these test images."""
    run = RunStore.find_run(path) if fold is None else RunStore.select_fold(path, fold)
    if not run.is_finished:
        raise LeafbenchError(f"--teacher {path} is not a directory like OUT/runs/MODEL/seed-0 with the same --folds.")
    record = run.read_record()
    if record.data_fingerprint != dataset.fingerprint:
        raise LeafbenchError(
            f"--teacher {path} was trained on other images or another split, so it may have seen these test images. "
            "Train it with the same --dataset, --folds, --healthy and --keep-leaks."
        )
    return Teacher(run, record)
