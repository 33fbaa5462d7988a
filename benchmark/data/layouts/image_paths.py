"""Resolves the image cells of label files to file names in a container."""

import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Callable
from functools import cached_property
from itertools import takewhile
from operator import eq
from pathlib import Path

from ...errors import LeafbenchError
from ...utils.formatting import format_name_list
from ..class_names import casefold_text
from ..containers import Container, is_image_candidate
from .directory_names import is_auxiliary_directory
from .manifest import Sample, parse_split_name

_ABSOLUTE_PATH_PATTERN = re.compile(r"/|[A-Za-z]:/")


class ImagePathResolver:
    def __init__(self, container: Container) -> None:
        self.container = container

    def find_matches(self, cell: str, directory: str) -> list[str]:
        """Return the file at the path `cell` relative to `directory`, else all files with that path suffix."""
        path = cell.replace("\\", "/")
        if _ABSOLUTE_PATH_PATTERN.match(path):
            if os.path.isfile(path):  # noqa: PTH113 (before Python 3.14, Path.is_file raises for a long name)
                return [Path(os.path.relpath(path, self.container.location)).as_posix()]
        elif self.container.get_change_token(joined_path := posixpath.normpath(posixpath.join(directory, path))):
            return [joined_path]
        return self.find_suffix_matches(path)

    def find_suffix_matches(self, path: str) -> list[str]:
        """Return the files whose names have the longest suffix in common with the POSIX `path`."""
        components = posixpath.normpath(casefold_text(path)).split("/")
        matches = self._names_by_suffix.get("/".join(components[-2:]), [])
        # A path from another machine has a different prefix, so longer suffixes only narrow the matches.
        for length in range(3, len(components) + 1):
            suffix = "/" + "/".join(components[-length:])
            matches = [name for name in matches if suffix in f"/{casefold_text(name)}"] or matches
        return matches

    def resolve_path(self, row: Sample, directory: str, error_prefix: str) -> str:
        """Return the only file that the cell `row.name` can mean, or a name that does not exist if there is none."""
        matches = self.find_matches(row.name, directory)
        if len(matches) > 1:
            matches = _narrow_matches(matches, row, directory)
        if len(matches) > 1:
            raise LeafbenchError(
                f"{error_prefix}: {row.name!r} could be {format_name_list(matches, 3)}. "
                "Use a path relative to the label file's directory."
            )
        if matches:
            return matches[0]
        path = row.name.replace("\\", "/")
        if _ABSOLUTE_PATH_PATTERN.match(path):
            return posixpath.basename(path)
        return posixpath.normpath(posixpath.join(directory, path))

    @cached_property
    def _names_by_suffix(self) -> dict[str, list[str]]:
        """File names keyed by their last one or two casefolded components, with and without the extension."""
        names_by_suffix = defaultdict(list)
        for name in filter(is_image_candidate, self.container.names):
            components = casefold_text(name).split("/")
            suffixes = {components[-1], "/".join(components[-2:])}
            for suffix in suffixes | {posixpath.splitext(suffix)[0] for suffix in suffixes}:
                names_by_suffix[suffix].append(name)
        return names_by_suffix


def _narrow_matches(names: list[str], row: Sample, directory: str) -> list[str]:
    """Return the `names` that are not masks, are closest to `directory`, and are in the row's split and class."""
    label_key, label_directories = casefold_text(row.label), directory.split("/")
    criteria: list[Callable[[list[str]], int]] = [
        lambda directories: not any(map(is_auxiliary_directory, directories)),
        lambda directories: sum(takewhile(bool, map(eq, directories, label_directories))),
        lambda directories: row.split is not None and row.split in map(parse_split_name, directories),
        lambda directories: label_key in map(casefold_text, directories),
    ]
    scores = [[criterion(name.split("/")[:-1]) for criterion in criteria] for name in names]
    best_score = max(scores)
    return [name for name, score in zip(names, scores, strict=True) if score == best_score]
