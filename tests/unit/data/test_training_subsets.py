from itertools import pairwise

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from leafbench.data.dataset import Dataset, Split
from leafbench.data.training_subsets import select_training_fraction, select_training_shots

GROUP_IDS = st.lists(st.integers(0, 29), min_size=1, max_size=80).map(np.array)


def create_dataset(group_ids):
    indices = np.arange(len(group_ids))
    digests = [bytes([index * 37 % 251]) for index in indices]
    return Dataset([], [], [], group_ids % 3, digests, group_ids, None, Split(indices, indices[:0], indices[:0]))


@given(GROUP_IDS)
def test_fractions_are_nested_stratified_and_keep_groups_whole(group_ids):
    dataset, fractions = create_dataset(group_ids), (0.1, 0.5, 1.0)
    subsets = [select_training_fraction(dataset, fraction).split.train for fraction in fractions]
    assert all(set(small) <= set(large) for small, large in pairwise(subsets)) and len(subsets[-1]) == len(group_ids)
    for fraction, subset in zip(fractions, subsets, strict=True):
        assert np.isin(group_ids, group_ids[subset]).sum() == len(subset)
        counts, totals = (np.bincount(labels, minlength=3) for labels in (dataset.labels[subset], dataset.labels))
        assert (counts >= np.minimum(totals, np.maximum(1, (fraction * totals).round()))).all()


@given(GROUP_IDS)
def test_shots_are_nested_and_exact(group_ids):
    dataset = create_dataset(group_ids)
    small, large = (select_training_shots(dataset, shots).split.train for shots in (1, 4))
    assert set(small) <= set(large)
    assert np.bincount(dataset.labels[large]).tolist() == np.minimum(4, np.bincount(dataset.labels)).tolist()
