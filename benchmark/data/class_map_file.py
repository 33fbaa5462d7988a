"""Reads the file of --class-map, which pairs the data set's classes with a model's."""

import json
from collections.abc import Sequence
from pathlib import Path

from ..errors import LeafbenchError
from ..utils.formatting import format_name_list
from .class_matching import ClassMap, match_names
from .layouts.label_file import check_rows
from .layouts.standalone_tables import find_columns, get_cell, open_label_source, read_standalone_table
from .layouts.table import MAX_ROWS_ABOVE_HEADER, Row, Table, format_cell

_HEADER_PATTERNS = (r"dataset(class|label)?(name)?", r"model(class|label)?(name)?")
_FORMAT_REMEDY = "Start the file with the header dataset,model."


def read_class_map(path: Path, dataset_classes: Sequence[str], model_classes: Sequence[str]) -> ClassMap:
    """Return the model classes by data set class. `model_classes` has the known classes of all models."""
    is_json = path.suffix.lower() == ".json"
    table = _read_json_pairs(path) if is_json else read_standalone_table(path, _is_header)
    rows, column_indices = _separate_header(path, table, dataset_classes, model_classes)
    pairs = [(get_cell(row, column_indices[0]), get_cell(row, column_indices[1])) for row in rows]
    matches = match_names((name for name, _ in pairs), dataset_classes)
    class_map: ClassMap = {}
    for row, (name, model_class) in zip(rows, pairs, strict=True):
        if name not in matches:
            raise LeafbenchError(
                f"{'Entry' if is_json else 'Line'} {row.line_number} of {path} has the data set class {name!r}, but "
                f"the classes are {format_name_list(dataset_classes, 40)}."
            )
        class_map.setdefault(matches[name], []).extend(filter(None, [model_class]))
    if not class_map:
        raise LeafbenchError(f"{path} has no pair of classes. Add one row for each pair.")
    return class_map


def _read_json_pairs(path: Path) -> Table:
    try:
        pairs = json.loads(open_label_source(path).text, object_pairs_hook=tuple)
    except (ValueError, RecursionError) as error:
        raise LeafbenchError(f"{path} is not valid JSON: {error}.") from error
    if not isinstance(pairs, tuple) or not pairs or any(isinstance(value, tuple) for _, value in pairs):
        raise LeafbenchError(f'{path} must be one JSON object, such as {{"data set class": "model class"}}.')
    return Table(
        [
            Row(number, [key, format_cell(item)])
            for number, (key, value) in enumerate(pairs, 1)
            for item in ((value or [None]) if isinstance(value, list) else [value])
        ]
    )


def _is_header(cells: list[str]) -> bool:
    return all(len(find_columns(cells, [pattern])) == 1 for pattern in _HEADER_PATTERNS)


def _separate_header(
    path: Path, table: Table, dataset_classes: Sequence[str], model_classes: Sequence[str]
) -> tuple[list[Row], Sequence[int]]:
    """Return the data rows, and the indices of the data set's column and the model's."""
    for index, header in enumerate(table.rows[:MAX_ROWS_ABOVE_HEADER]):
        if _is_header(header.cells):
            rows = [row for row in table.rows[index + 1 :] if row.cells != header.cells]
            check_rows(table, header.cells, rows, str(path))
            return rows, [find_columns(header.cells, [pattern])[0] for pattern in _HEADER_PATTERNS]

    rows = table.rows
    if any(any(row.cells[2:]) for row in rows):
        raise LeafbenchError(f"{path} has more than two columns. {_FORMAT_REMEDY}")
    check_rows(table, ["", ""], rows, str(path))
    # A first row that names no class is a header such as `from,to`, which does not tell the direction.
    if not any(match_names(rows[0].cells, classes) for classes in (dataset_classes, model_classes)):
        rows = rows[1:]
    columns = [[get_cell(row, index) for row in rows] for index in range(2)]
    matches = [match_names(cells, dataset_classes) for cells in columns]
    counts = [sum(cell in found for cell in cells) for cells, found in zip(columns, matches, strict=True)]
    if (
        rows
        and counts[0] == counts[1]
        and list(map(matches[0].get, columns[0])) != list(map(matches[1].get, columns[1]))
    ):
        raise LeafbenchError(f"Either side of {path} could be the data set's classes. Use a CSV. {_FORMAT_REMEDY}")
    return rows, (0, 1) if counts[0] >= counts[1] else (1, 0)
