"""The readers of label files, by the name that --layout gives them."""

from collections.abc import Callable
from typing import NamedTuple

from ...errors import LeafbenchError
from .label_file import LabelFile, parse_label_file
from .label_source import LabelSource
from .parquet import read_parquet_tables
from .split_lists import read_list_tables
from .table import Table, UnrelatedFileError
from .table_formats import read_csv_tables, read_excel_tables, read_json_tables


class LabelFormat(NamedTuple):
    extensions: tuple[str, ...]
    read_tables: Callable[[LabelSource], list[Table]]


DIRECTORY_LAYOUT = "directories"
LABEL_FORMATS = {
    "csv": LabelFormat((".csv", ".tsv"), read_csv_tables),
    "excel": LabelFormat((".xlsx", ".xlsm"), read_excel_tables),
    "json": LabelFormat((".jsonl", ".json"), read_json_tables),
    "lists": LabelFormat((".txt",), read_list_tables),
    "parquet": LabelFormat((".parquet",), read_parquet_tables),
}
LAYOUT_NAMES = (DIRECTORY_LAYOUT, *LABEL_FORMATS)


def get_format_name(file_name: str) -> str | None:
    """Return the key in LABEL_FORMATS for the extension of `file_name`, or None."""
    return next((name for name, entry in LABEL_FORMATS.items() if file_name.lower().endswith(entry.extensions)), None)


def read_label_files(source: LabelSource) -> list[LabelFile]:
    """Return one LabelFile per table of `source` that lists images. Raise UnrelatedFileError if there is none."""
    format_name = source.options.layout or get_format_name(source.name)
    if format_name not in LABEL_FORMATS:
        raise LeafbenchError(
            f"{source.path} has no label file extension. Save it as CSV UTF-8 or .xlsx, or name its format with "
            f"--layout {'|'.join(LABEL_FORMATS)}."
        )
    files, errors = [], []
    for table in LABEL_FORMATS[format_name].read_tables(source):
        try:
            files.append(parse_label_file(source, table))
        except UnrelatedFileError as error:
            errors.append(str(error))
    if not files:
        raise UnrelatedFileError(" ".join(errors[:3]))
    return files
