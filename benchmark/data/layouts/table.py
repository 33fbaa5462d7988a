"""The rows of text that every label file reader returns, whatever the file's format."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ...errors import LeafbenchError
from ..class_names import casefold_text

MAX_ROWS_ABOVE_HEADER = 50
# Joins the items of a cell that holds a list. Unlike any printable separator, it cannot be part of a class name.
LIST_SEPARATOR = "\x1f"

# Matched against normalized headers. A role's first matching pattern takes precedence.
HEADER_PATTERNS = {
    "image": (r"(image|img|file|photo|picture)s?(file)?(name|path)?|path", r"(image|img|photo)id"),
    "label": (r"(label|class|category|target|disease|diagnosis)(s|es|name|id|idx|index)?",),
    "split": (r"split|subset|set|partition",),
    "group": (r"group(id)?", r"leaf|(leaf|plant|tree|vine|specimen|individual)(id|no|number)|specimen|tree|plant"),
}


class UnrelatedFileError(LeafbenchError):
    """A file does not list the images of the data set. This is an error only if no other file provides labels."""


class Row(NamedTuple):
    line_number: int
    cells: list[str]


@dataclass(frozen=True)
class Table:
    # Includes the header and any rows above it.
    rows: list[Row]
    sheet_name: str | None = None
    # Set for delimited text, where a missing quote shifts cells.
    delimiter: str | None = None


def normalize_header(header: str) -> str:
    """Return `header` in lowercase, without spaces or punctuation."""
    return re.sub(r"[\W_]", "", casefold_text(header))


def format_cell(value: object) -> str:
    """Return a typed cell value as the text that a CSV file would contain."""
    if isinstance(value, list):
        return LIST_SEPARATOR.join(map(format_cell, value))
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return "" if value is None or value != value else str(value).strip()


def score_header(cells: Sequence[str], columns: Mapping[str, str]) -> tuple[int, int]:
    """Return a sort key that is greatest for the row that is the header. `columns` is LayoutOptions.columns."""
    names = [normalize_header(cell) for cell in cells if cell]

    def has_role(role: str) -> bool:
        if columns.get(role):
            return normalize_header(columns[role]) in names
        return any(re.fullmatch(pattern, name) for pattern in HEADER_PATTERNS[role] for name in names)

    if has_role("image") and has_role("label"):
        return 2, 0
    return int(has_role("image") and len(names) > 1), len(names)
