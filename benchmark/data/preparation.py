"""Composes the stages that turn a source into a Dataset: load_images, audit_images and split_dataset."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ..errors import LeafbenchError
from ..utils.formatting import format_name_list
from .audit import Audit, audit_images, count_images_per_class
from .class_names import format_class_note
from .containers import Container
from .dataset import Dataset, Split
from .grouping import ImageGroups, group_images
from .loading import LabeledImages, load_images
from .sources.registry import Source
from .split_completion import complete_split, find_leaked_images, list_split_problems, list_untrained_classes
from .splits import MIN_CLASS_SIZE_TO_SPLIT, split_folds, split_holdout


@dataclass(frozen=True)
class PreparedDataset:
    dataset: Dataset
    audit: Audit
    container: Container
    # The subset of `audit.notes` that still applies when cross-validation replaces `dataset.split`.
    cross_validation_notes: Sequence[str] = ()

    def split_into_folds(self, fold_count: int) -> tuple[list[Dataset], Audit]:
        """Return one data set per cross-validation fold, and their audit. Declared splits are ignored."""
        dataset = self.dataset
        all_indices = np.arange(len(dataset.paths))
        folds = []
        for test_indices in split_folds(all_indices, dataset.labels, dataset.groups, dataset.digests, fold_count):
            train_indices, (val_indices,) = split_holdout(
                np.setdiff1d(all_indices, test_indices), dataset.labels, dataset.groups, dataset.digests, 1
            )
            if not len(test_indices) or not len(val_indices):
                raise LeafbenchError(f"There are too few distinct images for {fold_count} folds. Use fewer folds.")
            folds.append(replace(dataset, split=Split(train_indices, val_indices, test_indices)))
        untrained_classes = {
            name for fold in folds for name in list_untrained_classes(dataset.classes, dataset.labels, fold.split)
        }
        if untrained_classes:
            raise LeafbenchError(
                f"With --folds {fold_count}, {format_name_list(sorted(untrained_classes))} would be tested without "
                "training images, because all images of the class are in one fold: they are one image, duplicates or "
                "one group. Add distinct images, remove the class, or omit --folds."
            )
        fold_note = (
            f"{fold_count}-fold cross-validation over all images, with duplicates in the same fold. "
            "The counts are those of fold 0."
        )
        counts = count_images_per_class(dataset.classes, dataset.labels, folds[0].split)
        notes = [*self.cross_validation_notes, fold_note]
        return folds, replace(self.audit, counts=counts, leaks=[], removed=[], notes=notes)


def prepare_dataset(
    source: Source,
    local_path: Path | None,
    image_size: int,
    *,
    keep_leaks: bool = False,
    healthy: Sequence[str] = (),
    require_trainable: bool = True,
) -> PreparedDataset:
    """Return the loaded, audited and split data set. See `load_images` and `split_dataset` for the parameters."""
    images = load_images(source, local_path, image_size, healthy=healthy)
    groups = group_images(images)
    return split_dataset(
        images, groups, audit_images(images, groups), keep_leaks=keep_leaks, require_trainable=require_trainable
    )


def split_dataset(
    images: LabeledImages,
    groups: ImageGroups,
    audit: Audit,
    *,
    keep_leaks: bool = False,
    require_trainable: bool = True,
) -> PreparedDataset:
    """Return `images` in three splits, with `audit` updated to describe those splits.

    Unless `keep_leaks` is set, a group that spans several declared splits is kept only in the last of them.
    A split that cannot be trained on is an error if `require_trainable` is set, and an audit note otherwise.
    """
    removed_indices = (
        np.empty(0, np.int64) if keep_leaks else find_leaked_images(images.declared_split_ids, groups.group_ids)
    )
    dataset = Dataset(
        classes=images.class_names,
        healthy=images.healthy_class_names,
        paths=images.paths,
        labels=images.labels,
        digests=images.cache.digests,
        groups=groups.group_ids,
        images=images.cache,
        split=complete_split(images, groups.group_ids, removed_indices),
    )
    problems = list_split_problems(images, dataset.split, leaks_removed=len(removed_indices) > 0)
    if problems and require_trainable:
        raise LeafbenchError(problems[0])
    counts = count_images_per_class(dataset.classes, dataset.labels, dataset.split)
    small_classes = [
        name
        for name in dataset.classes
        if counts["train"][name]
        and sum(class_counts[name] for class_counts in counts.values()) < MIN_CLASS_SIZE_TO_SPLIT
    ]
    untested_classes = [name for name in dataset.classes if not counts["test"][name] and name not in small_classes]
    common_notes = [*audit.notes, *format_class_note("Classes of one or two images, kept for training", small_classes)]
    audit = replace(
        audit,
        counts=counts,
        removed=[dataset.paths[index] for index in removed_indices],
        notes=[
            *common_notes,
            *format_class_note("Classes without test images", untested_classes),
            *(f"Training is not possible. {problem}" for problem in problems),
        ],
    )
    return PreparedDataset(dataset, audit, images.cache.container, common_notes)
