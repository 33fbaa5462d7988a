import pytest
from dataset_helpers import LEAKED_FILES, TRAIN_TEST_FILES, prepare_custom_dataset
from factories import create_class_files, write_files

from leafbench import LeafbenchError


def test_prepare_dataset_with_keep_leaks_removes_no_image(tmp_path):
    audit = prepare_custom_dataset(write_files(tmp_path, LEAKED_FILES), keep_leaks=True).audit
    assert sum(sum(counts.values()) for counts in audit.counts.values()) == 41
    assert "KEPT" in audit.describe_findings()[-1]


def test_prepare_dataset_split_is_independent_of_image_size(tmp_path):
    write_files(tmp_path, LEAKED_FILES)
    assert len({prepare_custom_dataset(tmp_path, size).dataset.fingerprint for size in (32, 320)}) == 1


def test_prepare_dataset_keeps_small_classes_for_training(tmp_path):
    files = create_class_files() | create_class_files("", 1, ["one"]) | create_class_files("", 2, ["two"])
    audit = prepare_custom_dataset(write_files(tmp_path, files)).audit
    assert (audit.counts["train"]["one"], audit.counts["train"]["two"]) == (1, 2)
    assert "kept for training: 'one', 'two'" in " ".join(audit.describe_findings())


def test_split_into_folds_drops_only_the_note_on_untested_classes(tmp_path):
    files = TRAIN_TEST_FILES | create_class_files("train/", 10, ["mildew"]) | create_class_files("train/", 2, ["two"])
    prepared = prepare_custom_dataset(write_files(tmp_path, files))
    small_class_note, untested_note = prepared.audit.notes
    assert untested_note == "Classes without test images: 'mildew'."
    folds, audit = prepared.split_into_folds(3)
    assert audit.notes[:-1] == [small_class_note]
    assert sorted(index for fold in folds for index in fold.split.test) == list(range(len(files)))


def test_split_into_folds_rejects_class_with_one_group(tmp_path):
    duplicates = dict.fromkeys((f"mildew/{index}.png" for index in range(5)), TRAIN_TEST_FILES["test/rust/0.png"])
    prepared = prepare_custom_dataset(write_files(tmp_path, create_class_files() | duplicates))
    with pytest.raises(LeafbenchError, match="--folds 3, 'mildew' would be tested without training images"):
        prepared.split_into_folds(3)
