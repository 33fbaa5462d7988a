import pytest
from dataset_helpers import THREE_SPLIT_FILES, prepare_custom_dataset, read_split_contents
from factories import create_class_files, create_image, encode_image, write_files

from leafbench import LeafbenchError


def test_load_images_keeps_labels_aligned_when_test_split_lacks_a_class(tmp_path):
    files = {name: content for name, content in THREE_SPLIT_FILES.items() if not name.startswith("test/healthy")}
    dataset = prepare_custom_dataset(write_files(tmp_path, files)).dataset
    expected_classes = [dataset.paths[index].split("/")[1] for index in dataset.split.test]
    assert [dataset.classes[dataset.labels[index]] for index in dataset.split.test] == expected_classes


def test_load_images_reports_and_excludes_unreadable_files(tmp_path, expected_contents):
    jpeg = encode_image(create_image(0, 300), "JPEG")
    corrupt_files = {
        "test/rust/truncated.jpg": jpeg[: len(jpeg) // 2],
        "train/rust/empty.jpg": b"",
        "train/scab/page.jpg": b"<html>",
    }
    audit = prepare_custom_dataset(write_files(tmp_path, THREE_SPLIT_FILES | corrupt_files)).audit
    assert audit.unreadable == list(corrupt_files)
    assert read_split_contents(tmp_path) == expected_contents
    assert all(name in " ".join(audit.describe_findings()) for name in corrupt_files)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (create_class_files(classes=["rust"]), "only one class with images, 'rust'"),
        ({"a/1.png": b"", "b/1.png": b""}, "no readable images"),
    ],
)
def test_load_images_rejects_fewer_than_two_readable_classes(tmp_path, files, message):
    with pytest.raises(LeafbenchError, match=message):
        prepare_custom_dataset(write_files(tmp_path, files))
