"""Readers of the label file formats CSV, Excel and JSON."""

import csv
import io
import json
import warnings
from collections.abc import Callable, Iterator, Mapping
from itertools import islice
from typing import Any

from ...errors import LeafbenchError
from ..containers import MAX_FILE_COUNT, has_image_extension
from .label_source import LabelSource
from .table import MAX_ROWS_ABOVE_HEADER, Row, Table, UnrelatedFileError, format_cell, score_header

_DELIMITERS = ",;\t|"


def read_csv_tables(source: LabelSource, is_header: Callable[[list[str]], bool] | None = None) -> list[Table]:
    """Return the table of a CSV file, split at the delimiter that yields the best header, or one with `is_header`."""

    def score_delimiter(delimiter: str) -> tuple[bool, tuple[int, int]]:
        rows = islice(_parse_csv_rows(source, delimiter), MAX_ROWS_ABOVE_HEADER)
        return bool(is_header and any(is_header(row.cells) for row in rows)), _score_delimiter(source, delimiter)

    delimiter = max(_DELIMITERS, key=score_delimiter)
    return [Table(list(_parse_csv_rows(source, delimiter)), delimiter=delimiter)]


def has_csv_header(source: LabelSource) -> bool:
    return any(_score_delimiter(source, delimiter)[0] for delimiter in _DELIMITERS)


def _score_delimiter(source: LabelSource, delimiter: str) -> tuple[int, int]:
    rows = islice(_parse_csv_rows(source, delimiter), MAX_ROWS_ABOVE_HEADER)
    return max((score_header(row.cells, source.options.columns) for row in rows), default=(0, 0))


def _parse_csv_rows(source: LabelSource, delimiter: str) -> Iterator[Row]:
    reader = csv.reader(io.StringIO(source.text, newline=""), delimiter=delimiter, skipinitialspace=True)
    try:
        for cells in reader:
            yield Row(reader.line_num, [cell.strip() for cell in cells])
    except csv.Error as error:
        error_type = LeafbenchError if has_image_extension(source.text, anywhere=True) else UnrelatedFileError
        raise error_type(f"Line {reader.line_num} of {source.path} is not valid CSV: {error}.") from error


def read_excel_tables(source: LabelSource) -> list[Table]:
    """Return one table per visible worksheet. A formula's cell has the value that was saved with it."""
    from openpyxl import load_workbook

    tables = []
    with source.open() as file, warnings.catch_warnings(action="ignore", category=UserWarning):
        try:
            for sheet in load_workbook(file, read_only=True, data_only=True).worksheets:
                if sheet.sheet_state == "visible":
                    # Some writers store wrong dimensions, which would truncate the sheet.
                    sheet.reset_dimensions()
                    values = enumerate(islice(sheet.iter_rows(values_only=True), MAX_FILE_COUNT), 1)
                    rows = [Row(number, list(map(format_cell, row))) for number, row in values if row]
                    tables.append(Table(rows, sheet.title))
        # openpyxl propagates the exceptions of its zip and XML parsers.
        except Exception as error:
            raise LeafbenchError(f"{source.path} is not a valid workbook: {error}. Save it as .xlsx.") from error
    return tables


def read_json_tables(source: LabelSource) -> list[Table]:
    """Return the table of JSON Lines, of a JSON array of objects, or of a JSON object from file names to labels."""
    is_json_lines = source.name.lower().endswith(".jsonl")
    records: Any
    try:
        if is_json_lines:
            records = [json.loads(line) if line.strip() else {} for line in source.text.split("\n")]
        else:
            records = json.loads(source.text)
    except (ValueError, RecursionError) as error:
        error_type = LeafbenchError if is_json_lines else UnrelatedFileError
        raise error_type(f"{source.path} is not valid JSON: {error}.") from error
    if isinstance(records, dict) and all(map(has_image_extension, records)):
        records = [
            {"image": name, **(value if isinstance(value, dict) else {"label": value})}
            for name, value in records.items()
        ]
    if not isinstance(records, list) or not all(isinstance(record, Mapping) for record in records):
        raise UnrelatedFileError(f"{source.path} does not have one JSON object per image.")
    header = list(dict.fromkeys(key for record in records for key in record))
    rows = [Row(number, [format_cell(record.get(key)) for key in header]) for number, record in enumerate(records, 1)]
    return [Table([Row(0, header), *rows])]
