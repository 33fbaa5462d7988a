"""Reads a table that is not part of a data set, with the readers of label files."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path

from ...config.layout_options import LayoutOptions
from ...errors import LeafbenchError
from ...utils.csv import unescape_formula
from ..containers import DirectoryContainer
from .image_paths import ImagePathResolver
from .label_source import LabelSource
from .table import Row, Table, normalize_header
from .table_formats import read_csv_tables, read_excel_tables

TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx")


def open_label_source(path: Path) -> LabelSource:
    if not path.is_file():
        raise LeafbenchError(f"{path} is not an existing file.")
    container = DirectoryContainer(path.parent)
    return LabelSource(container, path.name, ImagePathResolver(container), LayoutOptions())


def read_standalone_table(path: Path, is_header: Callable[[list[str]], bool]) -> Table:
    """Return the nonblank rows of a CSV file or a one-sheet workbook. `is_header` selects the CSV delimiter."""
    source = open_label_source(path)
    tables = read_excel_tables(source) if path.suffix.lower() == ".xlsx" else read_csv_tables(source, is_header)
    tables = [table for table in tables if any(any(row.cells) for row in table.rows)]
    if not tables:
        raise LeafbenchError(f"{path} is empty.")
    if len(tables) > 1:
        raise LeafbenchError(f"{path} has {len(tables)} sheets with data. Keep one, or save it as 'CSV UTF-8'.")
    rows = [Row(number, list(map(unescape_formula, cells))) for number, cells in tables[0].rows if any(cells)]
    if "\0" in "".join(rows[0].cells):
        raise LeafbenchError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.")
    return Table(rows, delimiter=tables[0].delimiter)


def find_columns(cells: list[str], patterns: Sequence[str]) -> list[int]:
    """Return the indices of the `cells` whose normalized text matches the first of `patterns` that any matches."""
    headers = list(map(normalize_header, cells))
    matches = ([index for index, header in enumerate(headers) if re.fullmatch(pattern, header)] for pattern in patterns)
    return next(filter(None, matches), [])


def get_cell(row: Row, column_index: int | None) -> str:
    """Return the cell at `column_index`, or "" if the row is shorter or `column_index` is None."""
    return row.cells[column_index] if column_index is not None and column_index < len(row.cells) else ""
