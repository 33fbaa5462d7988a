"""Finds the label files of a data set."""

import posixpath
import re
from collections.abc import Collection
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path

from ...config.layout_options import LayoutOptions
from ...errors import LeafbenchError
from ..containers import Container, DirectoryContainer, is_image_candidate
from .image_paths import ImagePathResolver
from .label_file import LabelFile, parse_named_split
from .label_source import LabelSource
from .manifest import parse_split_name
from .parquet import check_single_configuration
from .registry import get_format_name, read_label_files
from .table import UnrelatedFileError

# Competitions' placeholder labels, and Excel's lock files.
_NON_LABEL_PATTERN = re.compile(r".*submission.*|~\$.*", re.IGNORECASE)
_LABEL_STEM_PATTERN = re.compile(r"labels?|metadata|train|val|test|data")
_UNSUPPORTED_EXTENSIONS = (".xls", ".ods", ".numbers")


@dataclass
class LabelFileSearch:
    files: list[LabelFile] = field(default_factory=list)
    # Why each table that might have held labels does not, by file name.
    rejection_reasons: dict[str, str] = field(default_factory=dict)


def search_label_files(
    container: Container, options: LayoutOptions, excluded_names: Collection[str]
) -> LabelFileSearch:
    """Return the files that `options.labels` names, else every file in `container` that lists its images."""
    resolver, search = ImagePathResolver(container), LabelFileSearch()
    if options.labels:
        sources = _locate_requested_files(resolver, options)
    else:
        names = [name for name in _list_candidate_names(container, options.layout) if name not in excluded_names]
        sources = [LabelSource(container, name, resolver, options) for name in names]
        for name in container.names:
            if name.lower().endswith(_UNSUPPORTED_EXTENSIONS):
                search.rejection_reasons[name] = f"{name!r} has an unsupported format. Save it as .xlsx or CSV UTF-8."
    while sources:
        # A source caches its text, so it is released after use.
        source = sources.pop(0)
        try:
            search.files += read_label_files(source)
        except UnrelatedFileError as error:
            # Most text and JSON files are unrelated, and not worth a note.
            is_table = get_format_name(source.name) not in ("lists", "json") or source.name.endswith(".jsonl")
            if options.labels or options.layout or is_table or parse_named_split(posixpath.basename(source.name)):
                search.rejection_reasons[source.name] = str(error)
    parquet_names = [file.name for file in search.files if get_format_name(file.name) == "parquet"]
    check_single_configuration(parquet_names, set(map(_strip_split_directories, parquet_names)))
    return search


def _list_candidate_names(container: Container, layout: str | None) -> list[str]:
    image_stems = {_get_stem(name) for name in container.names if is_image_candidate(name)}
    return [
        name
        for name in container.names
        if (format_name := get_format_name(name))
        and layout in (None, format_name)
        and not _NON_LABEL_PATTERN.fullmatch(posixpath.basename(name))
        # A file with the stem of an image annotates only that image.
        and (_get_stem(name) not in image_stems or _LABEL_STEM_PATTERN.fullmatch(_get_stem(name)))
    ]


def _locate_requested_files(resolver: ImagePathResolver, options: LayoutOptions) -> list[LabelSource]:
    """Return the files at `options.labels`, which is relative to the data set or to the working directory."""
    container, path = resolver.container, Path(str(options.labels)).expanduser()
    name = path.as_posix()
    if not path.is_absolute() and container.get_change_token(name):
        return [LabelSource(container, name, resolver, options)]
    if path.is_file():
        if path.resolve().is_relative_to(root := container.location.resolve()):
            return [LabelSource(container, path.resolve().relative_to(root).as_posix(), resolver, options)]
        return [LabelSource(DirectoryContainer(path.parent), path.name, resolver, options)]
    matches = [
        candidate
        for candidate in container.names
        if get_format_name(candidate) and (fnmatchcase(candidate, name) or fnmatchcase(candidate, f"*/{name}"))
    ]
    if not matches:
        raise LeafbenchError(f"--labels {name!r} matches no file in {container.location} or the working directory.")
    return [LabelSource(container, match, resolver, options) for match in matches]


def _get_stem(name: str) -> str:
    return posixpath.splitext(posixpath.basename(name))[0]


def _strip_split_directories(name: str) -> str:
    return "/".join(directory for directory in name.split("/")[:-1] if not parse_split_name(directory))
