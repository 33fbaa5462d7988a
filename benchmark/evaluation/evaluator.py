"""The prediction stage: scores a trained model on the validation and test splits."""

from dataclasses import asdict

import numpy as np
import torch

from ..data.dataset import Dataset
from ..data.splits import Indices
from ..metrics.calibration import fit_temperature
from ..metrics.classification import compute_classification_metrics, compute_confusion_matrix
from ..metrics.statistics import compute_accuracy_scores, compute_confidence_interval
from ..runtime.batch_loader import BatchLoader
from ..runtime.inference import InferenceSession
from ..storage.predictions import ImageReferences, PredictionSet, RunScores
from ..storage.schemas import ScoreSummary

# The number of training images that int8 export uses to choose activation ranges.
INT8_CALIBRATION_IMAGE_COUNT = 128


def score_splits(session: InferenceSession, dataset: Dataset, validation_logits: torch.Tensor) -> RunScores:
    """Fit the temperature on the validation split, and predict the test split."""
    split = dataset.split
    temperature = fit_temperature(validation_logits.numpy(), dataset.labels[split.val])
    return RunScores(
        test=predict_split(session, dataset, split.test, temperature),
        validation_images=_build_references(dataset, split.val),
        training_images=_build_references(dataset, split.train),
        validation_labels=dataset.labels[split.val],
        calibration_images=_build_references(
            dataset, dataset.sort_by_digest(split.train)[:INT8_CALIBRATION_IMAGE_COUNT]
        ),
    )


def predict_split(session: InferenceSession, dataset: Dataset, indices: Indices, temperature: float) -> PredictionSet:
    """Predict in fp32, as `predict` and exported files do."""
    is_laboratory = np.zeros(len(indices), bool) if dataset.is_laboratory is None else dataset.is_laboratory[indices]
    return PredictionSet(
        image_paths=_build_references(dataset, indices).paths,
        labels=dataset.labels[indices],
        group_ids=dataset.groups[indices],
        is_laboratory=is_laboratory,
        logits=session.predict(BatchLoader(dataset, indices, session.device)).numpy(),
        temperature=temperature,
    )


def summarize_predictions(predictions: PredictionSet) -> ScoreSummary:
    labels, predicted, num_classes = predictions.labels, predictions.logits.argmax(1), predictions.logits.shape[1]
    interval = compute_confidence_interval(compute_accuracy_scores(labels, predicted[None]), predictions.group_ids)
    values = asdict(compute_classification_metrics(labels, predicted, num_classes)) | {
        "accuracy_low": interval.low,
        "accuracy_high": interval.high,
        "confusion": compute_confusion_matrix(labels, predicted, num_classes),
    }
    return ScoreSummary.model_validate({name: np.asarray(value).tolist() for name, value in values.items()})


def _build_references(dataset: Dataset, indices: Indices) -> ImageReferences:
    return ImageReferences(
        np.array([dataset.paths[index] for index in indices]),
        np.array([dataset.digests[index].hex() for index in indices]),
    )
