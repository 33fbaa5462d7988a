import math

import pytest
from factories import write_file, write_files

from leafbench import LeafbenchError
from leafbench.data.containers import DirectoryContainer
from leafbench.data.layouts.image_paths import ImagePathResolver
from leafbench.data.layouts.prediction_file import PredictionRow, RowMatcher, read_prediction_rows

NAMES = ["train/rust/1.png", "test/rust/1.png", "test/scab/1.png", "test/scab/unique.png"]


def read_rows(directory, text):
    return read_prediction_rows(write_file(directory / "predictions.csv", text.encode()))


@pytest.fixture
def match_cells(tmp_path):
    container = DirectoryContainer(write_files(tmp_path, dict.fromkeys([*NAMES, "test/unreadable.png"], b"")))
    matcher = RowMatcher(ImagePathResolver(container), {name: i for i, name in enumerate(NAMES)}, {"1-abcdef": 2})

    def match(*cells):
        rows = [PredictionRow(number, cell, "rust", 1) for number, cell in enumerate(cells, 2)]
        return list(matcher.match_rows(tmp_path / "predictions.csv", rows, {1, 2, 3}))

    return match


@pytest.mark.parametrize(
    "text",
    [
        "image,predicted,confidence\n-a.png,rust,0.25\n",
        "image,label,predicted,confidence,predicted_2,confidence_2\n'-a.png,scab,rust,0.25,scab,0.2\n",
        ",Filename,Prediction,Probability\n0,-a.png,rust,25%\n",
        "\ufeffResults\r\n\r\nconfidence;predicted;image\r\n0,25;rust;-a.png\r\n;;\r\n",
    ],
)
def test_read_prediction_rows_accepts_common_forms(tmp_path, text):
    assert [row[1:] for row in read_rows(tmp_path, text)] == [("-a.png", "rust", 0.25)]


@pytest.mark.parametrize("text", ["image,predicted\na.png,rust\n", "image,predicted,confidence\na.png,rust,NA\n"])
def test_read_prediction_rows_accepts_missing_confidence(tmp_path, text):
    assert math.isnan(read_rows(tmp_path, text)[0].confidence)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("image,label\na.png,rust\n", "columns image and predicted"),
        ("image,pred,prediction\na.png,rust,scab\n", "several columns"),
        ("image,predicted\na.png,\n", "Line 2 .* no predicted class for 'a.png'"),
        ("image,predicted,confidence\na.png,rust,93\n", "Line 2 .* confidence '93'"),
        ("image,predicted\na.png,Pepper,_bell\n", "more cells"),
        ("image,predicted\n", "no rows"),
    ],
)
def test_read_prediction_rows_names_cause_of_error(tmp_path, text, message):
    with pytest.raises(LeafbenchError, match=message):
        read_rows(tmp_path, text)


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("train/rust/1.png", [0]),
        ("C:\\data\\train\\rust\\1.png", [0]),
        ("rust/1.png", [1]),
        ("/copy/flat/unique", [3]),
        ("split/test/scab/1-abcdef.png", [2]),
        ("test/unreadable.png", []),
    ],
)
def test_match_rows_finds_image(match_cells, cell, expected):
    assert match_cells(cell) == expected


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1.png"], "'1.png' could be 'test/rust/1.png', 'test/scab/1.png'"),
        (["test/blight/1.png"], "not in the data set: 'test/blight/1.png'"),
        (["unique.png", "test/scab/unique.png"], r"more than once: 'unique.png \(lines 2, 3\)'"),
    ],
)
def test_match_rows_names_invalid_images(match_cells, cells, message):
    with pytest.raises(LeafbenchError, match=message):
        match_cells(*cells)
