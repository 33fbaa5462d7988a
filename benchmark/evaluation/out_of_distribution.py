"""Fits a run's out-of-distribution detector on training images, and its threshold on validation images."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..data.dataset import Dataset
from ..data.splits import Indices
from ..errors import LeafbenchError
from ..metrics.outlier_threshold import MIN_SCORE_COUNT, compute_outlier_threshold
from ..runtime.batch_loader import BatchLoader
from ..runtime.device import autocast
from ..runtime.feature_extractor import FeatureExtractor, Features, select_intermediate_layer
from ..runtime.inference import InferenceSession, create_dummy_batch, enter_eval_mode
from .outlier_detector import MIN_IMAGES_PER_VECTOR, OutlierDetector

# These bound the forward passes that the detector adds to a run. The second takes precedence.
MAX_FIT_IMAGE_COUNT, MIN_FIT_IMAGES_PER_CLASS = 1024, 20
# A run with fewer epochs uses a proportionally smaller sample of its training split.
MIN_EPOCHS_FOR_FULL_SAMPLE = 5


class FittedDetector(NamedTuple):
    detector: OutlierDetector
    threshold: float
    # From the same forward pass as the threshold, so that the run needs no second one.
    validation_logits: Tensor


def fit_detector(
    session: InferenceSession, dataset: Dataset, dtype: torch.dtype, *, epochs: int, is_cached: bool
) -> FittedDetector:
    """Run the model under autocast to `dtype` on a sample of the training split, and on the validation split.

    `is_cached` means that a feature cache replaces the backbone, so that its intermediate layers do not run.
    """
    split = dataset.split
    if len(split.train) < MIN_IMAGES_PER_VECTOR or len(split.val) < MIN_SCORE_COUNT:
        raise LeafbenchError(
            f"it needs {MIN_IMAGES_PER_VECTOR} training and {MIN_SCORE_COUNT} validation images, but the splits have "
            f"{len(split.train)} and {len(split.val)}"
        )
    indices = select_fit_images(dataset, epochs)
    with enter_eval_mode(session.model, session.fusable_pairs):
        images = create_dummy_batch(2, dataset.images.size, session.device)
        layer = None if is_cached else select_intermediate_layer(session.model, images)
        extractor = FeatureExtractor(session.model, len(dataset.classes), layer)

        def iterate_outputs(image_indices: Indices) -> Iterator[tuple[Tensor, Features]]:
            for images in session.iterate_batches(BatchLoader(dataset, image_indices, session.device)):
                with autocast(session.device, dtype):
                    logits, features = extractor(images)
                # A view would keep the whole of a large feature map in memory.
                yield logits.cpu(), Features(*(values.to("cpu", copy=True) for values in features))

        training_batches = [features for _, features in iterate_outputs(indices)]
        training_features = Features(*map(torch.cat, zip(*training_batches, strict=True)))
        detector = OutlierDetector.fit(training_features, torch.from_numpy(dataset.labels[indices]), layer)
        batches = [(logits, detector.compute_distances(features)) for logits, features in iterate_outputs(split.val)]
    logits, distances = map(torch.cat, zip(*batches, strict=True))
    if not distances.isfinite().all():
        raise LeafbenchError("the features of some validation images are NaN or infinite")
    detector.standardize(distances)
    return FittedDetector(detector, compute_outlier_threshold(detector.combine_distances(distances).numpy()), logits)


def select_fit_images(dataset: Dataset, epochs: int) -> Indices:
    """Return a pseudorandom sample of the training split that is as balanced as the classes' sizes allow."""
    shuffled = dataset.sort_by_digest(dataset.split.train)
    rank_in_class = np.empty(len(shuffled), np.int64)
    for label in range(len(dataset.classes)):
        is_member = dataset.labels[shuffled] == label
        rank_in_class[is_member] = np.arange(is_member.sum())
    max_count = min(MAX_FIT_IMAGE_COUNT, len(shuffled) * epochs // MIN_EPOCHS_FOR_FULL_SAMPLE)
    count = max(max_count, int((rank_in_class < MIN_FIT_IMAGES_PER_CLASS).sum()))
    return np.sort(shuffled[np.argsort(rank_in_class, kind="stable")[:count]])
