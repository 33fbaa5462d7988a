import pytest
from dataset_helpers import CLASS_NAMES, THREE_SPLIT_FILES, prepare_custom_dataset
from factories import create_class_files, write_files

from leafbench import LeafbenchError


@pytest.mark.parametrize(
    ("prefixes", "expected_counts"),
    [([""], (8, 1, 1)), (["train/"], (8, 1, 1)), (["train/", "test/"], (9, 1, 10)), (["train/", "val/"], (9, 10, 1))],
)
def test_complete_split_creates_stratified_missing_splits(tmp_path, prefixes, expected_counts):
    for prefix in prefixes:
        write_files(tmp_path, create_class_files(prefix))
    counts = prepare_custom_dataset(tmp_path).audit.counts
    assert list(counts.values()) == [dict.fromkeys(CLASS_NAMES, count) for count in expected_counts]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (THREE_SPLIT_FILES | create_class_files("test/", 1, ["mildew"]), "No training images for 'mildew'"),
        (create_class_files(count=2), "too few distinct images"),
    ],
)
def test_complete_split_rejects_insufficient_images(tmp_path, files, message):
    with pytest.raises(LeafbenchError, match=message):
        prepare_custom_dataset(write_files(tmp_path, files))
