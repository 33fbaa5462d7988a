"""Groups the images that must stay in one split: copies, repeated shots, and images with the same group name."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .duplicates.clustering import find_connected_components
from .duplicates.search import find_duplicates
from .loading import LabeledImages
from .splits import Indices


@dataclass(frozen=True)
class ImageGroups:
    """Three partitions of the images, from fine to coarse, each with one ID per image."""

    # Equal for copies of one image, whether identical or edited.
    duplicate_ids: Indices
    # Also equal for repeated shots of one leaf that were recognized by their content.
    subject_ids: Indices
    # Also equal for images with the same group name in the manifest, such as a leaf ID.
    group_ids: Indices


def group_images(images: LabeledImages) -> ImageGroups:
    """Return the duplicate ID, the subject ID and the group ID of each image."""
    duplicate_ids, subject_ids = find_duplicates(images.cache)
    return ImageGroups(duplicate_ids, subject_ids, _merge_named_groups(subject_ids, images.group_names))


def _merge_named_groups(subject_ids: Indices, group_names: Sequence[str | None]) -> Indices:
    """Return one ID per image, after merging the subjects that have a group name in common."""
    first_id_by_name: dict[str, int] = {}
    edges = [
        (first_id_by_name.setdefault(name, subject_id), subject_id)
        for name, subject_id in zip(group_names, subject_ids.tolist(), strict=True)
        if name
    ]
    node_count = int(subject_ids.max()) + 1
    return find_connected_components(node_count, np.array(edges, np.int64).reshape(-1, 2))[subject_ids]
