"""Stratified splits that never divide a group. They depend on the content digests, not on file order or a seed."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

HOLDOUT_FRACTION = 0.1
MIN_CLASS_SIZE_TO_SPLIT = 3

Indices = NDArray[np.int64]


def split_holdout(
    image_indices: Indices, labels: Indices, group_ids: Indices, digests: Sequence[bytes], holdout_count: int
) -> tuple[Indices, list[Indices]]:
    """Return the training indices and `holdout_count` holdout sets, each with about HOLDOUT_FRACTION of every class.

    Every class keeps at least one training image.
    """
    class_sizes = Counter(labels[image_indices].tolist())
    remaining_counts = class_sizes.copy()
    holdouts: list[list[int]] = [[] for _ in range(holdout_count)]
    for class_groups in list_groups_by_class(image_indices, labels, group_ids, digests):
        class_size = class_sizes[labels[class_groups[0][0]]]
        if class_size < MIN_CLASS_SIZE_TO_SPLIT:
            continue
        target_size = max(1, round(class_size * HOLDOUT_FRACTION))
        holdout_sizes = [0] * holdout_count
        for group in class_groups:
            size = min(holdout_sizes)
            if size >= target_size:
                break
            increases_size_error = size > 0 and size + len(group) - target_size > target_size - size
            label_counts = Counter(labels[group].tolist())
            keeps_training_images = all(remaining_counts[label] > count for label, count in label_counts.items())
            if keeps_training_images and not increases_size_error:
                holdout_index = holdout_sizes.index(size)
                holdouts[holdout_index] += group
                holdout_sizes[holdout_index] += len(group)
                remaining_counts -= label_counts
    holdout_indices = [np.array(sorted(holdout), np.int64) for holdout in holdouts]
    return np.setdiff1d(image_indices, np.concatenate(holdout_indices)), holdout_indices


def split_folds(
    image_indices: Indices, labels: Indices, group_ids: Indices, digests: Sequence[bytes], fold_count: int
) -> list[Indices]:
    """Return the indices of each fold. Each group, largest first, goes to the fold with fewest images of its class."""
    folds: list[list[int]] = [[] for _ in range(fold_count)]
    for class_groups in list_groups_by_class(image_indices, labels, group_ids, digests):
        class_counts = [0] * fold_count
        for group in sorted(class_groups, key=len, reverse=True):
            fold_index = min(range(fold_count), key=lambda index: (class_counts[index], len(folds[index])))
            folds[fold_index] += group
            class_counts[fold_index] += len(group)
    return [np.array(sorted(fold), np.int64) for fold in folds]


def list_groups_by_class(
    image_indices: Indices, labels: Indices, group_ids: Indices, digests: Sequence[bytes]
) -> list[list[list[int]]]:
    """Return image indices nested by class and then by group, in digest order.

    A group with conflicting labels belongs to the class of its first image.
    """
    label_list, group_id_list = labels.tolist(), group_ids.tolist()
    members = defaultdict(list)
    for index in sorted(image_indices.tolist(), key=lambda index: (digests[index], label_list[index])):
        members[group_id_list[index]].append(index)
    groups_by_label = defaultdict(list)
    for group in members.values():
        groups_by_label[label_list[group[0]]].append(group)
    return [groups_by_label[label] for label in sorted(groups_by_label)]
