"""Turns a manifest's declared splits into three nonempty splits: removes leaks and creates the missing splits."""

import numpy as np

from ..utils.formatting import format_name_list
from .dataset import Split
from .layouts.manifest import SPLIT_NAMES
from .loading import LabeledImages
from .splits import MIN_CLASS_SIZE_TO_SPLIT, Indices, split_holdout


def find_leaked_images(declared_split_ids: Indices, group_ids: Indices) -> Indices:
    """Return the indices of the images whose group also appears in a later split (train < val < test).

    Removing them leaves a declared test split unchanged.
    """
    last_split_by_group = np.zeros(group_ids.max() + 1, np.int64)
    np.maximum.at(last_split_by_group, group_ids, declared_split_ids)
    return np.flatnonzero(declared_split_ids < last_split_by_group[group_ids])


def complete_split(images: LabeledImages, group_ids: Indices, removed_indices: Indices) -> Split:
    """Return the declared splits without `removed_indices`; an empty test or validation split is held out of train."""
    declared_split = images.select_declared_split()
    indices_by_split = {name: np.setdiff1d(getattr(declared_split, name), removed_indices) for name in SPLIT_NAMES}
    if missing_splits := [name for name in ("test", "val") if not len(indices_by_split[name])]:
        indices_by_split["train"], holdouts = split_holdout(
            indices_by_split["train"], images.labels, group_ids, images.cache.digests, len(missing_splits)
        )
        indices_by_split.update(zip(missing_splits, holdouts, strict=True))
    return Split(**indices_by_split)


def list_split_problems(images: LabeledImages, split: Split, *, leaks_removed: bool) -> list[str]:
    """Return one message for each reason why `split` cannot be trained on."""
    problems = []
    if untrained_classes := list_untrained_classes(images.class_names, images.labels, split):
        cause = " after removing duplicates of test and validation images" if leaks_removed else ""
        problems.append(
            f"No training images for {format_name_list(untrained_classes)}{cause}. "
            "Add images, check the spelling of the label, or remove the class."
        )
    if not len(split.val) or not len(split.test):
        problems.append(
            "There are too few distinct images to create validation and test splits. A class needs at least "
            f"{MIN_CLASS_SIZE_TO_SPLIT} images that are neither duplicates nor in the same group."
        )
    return problems


def list_untrained_classes(class_names: list[str], labels: Indices, split: Split) -> list[str]:
    train_labels = set(labels[split.train].tolist())
    return [name for label, name in enumerate(class_names) if label not in train_labels]
