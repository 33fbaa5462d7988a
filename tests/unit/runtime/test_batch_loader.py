import torch
from hypothesis import given
from hypothesis import strategies as st
from training_helpers import CPU

from leafbench.runtime.batch_loader import BatchLoader, split_into_batches


@given(st.integers(2, 200), st.integers(2, 64))
def test_split_into_batches_covers_all_images_without_singleton_batch(image_count, batch_size):
    batches = [range(image_count)[rows] for rows in split_into_batches(image_count, batch_size)]
    assert [index for batch in batches for index in batch] == list(range(image_count))
    assert all(2 <= len(batch) <= batch_size + 1 for batch in batches)


def test_batch_loader_resident_batches_equal_streamed_batches(dataset_32px):
    indices = dataset_32px.split.train
    order = torch.randperm(len(indices))
    resident, streamed = (list(BatchLoader(dataset_32px, indices, CPU, flag)(7, order)) for flag in (True, False))
    torch.testing.assert_close(resident, streamed, atol=0, rtol=0)
