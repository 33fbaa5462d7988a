"""Thumbnails of the images that the report shows. They are stored in one file, which `--no-photos` omits."""

from contextlib import suppress
from dataclasses import replace
from itertools import chain

import numpy as np
import torch
from PIL import Image
from torch.nn import functional as F

from ..analysis.misclassifications import find_confident_errors, find_confused_pairs
from ..analysis.results import StudyResults
from ..config.recipe import Recipe
from ..data.dataset import Dataset
from ..data.decoding import Pixels
from ..data.image_cache import ImageCache
from ..data.splits import Indices
from ..errors import LeafbenchError
from ..evaluation.diagnostics import EXAMPLE_COUNT, select_embedding_images
from ..evaluation.embeddings import compute_tsne
from ..models.fourier import Spectrum
from ..report.figures.image_grids import ERROR_IMAGE_SIZE, MAX_CLASSES_SHOWN, THUMBNAIL_SIZE, select_duplicate_pairs
from ..runtime.image_ops import resize_images, to_float
from ..storage.schemas import Embedding
from ..storage.serialization import Arrays
from ..training.augmentation import apply_cutmix, augment_images
from ..utils.concurrency import map_in_threads


def compute_pixel_embedding(dataset: Dataset) -> Embedding:
    indices = select_embedding_images(dataset)
    points = compute_tsne(_load_resized(dataset, indices, 32).flatten(1).numpy())
    return Embedding(points=points.astype(float).round(2).tolist(), labels=dataset.labels[indices].tolist())


def write_thumbnails(results: StudyResults, dataset: Dataset, recipe: Recipe) -> None:
    index_by_path = {path: index for index, path in enumerate(dataset.paths)}
    train_indices = dataset.sort_by_digest(dataset.split.train)
    class_samples = train_indices[np.unique(dataset.labels[train_indices], return_index=True)[1]][:MAX_CLASSES_SHOWN]
    requested = [dataset.paths[index] for index in class_samples] + list(chain(*select_duplicate_pairs(results.audit)))
    error_paths = []
    for variant in results.finished_variants:
        pairs = find_confused_pairs(results, variant)
        pair_indices = [index for pair in pairs for index in pair.error_indices + pair.reference_indices]
        error_paths += list(results.images.paths[find_confident_errors(results, variant)])
        if variant is results.best_variant:
            error_paths += list(results.images.paths[pair_indices])
        requested += [
            *results.images.paths[pair_indices],
            *(variant.diagnostics.example_paths if variant.diagnostics else []),
        ]

    def load_thumbnails(requested_paths: list[str], size: int, prefix: str = "") -> Arrays:
        paths = [path for path in dict.fromkeys(map(str, requested_paths)) if path in index_by_path]
        photos = list(map_in_threads(lambda path: _load_thumbnail(dataset, index_by_path[path], size), paths))
        return {f"{prefix}paths": np.array(paths, str), f"{prefix}photos": np.array(photos, np.uint8)}

    originals = _load_resized(dataset, train_indices[:EXAMPLE_COUNT], dataset.images.size)
    torch.manual_seed(0)
    augmented = augment_images(originals, replace(recipe, one_augmentation=False), THUMBNAIL_SIZE)
    arrays = {
        **load_thumbnails(requested, THUMBNAIL_SIZE),
        **load_thumbnails(error_paths, ERROR_IMAGE_SIZE, "error_"),
        "sample_labels": dataset.labels[class_samples],
        "originals": _to_pixels(resize_images(originals, THUMBNAIL_SIZE)),
        "augmented": _to_pixels(augmented),
        "mixed": _to_pixels(apply_cutmix(augmented, recipe.cutmix_alpha, probability=1).images),
        "spectra": _to_pixels(F.adaptive_avg_pool2d(Spectrum()(originals), THUMBNAIL_SIZE))[..., 0],
    }
    results.store.write_thumbnails(arrays)


def _load_thumbnail(dataset: Dataset, index: int, size: int) -> Pixels:
    """Return an image at `size`, from its file if the training size is smaller."""
    if dataset.images.size < size and isinstance(dataset.images, ImageCache):
        # A file that was changed or deleted during training must not prevent the report.
        with suppress(LeafbenchError, OSError):
            return dataset.images.decode_original(index, size)
    (pixels,) = dataset.images.read(np.array([index]))
    return np.asarray(Image.fromarray(pixels).resize((size, size), Image.Resampling.BILINEAR))


def _load_resized(dataset: Dataset, indices: Indices, size: int) -> torch.Tensor:
    batches = np.array_split(indices, len(indices) // 32 + 1)
    return torch.cat([resize_images(to_float(torch.from_numpy(dataset.images.read(batch))), size) for batch in batches])


def _to_pixels(images: torch.Tensor) -> Pixels:
    return (images * 255).round().byte().permute(0, 2, 3, 1).numpy()
