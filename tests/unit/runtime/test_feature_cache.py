import shutil

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from training_helpers import CORRUPTIONS

from leafbench import LeafbenchError
from leafbench.runtime.feature_cache import FeatureCache


class CountingBackbone(nn.Conv2d):
    def __init__(self, seed=0):
        torch.manual_seed(seed)
        super().__init__(3, 2, 3)
        self.image_count = 0

    def forward(self, images):
        self.image_count += len(images)
        return super().forward(images)


@given(st.lists(st.lists(st.integers(0, 19), min_size=1, max_size=20, unique=True), max_size=4))
def test_feature_cache_returns_backbone_output_for_any_batches(batches):
    backbone = CountingBackbone()
    expected = backbone(images := torch.rand(20, 3, 5, 5))
    with FeatureCache(backbone, 20).enable():
        for indices in batches:
            torch.testing.assert_close(backbone(images[indices]), expected[indices])


def test_feature_cache_computes_once_per_image_weights_and_dtype(empty_cache_directory):
    def count_cache_misses(images, seed=0, autocast=False):
        with FeatureCache(backbone := CountingBackbone(seed), 6).enable(), torch.autocast("cpu", enabled=autocast):
            backbone(images)
        return backbone.image_count

    images = torch.rand(6, 3, 8, 8)
    assert [count_cache_misses(batch) for batch in (images[:4], images, images.flip(0), images.mT)] == [4, 2, 0, 6]
    assert count_cache_misses(images, seed=1) == 6
    assert count_cache_misses(images, autocast=True) == 6


@pytest.mark.parametrize("corrupt", CORRUPTIONS)
def test_feature_cache_recomputes_corrupt_entry(empty_cache_directory, corrupt):
    with FeatureCache(backbone := CountingBackbone(), 1).enable():
        expected = backbone(image := torch.rand(1, 3, 8, 8))
        (path,) = empty_cache_directory.glob("features/*/*/*")
        path.write_bytes(corrupt(path.read_bytes()))
        assert torch.equal(backbone(image), expected) and backbone.image_count == 2


def test_feature_cache_rejects_insufficient_disk_space_at_first_batch(empty_cache_directory, tmp_path):
    with FeatureCache(backbone := CountingBackbone(), shutil.disk_usage(tmp_path).total).enable():
        with pytest.raises(LeafbenchError, match="LEAFBENCH_CACHE"):
            backbone(torch.rand(1, 3, 8, 8))
        assert not list(empty_cache_directory.glob("features/*/*/*"))
