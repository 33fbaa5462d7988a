import pytest
from factories import write_file

from leafbench import LeafbenchError
from leafbench.data.class_map_file import read_class_map


def read_map(directory, text, name="map.csv"):
    path = write_file(directory / name, text if isinstance(text, bytes) else text.encode())
    return read_class_map(path, ["Cedar rust", "Scab, apple", "rust"], ["rust", "scab"])


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("map.csv", 'dataset,model\nCedar rust,rust\n"Scab, apple",scab\n'),
        ("map.csv", "\ufeffMy map\r\n\r\nModel class;Data set class\r\nrust;cedar_rust\r\nscab;Scab, apple\r\n"),
        ("map.csv", 'Cedar rust,rust\n"Scab, apple",scab\n'),
        ("map.csv", 'from,to\nrust,Cedar rust\nscab,"Scab, apple"\n'),
        ("map.json", '{"Cedar rust": "rust", "Scab, apple": ["scab"]}'),
    ],
)
def test_read_class_map_accepts_common_forms(tmp_path, name, text):
    assert read_map(tmp_path, text, name) == {"Cedar rust": ["rust"], "Scab, apple": ["scab"]}


def test_read_class_map_excludes_class_with_empty_cell(tmp_path):
    assert read_map(tmp_path, "dataset,model\nrust,\n") == {"rust": []}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("dataset,model\nCedar rost,rust\n", "Line 2 .* 'Cedar rost'"),
        ("Cedar rust,rust\n", "Either side"),
        ("dataset,model\nScab, apple,scab\n", "more cells than the header"),
        ("dataset,model\n", "no pair"),
        ("", "is empty"),
        ("dataset,model\nCedar rust,rust\n".encode("utf-16"), "not UTF-8"),
    ],
)
def test_read_class_map_names_cause_of_error(tmp_path, text, message):
    with pytest.raises(LeafbenchError, match=message):
        read_map(tmp_path, text)
