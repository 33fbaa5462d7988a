"""Interprets a table as the labels, splits and groups of the images that it lists."""

import posixpath
import re
from dataclasses import dataclass
from itertools import zip_longest

from ...errors import LeafbenchError
from ...utils.formatting import format_name_list
from ..class_names import casefold_text
from ..containers import has_image_extension
from .columns import Column, ColumnSelector, parse_flag
from .label_source import LabelSource
from .label_values import strip_zero_fraction
from .manifest import Sample, parse_split_name
from .table import LIST_SEPARATOR, MAX_ROWS_ABOVE_HEADER, Row, Table, UnrelatedFileError, score_header

_SURROGATE_PATTERN = re.compile("[\udc80-\udcff]")
_PREDICTION_HEADERS = {"image", "predicted", "confidence"}


@dataclass(frozen=True)
class LabelFile:
    name: str
    # `label` is empty in a row that has none, and `split` comes only from a column.
    rows: list[Sample]
    # The split that the name of the sheet, the file or its directory denotes.
    named_split: str | None
    # The role of each column that is used, as text.
    column_description: str
    unused_headers: list[str]

    @property
    def has_labels(self) -> bool:
        return any(row.label for row in self.rows)


def parse_label_file(source: LabelSource, table: Table) -> LabelFile:
    """Return the rows of `table` with their images resolved. Raise UnrelatedFileError if it lists no images."""
    table_name = f"{source.path} (sheet {table.sheet_name!r})" if table.sheet_name else str(source.path)
    directory = posixpath.dirname(source.name)
    header, rows = _separate_header(source, table, table_name)
    values = zip_longest(*(row.cells for row in rows), [""] * len(header), fillvalue="")
    columns = [Column(name, list(cells[:-1])) for name, cells in zip(header, values, strict=False)]
    selector = ColumnSelector(columns, source.options.columns, table_name)
    image_column = selector.select_image_column(lambda cell: bool(source.resolver.find_matches(cell, directory)))
    if image_column is None:
        raise UnrelatedFileError(
            f"{table_name} has no column of image paths among {format_name_list(header, 10)}. "
            "Pass --columns image=HEADER,label=HEADER."
        )
    missing_cells = [cell for cell in image_column.values if not source.resolver.find_matches(cell, directory)]
    if 2 * len(missing_cells) > len(rows):
        raise UnrelatedFileError(
            f"{table_name} lists images that do not exist: {format_name_list(missing_cells)}. "
            "Paths must be relative to the label file's directory."
        )
    check_rows(table, header, rows, table_name)
    split_column, group_column = selector.select_split_column(), selector.select_group_column()
    label_columns = selector.select_label_columns()
    labels = _list_labels(label_columns, rows, table_name)
    # Only a text cell can be left empty by mistake. One-hot rows and typed formats denote unlabeled images that way.
    requires_label = len(label_columns) == 1 and any(labels) and bool(table.delimiter or table.sheet_name)
    named_split = parse_named_split(source.name, table.sheet_name)
    samples = []
    for index, (row, cell, label) in enumerate(zip(rows, image_column.values, labels, strict=True)):
        error_prefix = f"Line {row.line_number} of {table_name}"
        if not cell or (requires_label and not label):
            raise LeafbenchError(
                f"{error_prefix} has no {'label' if cell else 'image'}. Add the value or delete the row."
            )
        split = parse_split_name(split_column.values[index]) if split_column else None
        if split_column and not split:
            raise LeafbenchError(
                f"{error_prefix} has the invalid split {split_column.values[index]!r}. Use train, val or test, "
                f"or pass --columns split= to ignore the column {split_column.header!r}."
            )
        name = source.resolver.resolve_path(Sample(cell, label, split or named_split), directory, error_prefix)
        group = strip_zero_fraction(casefold_text(group_column.values[index])) if group_column else None
        samples.append(Sample(name, label, split, group or None))
    columns_by_role = {
        "image": [image_column],
        "label" if len(label_columns) < 2 else "one-hot labels": label_columns,
        "split": [split_column] if split_column else [],
        "group": [group_column] if group_column else [],
    }
    description = "; ".join(
        f"{role}: {format_name_list(column.header for column in role_columns)}"
        for role, role_columns in columns_by_role.items()
        if role_columns
    )
    name = f"{source.name} ({table.sheet_name})" if table.sheet_name else source.name
    return LabelFile(name, samples, named_split, description, [c.header for c in selector.unused_columns if c.header])


