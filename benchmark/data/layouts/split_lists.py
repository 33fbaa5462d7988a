"""Reads text files with one image per line: `PATH`, `PATH LABEL`, `PATH LABEL SPLIT` or `PATH=LABEL=SPLIT`."""

import posixpath
import re

from ..containers import IMAGE_EXTENSION_PATTERN
from .label_source import LabelSource
from .manifest import parse_split_name
from .table import Row, Table
from .table_formats import has_csv_header, read_csv_tables

# PlantWild's format.
_CODED_LINE_PATTERN = re.compile(r"(.+)=(\d+)=([012])")
_SPLIT_BY_CODE = {"0": "test", "1": "train", "2": "val"}
_LABELED_PATH_PATTERN = re.compile(rf"(.+{IMAGE_EXTENSION_PATTERN})[\s,;]+(.+)", re.IGNORECASE)
_LABELED_ID_PATTERN = re.compile(r"(.*[^\s,;])[\s,;]+([^\s,;]+)")
_MAX_LINE_LENGTH = 1000


def read_list_tables(source: LabelSource) -> list[Table]:
    """Return the table of a list file, or of a CSV file with the extension .txt."""
    if has_csv_header(source):
        return read_csv_tables(source)
    lines = enumerate((line.strip()[:_MAX_LINE_LENGTH] for line in source.text.splitlines()), 1)
    rows = [Row(number, _parse_line(line, source)) for number, line in lines if line and not line.startswith("# ")]
    return [Table([Row(0, ["image", "label", "split"]), *rows])]


def _parse_line(line: str, source: LabelSource) -> list[str]:
    """Return the image, the label and the split of `line`, as far as it has them."""
    if match := _CODED_LINE_PATTERN.fullmatch(line):
        return [match[1], match[2], _SPLIT_BY_CODE[match[3]]]
    # A file name may contain spaces.
    if source.resolver.find_matches(line, posixpath.dirname(source.name)):
        return [line]
    if not (match := _LABELED_PATH_PATTERN.fullmatch(line) or _LABELED_ID_PATTERN.fullmatch(line)):
        return [line]
    path, label = match.groups()
    if parse_split_name(label):
        return [path, "", label]
    if (match := _LABELED_ID_PATTERN.fullmatch(label)) and parse_split_name(match[2]):
        return [path, match[1], match[2]]
    return [path, label]
