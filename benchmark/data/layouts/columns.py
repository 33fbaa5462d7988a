"""Chooses the image, label, split and group columns of a table, from their headers and their values."""

import re
import shlex
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from ...errors import LeafbenchError
from ...utils.formatting import escape_unprintable, format_name_list
from ..class_names import extract_words
from .manifest import parse_split_name
from .table import HEADER_PATTERNS, UnrelatedFileError, normalize_header

_FLAG_WORDS = {"true": True, "false": False, "": False}
_MAX_INVALID_FLAG_FRACTION = 0.2
_SAMPLED_VALUE_COUNT = 50
# A column with one of these headers identifies either an individual or a species.
_INDIVIDUAL_OR_SPECIES_HEADERS = ("plant", "tree")
_CROP_NAMES = extract_words(
    "apple banana barley bean blueberry cassava cherry chili citrus coffee corn cotton cucumber eggplant grape guava "
    "lemon maize mango olive orange peach pear pepper potato raspberry rice soybean squash strawberry sugarcane tea "
    "tomato wheat"
)


class Column(NamedTuple):
    header: str
    values: list[str]

    @property
    def key(self) -> str:
        return normalize_header(self.header)


@lru_cache(maxsize=256)
def parse_flag(value: str) -> bool | None:
    """Return the truth value of a cell such as `1`, `0.0`, `TRUE` or an empty one, or None for any other cell."""
    try:
        return {0.0: False, 1.0: True}.get(float(value.replace(",", ".")))
    except ValueError:
        return _FLAG_WORDS.get(value.lower())


def _is_flag_column(column: Column) -> bool:
    """Return whether nearly all values are flags, so that one invalid cell is an error, not a missing class."""
    flags = [parse_flag(value) for value in column.values if value]
    return flags.count(None) <= _MAX_INVALID_FLAG_FRACTION * len(flags)


def _is_one_to_one(first: Sequence[str], second: Sequence[str]) -> bool:
    return len(set(zip(first, second, strict=True))) == len(set(first)) == len(set(second))


