"""Nested, stratified subsets of the training split."""

from dataclasses import replace

import numpy as np

from .dataset import Dataset
from .splits import list_groups_by_class


def select_training_fraction(dataset: Dataset, fraction: float) -> Dataset:
    """Return `dataset` with the first whole groups that reach `fraction` of each class's training images."""
    selected: list[int] = []
    for groups in list_groups_by_class(dataset.split.train, dataset.labels, dataset.groups, dataset.digests):
        sizes = np.cumsum([len(group) for group in groups])
        group_count = 1 + np.searchsorted(sizes, round(fraction * sizes[-1]))
        selected += [index for group in groups[:group_count] for index in group]
    return _replace_training_split(dataset, selected)


def select_training_shots(dataset: Dataset, shots: int) -> Dataset:
    """Return `dataset` with up to `shots` training images of each class, from as many groups as possible."""
    classes = list_groups_by_class(dataset.split.train, dataset.labels, dataset.groups, dataset.digests)
    ranked = sorted(
        ((rank, index) for groups in classes for group in groups for rank, index in enumerate(group)),
        key=lambda item: item[0],
    )
    ordered = np.array([index for _, index in ranked])
    labels = dataset.labels[ordered]
    return _replace_training_split(
        dataset, [i for label in np.unique(labels) for i in ordered[labels == label][:shots]]
    )


def _replace_training_split(dataset: Dataset, indices: list[int]) -> Dataset:
    return replace(dataset, split=replace(dataset.split, train=np.array(sorted(indices), np.int64)))