def parse_named_split(file_name: str, sheet_name: str | None = None) -> str | None:
    """Return the split that a name such as `valid/_classes.csv` denotes, "trainval" for both of those, or None."""
    *directories, stem = posixpath.splitext(file_name)[0].split("/")
    for name in (sheet_name or "", stem):
        words = re.findall("[a-z]+", name.lower().replace("trainval", "train val"))
        splits = set(filter(None, map(parse_split_name, words)))
        if splits:
            return splits.pop() if len(splits) == 1 else "trainval" if splits == {"train", "val"} else None
    return next(filter(None, map(parse_split_name, reversed(directories))), None)


def _separate_header(source: LabelSource, table: Table, table_name: str) -> tuple[list[str], list[Row]]:
    """Return the header, and the data rows without blank rows and repeated headers."""
    rows = [row for row in table.rows if any(row.cells)]
    if rows and "\0" in "".join(rows[0].cells):
        raise UnrelatedFileError(f"{table_name} is not UTF-8 text. Save it as 'CSV UTF-8'.")
    if not rows:
        raise UnrelatedFileError(f"{table_name} is empty.")
    scores = [score_header(row.cells, source.options.columns) for row in rows[:MAX_ROWS_ABOVE_HEADER]]
    # In a file without a header, the first row may have fewer values than the others.
    first_data_index = next((i for i, row in enumerate(rows) if any(map(has_image_extension, row.cells))), len(rows))
    if first_data_index == 0 and not max(scores)[0]:
        return [f"column {index + 1}" for index in range(max(len(row.cells) for row in rows))], rows
    header_index = scores.index(max(scores if max(scores)[0] else scores[:first_data_index]))
    header = rows[header_index].cells
    if _PREDICTION_HEADERS.issubset(header) or set(header) == _PREDICTION_HEADERS - {"confidence"}:
        raise UnrelatedFileError(f"{table_name} contains the output of `leafbench predict`, not labels.")
    data_rows = [row for row in rows[header_index + 1 :] if row.cells != header]
    if not data_rows:
        raise UnrelatedFileError(f"{table_name} has a header but no rows.")
    return header[: max(index for index, name in enumerate(header) if name) + 1], data_rows


def check_rows(table: Table, header: list[str], rows: list[Row], table_name: str) -> None:
    """Reject text that is not UTF-8, and rows whose cells a missing or unclosed quote has shifted."""
    for line_number, cells in (Row(0, header), *rows):
        if _SURROGATE_PATTERN.search("".join(cells)):
            raise LeafbenchError(f"{table_name} is not UTF-8 text. Save it as 'CSV UTF-8'.")
        if table.delimiter and any(cells[len(header) :]):
            raise LeafbenchError(
                f"Line {line_number} of {table_name} has more cells than the header. "
                f"Quote values that contain {table.delimiter!r}."
            )
        if table.delimiter and any(_contains_rows(cell, table.delimiter) for cell in cells):
            raise LeafbenchError(f"{table_name} has an unclosed quote at or before line {line_number}.")


def _contains_rows(cell: str, delimiter: str) -> bool:
    """Return whether `cell` has absorbed subsequent rows, which a comment with a line break has not."""
    return delimiter in cell and any(
        has_image_extension(line, anywhere=True) or (line.count(delimiter) and " " not in line.strip())
        for line in cell.splitlines()[1:]
    )


def _list_labels(columns: list[Column], rows: list[Row], table_name: str) -> list[str]:
    """Return the label of each row. Several ones in a one-hot row become a list cell."""
    if len(columns) == 1:
        return columns[0].values
    for column in columns:
        for row, value in zip(rows, column.values, strict=True):
            if parse_flag(value) is None:
                raise LeafbenchError(
                    f"Line {row.line_number} of {table_name} has {value!r} in the one-hot column {column.header!r}. "
                    "Use 0 or 1, or name the label columns with --columns label=A+B."
                )
    # Roboflow exports a column for the images that have no class.
    columns = [column for column in columns if column.key not in ("unlabeled", "unlabelled")]
    return [
        LIST_SEPARATOR.join(column.header for column in columns if parse_flag(column.values[index]))
        for index in range(len(rows))
    ]
