import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from leafbench.data.splits import split_folds, split_holdout

LABEL_GROUP_PAIRS = st.lists(st.tuples(st.integers(0, 3), st.integers(0, 40)), min_size=1, max_size=120)


def apply_splitter(splitter, samples, order):
    """Split `samples` in the file order `order`, and return each subset as indices into `samples`."""
    labels, group_ids = np.array(samples)[order].T
    digests = [bytes([index * 37 % 251]) for index in order]
    subsets = splitter(np.arange(len(samples)), labels, group_ids, digests)
    return [sorted(np.array(order)[subset].tolist()) for subset in subsets]


def split_two_holdouts(*arguments):
    train_indices, holdouts = split_holdout(*arguments, 2)
    return [train_indices, *holdouts]


def split_three_folds(*arguments):
    return split_folds(*arguments, 3)


@pytest.mark.parametrize("splitter", [split_two_holdouts, split_three_folds])
@given(samples=LABEL_GROUP_PAIRS, rng=st.randoms())
def test_splitter_partitions_by_group_independently_of_file_order(splitter, samples, rng):
    order = list(range(len(samples)))
    subsets = apply_splitter(splitter, samples, order)
    assert sorted(index for subset in subsets for index in subset) == order
    group_count = len({group_id for _, group_id in samples})
    assert sum(len({samples[index][1] for index in subset}) for subset in subsets) == group_count
    assert apply_splitter(splitter, samples, rng.sample(order, len(order))) == subsets


@given(LABEL_GROUP_PAIRS)
def test_split_holdout_keeps_training_images_for_every_class(samples):
    train_indices = apply_splitter(split_two_holdouts, samples, list(range(len(samples))))[0]
    assert {samples[index][0] for index in train_indices} == {label for label, _ in samples}
