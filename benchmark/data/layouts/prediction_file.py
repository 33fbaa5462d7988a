"""Reads another tool's predictions, and matches its rows to the images of a data set."""

import math
import posixpath
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ...errors import LeafbenchError
from ...utils.formatting import format_name_list
from .image_paths import ImagePathResolver
from .label_file import check_rows
from .standalone_tables import find_columns, get_cell, read_standalone_table
from .table import HEADER_PATTERNS, MAX_ROWS_ABOVE_HEADER, Row

MAX_LISTED_IMAGES = 10

# Matched against normalized headers. A role's first matching pattern takes precedence.
_HEADER_PATTERNS = {
    "image": ("image", *HEADER_PATTERNS["image"]),
    "predicted": ("predicted", r"y?pred(icted|iction)?s?(class|label)?(name)?|top1(class|label)?(name)?"),
    "confidence": ("confidence", r"(top1)?(conf|confidence|prob|probability)"),
}


class PredictionRow(NamedTuple):
    line_number: int
    image: str
    predicted: str
    # NaN if the file has none.
    confidence: float


def read_prediction_rows(path: Path) -> list[PredictionRow]:
    """Return the rows of a table with the columns image, predicted and, optionally, confidence."""
    table = read_standalone_table(path, _is_header)
    for header_index, header in enumerate(table.rows[:MAX_ROWS_ABOVE_HEADER]):
        if _is_header(header.cells):
            rows = [row for row in table.rows[header_index + 1 :] if row.cells != header.cells]
            break
    else:
        raise LeafbenchError(
            f"{path} needs a header with the columns image and predicted, but its first row is "
            f"{format_name_list(table.rows[0].cells, 10)}."
        )
    check_rows(table, header.cells, rows, str(path))
    if not rows:
        raise LeafbenchError(f"{path} has a header but no rows.")
    image_index, predicted_index, confidence_index = (_find_column(path, header, role) for role in _HEADER_PATTERNS)
    predictions = []
    for row in rows:
        image, predicted = get_cell(row, image_index), get_cell(row, predicted_index)
        location = f"Line {row.line_number} of {path}"
        if not image or not predicted:
            missing = f"predicted class for {image!r}" if image else "image"
            raise LeafbenchError(f"{location} has no {missing}. Add the value.")
        confidence = _parse_confidence(get_cell(row, confidence_index), location)
        predictions.append(PredictionRow(row.line_number, image, predicted, confidence))
    return predictions


class RowMatcher:
    """Finds the image index of each row, by the image's path or by its name in the output of `leafbench split`."""

    def __init__(
        self, resolver: ImagePathResolver, index_by_name: dict[str, int], index_by_stem: dict[str, int]
    ) -> None:
        self._resolver, self._index_by_name, self._index_by_stem = resolver, index_by_name, index_by_stem

    def match_rows(
        self, path: Path, rows: list[PredictionRow], preferred_indices: Collection[int]
    ) -> dict[int, PredictionRow]:
        """Return the row of each listed image. A name that several images have denotes one of `preferred_indices`."""
        rows_by_index, unknown_cells = defaultdict(list), []
        for row in rows:
            indices = self._find_indices(row.image)
            indices = [index for index in indices if index in preferred_indices] or indices
            if len(indices) > 1:
                names = (name for name, index in self._index_by_name.items() if index in indices)
                raise LeafbenchError(
                    f"Line {row.line_number} of {path}: {row.image!r} could be "
                    f"{format_name_list(dict.fromkeys(names), 3)}. Use the path within the data set."
                )
            if indices:
                rows_by_index[indices[0]].append(row)
            elif not self._resolver.container.get_change_token(row.image) and not self._find_names(row.image):
                unknown_cells.append(row.image)
        if unknown_cells:
            raise LeafbenchError(
                f"{path} lists images that are not in the data set: "
                f"{format_name_list(unknown_cells, MAX_LISTED_IMAGES)}. Check --dataset, or delete the rows."
            )
        if repeated := [
            f"{matches[0].image} (lines {', '.join(str(row.line_number) for row in matches[:3])})"
            for matches in rows_by_index.values()
            if len(matches) > 1
        ]:
            raise LeafbenchError(
                f"{path} lists images more than once: {format_name_list(repeated, MAX_LISTED_IMAGES)}. "
                "Keep one row for each image."
            )
        return {index: matches[0] for index, matches in rows_by_index.items()}

    def find_written_index(self, cell: str) -> int | None:
        """Return the index of the image that `leafbench split` wrote under the file name in `cell`, or None."""
        name = posixpath.basename(cell.replace("\\", "/")).casefold()
        return self._index_by_stem.get(name, self._index_by_stem.get(posixpath.splitext(name)[0]))

    def _find_indices(self, cell: str) -> list[int]:
        if cell in self._index_by_name:
            return [self._index_by_name[cell]]
        if (index := self.find_written_index(cell)) is not None:
            return [index]
        return [self._index_by_name[name] for name in self._find_names(cell) if name in self._index_by_name]

    def _find_names(self, cell: str) -> list[str]:
        """Return the container's files that `cell` can denote, including unreadable and unlabeled ones."""
        path = cell.replace("\\", "/")
        if names := self._resolver.find_suffix_matches(path):
            return names
        # A copy of the images may have other directories, so a file name that is unique in the data set suffices.
        names = self._resolver.find_suffix_matches(posixpath.basename(path))
        return names if len(names) == 1 else []


def _is_header(cells: list[str]) -> bool:
    return all(find_columns(cells, _HEADER_PATTERNS[role]) for role in ("image", "predicted"))


def _find_column(path: Path, header: Row, role: str) -> int | None:
    if len(indices := find_columns(header.cells, _HEADER_PATTERNS[role])) > 1:
        headers = format_name_list(header.cells[index] for index in indices)
        raise LeafbenchError(f"{path} has several columns that could be {role!r}: {headers}. Give one that header.")
    return next(iter(indices), None)


def _parse_confidence(cell: str, location: str) -> float:
    if cell.lower() in ("", "nan", "na", "n/a"):
        return math.nan
    with suppress(ValueError):
        value = float(cell.removesuffix("%").replace(",", ".")) / (100 if cell.endswith("%") else 1)
        # A float32 softmax can exceed 1 by a rounding error.
        if 0 <= value <= 1 + 1e-6:
            return min(value, 1)
    raise LeafbenchError(f"{location} has the confidence {cell!r}. Use a probability from 0 to 1, or a form like 93%.")
