"""A labeled data set with training, validation and test splits."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from .decoding import Pixels
from .splits import Indices


class ImageReader(Protocol):
    size: int

    def read(self, indices: Indices) -> Pixels:
        """Return the images at `indices`, with shape (len(indices), size, size, 3)."""
        ...


@dataclass(frozen=True)
class Split:
    """The image indices of each split."""

    train: Indices
    val: Indices
    test: Indices


@dataclass(frozen=True)
class Dataset:
    """`paths`, `labels`, `digests`, `groups`, `images` and `is_laboratory` are indexed by image index."""

    # These two must remain lists, because `fingerprint` hashes their repr().
    classes: list[str]
    healthy: list[str]
    paths: list[str]
    labels: Indices
    digests: Sequence[bytes]
    # Duplicates of one image, and images of one leaf, have the same group ID.
    groups: Indices
    images: ImageReader
    split: Split
    # Set only by `mix_domains`. Not part of `fingerprint`.
    is_laboratory: NDArray[np.bool_] | None = None

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the class names and of each image's content, label, path and split."""
        hasher = hashlib.sha256(repr((self.classes, self.healthy)).encode())
        for image_indices in (self.split.train, self.split.val, self.split.test):
            for index in image_indices.tolist():
                hasher.update(self.digests[index] + f"{self.labels[index]} {self.paths[index]}\0".encode())
            hasher.update(b"\n")
        return hasher.hexdigest()[:16]

    @property
    def class_is_healthy(self) -> list[bool]:
        """One flag per class, in label order."""
        return [name in self.healthy for name in self.classes]

    def sort_by_digest(self, image_indices: Indices) -> Indices:
        """Return `image_indices` in a deterministic pseudorandom order that depends only on the file contents."""
        # The splitter sorts by the digest itself; reversing it makes the two orders independent.
        return np.array(sorted(image_indices.tolist(), key=lambda index: self.digests[index][::-1]), np.int64)