class ColumnSelector:
    """Assigns each column to at most one role. `requested_headers` is LayoutOptions.columns."""

    def __init__(self, columns: list[Column], requested_headers: Mapping[str, str], table_name: str) -> None:
        self.unused_columns = [column for column in columns if any(column.values)]
        self._columns, self._requested_headers, self._table_name = columns, requested_headers, table_name

    def select_image_column(self, image_exists: Callable[[str], bool]) -> Column | None:
        """Return the column with an image header, else the one whose values are the names of images."""

        def contains_image_names(column: Column) -> bool:
            values = column.values[:: max(1, len(column.values) // _SAMPLED_VALUE_COUNT)]
            # Any counter, such as an epoch number, matches images that are named by number.
            if all(value.isdecimal() for value in values) and not re.fullmatch(r"id|name|column1", column.key):
                return False
            return 2 * sum(bool(value) and image_exists(value) for value in values) > len(values)

        def find_candidates() -> list[Column]:
            named_columns = self._match_headers("image")
            if len(named_columns) == 1:
                return named_columns
            return list(filter(contains_image_names, named_columns or self.unused_columns)) or named_columns[:1]

        return self._select_column("image", find_candidates)

    def select_split_column(self) -> Column | None:
        """Return the column with a split header, else the one whose values are split names or flag one split."""

        def has_split_names(column: Column) -> bool:
            values = list(filter(None, column.values))
            split_names = {value: parse_split_name(value) for value in set(values)}
            # "valid" alone is more likely a quality flag.
            has_train_or_test = not {"train", "test"}.isdisjoint(split_names.values())
            return has_train_or_test and 2 * sum(split_names[value] is not None for value in values) > len(values)

        def is_split_flag(column: Column) -> bool:
            split = parse_split_name(column.key[2:]) if column.key.startswith("is") else None
            if split is None or None in map(parse_flag, column.values):
                return False
            # If is_valid is mostly true, it is a quality flag.
            return split != "val" or 2 * list(map(parse_flag, column.values)).count(True) < len(column.values)

        def find_candidates() -> list[Column]:
            unreserved = [column for column in self.unused_columns if column not in self._match_headers("label")]
            return (
                self._match_headers("split")
                or list(filter(has_split_names, unreserved))
                or list(filter(is_split_flag, unreserved))
            )

        column = self._select_column("split", find_candidates)
        if column and is_split_flag(column):
            flagged_split = str(parse_split_name(column.key[2:]))
            other_split = "test" if flagged_split == "train" else "train"
            return column._replace(
                values=[flagged_split if parse_flag(cell) else other_split for cell in column.values]
            )
        return column

    def select_group_column(self) -> Column | None:
        def find_candidates() -> list[Column]:
            candidates = [column for column in self._match_headers("group") if not _contains_crop_names(column)]
            for column in candidates:
                if column.key in _INDIVIDUAL_OR_SPECIES_HEADERS and not any(map(_is_identifier, column.values)):
                    raise LeafbenchError(
                        f"The column {column.header!r} of {self._table_name} could name either individuals, whose "
                        f"images must stay in one split, or species. Pass {_format_option('group', column)} for "
                        "individuals, or --columns group= for species."
                    )
            return candidates

        return self._select_column("group", find_candidates)

    def select_label_columns(self) -> list[Column]:
        """Return the label column, or two or more one-hot columns, or none."""
        request = self._requested_headers.get("label", "")
        if "+" in request and not self._find_by_header(request):
            columns = [self._get_requested_column("label", header) for header in request.split("+")]
        elif column := self._select_column("label", self._find_label_candidates):
            return [column]
        else:
            columns = [] if "label" in self._requested_headers else list(filter(_is_flag_column, self.unused_columns))
            if len(columns) < 2:
                return []
        self.unused_columns = [column for column in self.unused_columns if column not in columns]
        return columns

    def _find_label_candidates(self) -> list[Column]:
        candidates = self._match_headers("label")
        # `label` is the documented header, so only its direct synonyms compete with it.
        if any(column.key == "label" for column in candidates):
            candidates = [column for column in candidates if re.match("label|class|category", column.key)]
            candidates = [column for column in candidates if not re.search("(id|idx|index)$", column.key)]
        if len(candidates) > 1 and all(_is_one_to_one(candidates[0].values, other.values) for other in candidates):
            # The columns are the IDs and the names of the same classes.
            return [column for column in candidates if not all(map(str.isdecimal, column.values))] or candidates
        if not candidates and [column.key for column in self.unused_columns] in (["column2"], ["column3"]):
            return self.unused_columns
        return candidates

    def _select_column(self, role: str, find_candidates: Callable[[], list[Column]]) -> Column | None:
        if role in self._requested_headers:
            header = self._requested_headers[role]
            candidates = [self._get_requested_column(role, header)] if header else []
        else:
            candidates = find_candidates()
        if not candidates:
            return None
        if any(column.values != candidates[0].values for column in candidates):
            headers = format_name_list(column.header for column in candidates)
            options = " or ".join(_format_option(role, column) for column in candidates[:5])
            raise LeafbenchError(
                f"{self._table_name} has several columns that could be the {role}: {headers}. Pass {options}."
            )
        self.unused_columns = [column for column in self.unused_columns if column is not candidates[0]]
        return candidates[0]

    def _match_headers(self, role: str) -> list[Column]:
        reserved_keys = set(map(normalize_header, filter(None, self._requested_headers.values())))
        columns = [column for column in self.unused_columns if column.key not in reserved_keys]
        matches = ([c for c in columns if re.fullmatch(pattern, c.key)] for pattern in HEADER_PATTERNS[role])
        return next(filter(None, matches), [])

    def _find_by_header(self, header: str) -> list[Column]:
        exact_matches = [column for column in self._columns if column.header == header]
        return exact_matches or [column for column in self._columns if column.key == normalize_header(header)]

    def _get_requested_column(self, role: str, header: str) -> Column:
        matches = self._find_by_header(header)
        if len(matches) != 1:
            raise UnrelatedFileError(
                f"--columns {role}= needs one column {header!r} in {self._table_name}, whose columns are "
                f"{format_name_list((column.header for column in self._columns), 20)}."
            )
        return matches[0]


def _format_option(role: str, column: Column) -> str:
    return f"--columns {shlex.quote(f'{role}={escape_unprintable(column.header)}')}"


def _is_identifier(value: str) -> bool:
    return 0 < len(value) <= 2 or any(map(str.isdigit, value))


def _contains_crop_names(column: Column) -> bool:
    return column.key in _INDIVIDUAL_OR_SPECIES_HEADERS and all(
        extract_words(value) & _CROP_NAMES and not _is_identifier(value) for value in set(column.values) - {""}
    )
