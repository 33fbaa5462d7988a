"""Finds the images of one data set that are copies or repeated shots of images in another."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ..decoding import Pixels
from ..image_cache import ImageCache
from ..splits import Indices
from .search import find_duplicates

# A cache, and the indices of some of its images.
ImageSelection = tuple[ImageCache, Indices]


class _ConcatenatedImages:
    def __init__(self, selections: Sequence[ImageSelection]) -> None:
        self._items = [(cache, index) for cache, indices in selections for index in indices.tolist()]
        self.names = [cache.names[index] for cache, index in self._items]
        self.digests = [cache.digests[index] for cache, index in self._items]
        self.signatures = np.concatenate([cache.signatures[indices] for cache, indices in selections])

    def decode_gray(self, index: int) -> Pixels:
        cache, cache_index = self._items[index]
        return cache.decode_gray(cache_index)


def find_overlap(images: ImageSelection, references: Sequence[ImageSelection]) -> NDArray[np.bool_]:
    """Return, for each of `images`, whether the duplicate search groups it with one of `references`."""
    subject_ids = find_duplicates(_ConcatenatedImages([images, *references])).subject_ids
    image_count = len(images[1])
    return np.isin(subject_ids[:image_count], subject_ids[image_count:])
