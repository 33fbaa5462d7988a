import pytest
from dataset_helpers import read_split_contents
from factories import write_files
from layout_helpers import CLASS_IDS_CSV, FLAT_IMAGES, read_manifest

from leafbench import LeafbenchError


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("cat_to_name.json", b'{"2": "scab", "0": "healthy", "1": "rust"}'),
        ("class_indices.json", b'{"scab": 2, "healthy": 0, "rust": 1}'),
        ("classes.json", b'["healthy", "rust", "scab"]'),
        ("labels.txt", b"\xef\xbb\xbfhealthy\r\nrust\r\nscab\r\n"),
        ("label_map.csv", b"id,label\n2,scab\n0,healthy\n1,rust\n"),
        ("classes.csv", b"name;id\nscab;2\nhealthy;0\nrust;1\n"),
    ],
)
def test_apply_class_map_names_integer_labels(tmp_path, expected_contents, name, content):
    write_files(tmp_path, FLAT_IMAGES | {"train.csv": CLASS_IDS_CSV, name: content})
    assert read_split_contents(tmp_path) == read_split_contents(tmp_path / "train.csv") == expected_contents


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"classes.txt": b"0 healthy\n1 rust\n"}, "no class name for the labels '2'"),
        ({"classes.txt": b"a\nb\nc\n", "names.txt": b"c\nb\na\n"}, "name the classes differently"),
        ({"classes.txt": b"a\nb\nc\n", "train.csv": CLASS_IDS_CSV.replace(b",0,", b",1,")}, "class 0 or class 1"),
    ],
)
def test_apply_class_map_rejects_incomplete_or_ambiguous_map(tmp_path, files, message):
    with pytest.raises(LeafbenchError, match=message):
        read_manifest(write_files(tmp_path, FLAT_IMAGES | {"train.csv": CLASS_IDS_CSV} | files))
