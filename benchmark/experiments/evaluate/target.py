"""The data set that an evaluation scores."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from ...data.audit import Audit, audit_images
from ...data.dataset import Dataset
from ...data.grouping import group_images
from ...data.image_cache import ImageCache
from ...data.layouts.image_paths import ImagePathResolver
from ...data.layouts.prediction_file import RowMatcher
from ...data.loading import LabeledImages, load_images
from ...data.preparation import split_dataset
from ...data.sources.registry import SOURCES, Source, parse_local_paths
from ...data.split_export import build_file_stems
from ...data.splits import Indices
from ...errors import LeafbenchError
from ...storage.schemas import ModelMetadata


@dataclass(frozen=True)
class Target:
    images: LabeledImages
    # With the split that `leafbench run` would use.
    dataset: Dataset
    # The findings before splitting.
    audit: Audit

    @cached_property
    def declared_test_indices(self) -> Indices:
        return self.images.select_declared_split().test

    @cached_property
    def index_by_path(self) -> dict[str, int]:
        return {path: index for index, path in enumerate(self.dataset.paths)}

    @cached_property
    def row_matcher(self) -> RowMatcher:
        cache = self.images.cache
        index_by_name = self.index_by_path | {name: index for index, name in enumerate(cache.names)}
        stems = build_file_stems(self.dataset.paths, cache.digests)
        index_by_stem = {stem.casefold(): index for index, stem in enumerate(stems)}
        return RowMatcher(ImagePathResolver(cache.container), index_by_name, index_by_stem)

    def has_split_of(self, metadata: ModelMetadata) -> bool:
        """Return whether the model was trained on exactly the training split of `dataset`."""
        return replace(self.dataset, healthy=metadata.healthy).fingerprint == metadata.data_fingerprint

    def decode_images(self, indices: Indices, size: int) -> tuple[ImageCache, Indices]:
        """Return a cache that has the images `indices` at `size`, and their indices in it."""
        cache = self.images.cache
        if size == cache.size:
            return cache, indices
        resized = ImageCache(cache.container, [cache.names[index] for index in indices], size)
        if resized.digests != [cache.digests[index] for index in indices]:
            raise LeafbenchError(
                f"The images of {self.audit.dataset} changed during the evaluation. Rerun the command."
            )
        return resized, np.arange(len(indices))


def load_target(source: Source, local_path: Path | None, image_size: int, healthy: Sequence[str] = ()) -> Target:
    images = load_images(source, local_path, image_size, healthy=healthy)
    audit = audit_images(images, groups := group_images(images))
    return Target(images, split_dataset(images, groups, audit, require_trainable=False).dataset, audit)


def separate_data_paths(values: Sequence[str | Path], source: Source) -> tuple[Path | None, list[Path]]:
    """Return the local copy of the built-in `source` among the --data `values`, and the others: training data."""
    parsed = [parse_local_paths([value], "", {"", *SOURCES}).popitem() for value in values]
    names = [name for name, _ in parsed]
    accepted_names = (source.name, "") if source.is_builtin and not source.synthetic else ()
    position = next((names.index(name) for name in accepted_names if name in names), None)
    training_paths = [path for index, (_, path) in enumerate(parsed) if index != position]
    return None if position is None else parsed[position][1], training_paths
