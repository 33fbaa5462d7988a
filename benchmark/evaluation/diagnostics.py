"""The diagnostics stage: heat maps, t-SNE and robustness of one trained model."""

from contextlib import nullcontext

import numpy as np
import torch

from ..data.dataset import Dataset
from ..data.splits import Indices
from ..metrics.classification import Floats
from ..runtime.batch_loader import BatchLoader
from ..runtime.device import convert_memory_format, select_autocast_dtype
from ..runtime.feature_cache import FeatureCache
from ..runtime.inference import InferenceSession
from ..storage.predictions import Diagnostics
from ..utils.logging import track_progress
from .embeddings import compute_tsne, extract_features
from .robustness import DISTORTIONS
from .saliency import compute_attention_maps, compute_grad_cam

EXAMPLE_COUNT = 6
MAX_EMBEDDING_POINTS = 1000
ROBUSTNESS_PASSES_PER_IMAGE = 1 + sum(len(distortion.strengths) for distortion in DISTORTIONS.values())
# Each image costs `ROBUSTNESS_PASSES_PER_IMAGE` forward passes, which must stay a small part of a short run.
MIN_ROBUSTNESS_IMAGES, MAX_ROBUSTNESS_IMAGES, ROBUSTNESS_DATASET_FRACTION = 16, 64, 0.05


def select_embedding_images(dataset: Dataset) -> Indices:
    """Return the test images of the t-SNE plots. The first `EXAMPLE_COUNT` also get heat maps."""
    return dataset.sort_by_digest(dataset.split.test)[:MAX_EMBEDDING_POINTS]


def select_robustness_images(dataset: Dataset) -> Indices:
    """Return the same images for every model, recipe and training subset of a data set."""
    image_count = max(MIN_ROBUSTNESS_IMAGES, int(ROBUSTNESS_DATASET_FRACTION * len(dataset.paths)))
    return select_embedding_images(dataset)[: min(image_count, MAX_ROBUSTNESS_IMAGES)]


def compute_diagnostics(session: InferenceSession, dataset: Dataset, feature_cache: FeatureCache | None) -> Diagnostics:
    model, device, indices = session.model, session.device, select_embedding_images(dataset)
    examples, _ = next(BatchLoader(dataset, indices[:EXAMPLE_COUNT], device)(EXAMPLE_COUNT))
    grad_cam = torch.cat([compute_grad_cam(model, batch) for batch in examples.split(2)])
    # The prediction stage has cached these images' frozen features in fp32.
    dtype = torch.float32 if feature_cache else select_autocast_dtype(device)
    with feature_cache.enable() if feature_cache else nullcontext():
        features = extract_features(session, BatchLoader(dataset, indices, device), dtype)
    attention = compute_attention_maps(model, examples)
    robustness_loader = BatchLoader(dataset, select_robustness_images(dataset), device)
    return Diagnostics(
        example_paths=np.array([dataset.paths[index] for index in indices[:EXAMPLE_COUNT]]),
        grad_cam=grad_cam.half().numpy(),
        attention=None if attention is None else attention.half().numpy(),
        embedding=compute_tsne(features.numpy()),
        embedding_labels=dataset.labels[indices],
        robustness=_measure_robustness(session, robustness_loader),
        robustness_image_count=len(robustness_loader),
    )


def _measure_robustness(session: InferenceSession, loader: BatchLoader) -> dict[str, Floats]:
    """Return rows of strength and accuracy for each distortion, including the undistorted case."""

    def measure_accuracy(name: str | None = None, strength: float = 0) -> float:
        batches = (DISTORTIONS[name].apply(x, strength) if name else x for x in session.iterate_batches(loader))
        batches = (convert_memory_format(images) for images in batches)
        logits = session.predict_batches(batches, select_autocast_dtype(session.device))
        return float((logits.argmax(1) == loader.labels.cpu()).double().mean())

    curves, undistorted_accuracy = {}, measure_accuracy()
    with track_progress("robustness", len(DISTORTIONS)) as advance:
        for name, distortion in DISTORTIONS.items():
            rows = [(strength, measure_accuracy(name, strength)) for strength in distortion.strengths]
            curves[name] = np.array(sorted([(distortion.neutral, undistorted_accuracy), *rows]))
            advance(1)
    return curves
