"""Computes each model's predictions for the scored images."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...analysis.evaluation import compute_output_probabilities
from ...data.layouts.prediction_file import PredictionRow
from ...data.splits import Indices
from ...deployment.predictor import BATCH_SIZE, Predictor, load_predictor
from ...metrics.statistics import compute_accuracy_scores, compute_confidence_interval
from ...storage.evaluation import InDomainScores
from ...storage.schemas import RunRecord
from ...storage.serialization import Arrays
from ...utils.logging import track_progress
from .sources import FinishedRun, SourceModel
from .target import Target

logger = logging.getLogger(__name__)


class SeedScores(NamedTuple):
    name: str
    runs: list[RunRecord]
    # `predictions` (output indices) and `confidences`. A model also has `logits` and `temperatures`.
    arrays: Arrays


@dataclass
class Scorer:
    """Predicts the images `indices` of `target`."""

    target: Target
    indices: Indices
    device_name: str | None
    model_reference: str | None
    # An ensemble's members are also rows of their own.
    _logits_by_run: dict[Path, NDArray[Any]] = field(default_factory=dict)

    def score_model(self, model: SourceModel, rows: dict[int, PredictionRow] | None) -> Iterator[SeedScores]:
        """Yield the scores of each seed. `rows` has the predictions of a table, by image index."""
        if rows is not None:
            output_by_class = {name: output for output, name in enumerate(model.classes)}
            selected = [rows[index] for index in self.indices.tolist()]
            predictions = np.array([output_by_class[row.predicted] for row in selected], np.int64)
            confidences = np.array([row.confidence for row in selected], np.float64)
            yield SeedScores("seed-0", [], {"predictions": predictions, "confidences": confidences})
        if model.export:
            logger.info(f"Scoring {model.title}.")
            logits = self._compute_logits(model.export)
            yield SeedScores("seed-0", [], _build_arrays([logits], [model.export.metadata.temperature]))
        for name, members in model.seeds.items():
            logger.info(f"Scoring {model.title}, {name}.")
            records = [run.record for run in members]
            member_logits = list(map(self._compute_run_logits, members))
            yield SeedScores(name, records, _build_arrays(member_logits, [record.temperature for record in records]))

    def _compute_run_logits(self, run: FinishedRun) -> NDArray[Any]:
        if (path := run.directory.path) not in self._logits_by_run:
            # --model names one function, so it applies only to the runs of a function with that name.
            function_name = (self.model_reference or "").rpartition(":")[2]
            reference = self.model_reference if run.record.model.rpartition(":")[2] == function_name else None
            predictor = load_predictor(path, model_reference=reference, device_name=self.device_name)
            self._logits_by_run[path] = self._compute_logits(predictor)
        return self._logits_by_run[path]

    def _compute_logits(self, predictor: Predictor) -> NDArray[Any]:
        cache, indices = self.target.decode_images(self.indices, predictor.metadata.image_size)
        batches = []
        with track_progress("Predicting", len(indices)) as advance_progress:
            for start in range(0, len(indices), BATCH_SIZE):
                batches.append(predictor.compute_logits(cache.read(indices[start : start + BATCH_SIZE])))
                advance_progress(len(batches[-1]))
        return np.concatenate(batches)


def compute_in_domain_scores(
    model: SourceModel, output_classes: list[str], classes: list[str]
) -> InDomainScores | None:
    """Return the accuracy on the model's own test images, and on those of the scored `classes`."""
    if not model.in_domain:
        return None
    dataset_name, images, predictions = model.in_domain
    group_ids = np.unique(images.group_ids, return_inverse=True)[1]
    # As in the evaluation, confusing two outputs that stand for one class is no error.
    output_ids = np.unique(output_classes, return_inverse=True)[1]
    is_matched = np.isin(output_classes, classes)[images.labels]
    matched_scores = compute_accuracy_scores(output_ids[images.labels], output_ids[predictions])[:, is_matched]
    return InDomainScores(
        dataset=dataset_name,
        image_count=len(images.labels),
        accuracy=compute_confidence_interval(compute_accuracy_scores(images.labels, predictions), group_ids),
        matched_accuracy=float(matched_scores.mean()) if is_matched.any() else None,
    )


def _build_arrays(member_logits: list[NDArray[Any]], temperatures: list[float]) -> Arrays:
    arrays = {"logits": np.stack(member_logits), "temperatures": np.array(temperatures)}
    probabilities = compute_output_probabilities(arrays)
    return arrays | {"predictions": probabilities.argmax(1), "confidences": probabilities.max(1)}
