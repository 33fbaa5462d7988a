"""Reads a custom data set: decides whether its classes come from label files or from directories."""

import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ...config.layout_options import LayoutOptions
from ...errors import LeafbenchError
from ...utils.formatting import format_name_list
from ..containers import Container, DirectoryContainer, is_image_candidate, open_container
from .class_directories import read_class_directories
from .class_maps import ClassMap, apply_class_map, find_class_maps, has_integer_labels
from .discovery import LabelFileSearch, search_label_files
from .label_file import LabelFile
from .label_values import normalize_label_cells, resolve_multi_label_cells
from .manifest import Manifest, Sample
from .merging import (
    ConflictingLabelsError,
    apply_named_splits,
    assign_splits_and_groups,
    collect_labeled_rows,
    find_directory_splits,
    rename_labels_to_directories,
)
from .parquet import EmbeddedImageContainer
from .registry import DIRECTORY_LAYOUT, get_format_name

_LABEL_FILE_PATTERN = re.compile(r"(^|[/_ -])(labels?|ground.?truth)\.\w+( \(.*\))?$", re.IGNORECASE)
_DIRECTORIES_REMEDY = "If the directory names are the classes, --layout directories ignores all label files."


def open_dataset_container(path: Path) -> Container:
    """Return the container of the images of the directory, archive or label file at `path`."""
    return EmbeddedImageContainer(DirectoryContainer(path.parent) if _is_label_file(path) else open_container(path))


def read_dataset(path: Path, options: LayoutOptions) -> Manifest:
    """Return the manifest of the directory, archive or label file at `path`."""
    container = open_dataset_container(path)
    if _is_label_file(path):
        if options.labels or options.layout == DIRECTORY_LAYOUT:
            raise LeafbenchError(
                f"{path} is a label file. With --labels or --layout directories, pass the images' directory instead."
            )
        # Only the siblings are listed, because the directory may be large and mostly unrelated.
        sibling_names = sorted(sibling.name for sibling in path.parent.iterdir() if sibling != path)
        return read_single_label_file(container, path.name, options, sibling_names)
    if options.layout == DIRECTORY_LAYOUT:
        return read_class_directories(container, trust_names=True)
    return _detect_layout(container, options)


def read_single_label_file(
    container: Container, name: str, options: LayoutOptions, class_map_names: list[str] | None = None
) -> Manifest:
    """Return the manifest that the file `name` defines, with class names from one of the files `class_map_names`."""
    search = search_label_files(container, replace(options, labels=name), ())
    files = apply_named_splits(search.files)
    if not (rows := normalize_label_cells(collect_labeled_rows(files))):
        raise LeafbenchError(_explain_missing_labels(search))
    class_maps = find_class_maps(container, class_map_names or []) if has_integer_labels(rows) else {}
    unlabeled_names = {row.name for file in files for row in file.rows} - {row.name for row in rows}
    manifest = replace(
        _build_file_manifest(container, rows, files, class_maps, options), ignored=sorted(unlabeled_names)
    )
    if not any(sample.split for sample in manifest.samples) and find_directory_splits(manifest.samples):
        note = f"{name!r} has no split column. To use the split of the images' directories, pass it with --labels."
        return replace(manifest, notes=[*manifest.notes, note])
    return manifest


def _is_label_file(path: Path) -> bool:
    return path.is_file() and get_format_name(path.name) is not None


def _detect_layout(container: Container, options: LayoutOptions) -> Manifest:
    class_maps = find_class_maps(container, container.names)
    directories, directory_error = Manifest(container, []), None
    try:
        directories = read_class_directories(container)
    except LeafbenchError as error:
        directory_error = error
    try:
        search = search_label_files(container, options, class_maps)
    except LeafbenchError as error:
        if directory_error or options != LayoutOptions():
            raise
        raise LeafbenchError(f"{error} {_DIRECTORIES_REMEDY}") from error
    if not search.files and (options.labels or options.layout or any(options.columns.values())):
        raise LeafbenchError(_explain_missing_labels(search) or f"{container.location} has no matching label file.")
    if directory_error and not any(file.has_labels for file in search.files):
        raise LeafbenchError(f"{_explain_missing_labels(search)} {directory_error}".strip())
    files = apply_named_splits(search.files, directories.samples)
    rows = normalize_label_cells(collect_labeled_rows(files))
    if not rows and not options.labels and "label" not in options.columns:
        _check_unused_label_files(search)
    prefer_files = bool(options.labels or options.layout or options.columns.get("label"))
    if rows and _are_non_class_directories(directories.samples, files):
        manifest = _build_file_manifest(container, rows, files, class_maps, options)
    elif rows and prefer_files:
        if has_integer_labels(rows) and not class_maps:
            with suppress(ConflictingLabelsError):
                rows = rename_labels_to_directories(rows, directories.samples)
        manifest = _build_file_manifest(container, rows, files, class_maps, options)
    else:
        manifest = _build_directory_manifest(directories, rows, files, class_maps, prefer_files=prefer_files)
    has_splits = any(sample.split for sample in manifest.samples)
    if (
        rows
        and not has_splits
        and "split" not in options.columns
        and (samples := find_directory_splits(manifest.samples))
    ):
        manifest = replace(manifest, samples=samples, layout=f"{manifest.layout}; splits from directory names")
    listed_names = {row.name for file in files for row in file.rows}
    used_names = {sample.name for sample in manifest.samples}
    # The note on multi-label cells already counts the images that --multi-label drop excludes.
    if options.multi_label == "drop":
        used_names |= {row.name for row in rows}
    ignored = sorted(listed_names.union(filter(is_image_candidate, container.names)) - used_names)
    notes = [*manifest.notes]
    if search.rejection_reasons:
        notes.append(f"Tables not used as label files: {format_name_list(search.rejection_reasons)}.")
    return replace(manifest, ignored=ignored, notes=notes)


def _are_non_class_directories(directory_samples: list[Sample], files: list[LabelFile]) -> bool:
    """Return whether the directories cannot be the classes: there is one, or one holds all classes of `files`."""
    directory_by_image = {sample.name: sample.label for sample in directory_samples}
    # A file of only test labels may accompany class directories of training images.
    rows = [row for file in files if file.named_split not in ("val", "test") for row in file.rows if row.label]
    labeled_directories = {directory_by_image.get(row.name) for row in rows}
    return len(set(directory_by_image.values())) < 2 or (
        len(labeled_directories) == 1 and len({row.label for row in rows}) > 1
    )


def _check_unused_label_files(search: LabelFileSearch) -> None:
    """Raise an error if a file is named as a label file but yields no labels, which may contradict the directories."""
    suspects = LabelFileSearch(
        [file for file in search.files if file.unused_headers and _LABEL_FILE_PATTERN.search(file.name)],
        {name: reason for name, reason in search.rejection_reasons.items() if _LABEL_FILE_PATTERN.search(name)},
    )
    if explanation := _explain_missing_labels(suspects):
        raise LeafbenchError(f"{explanation} {_DIRECTORIES_REMEDY}")


def _build_file_manifest(
    container: Container,
    rows: list[Sample],
    files: list[LabelFile],
    class_maps: dict[str, ClassMap],
    options: LayoutOptions,
) -> Manifest:
    """Return the manifest whose classes are the labels of `rows`."""
    samples, class_map_name = apply_class_map(assign_splits_and_groups(rows, files), class_maps)
    origin = format_name_list(file.name for file in files if file.has_labels)
    samples, notes = resolve_multi_label_cells(samples, options.multi_label, origin)
    layout = f"labels from {_describe_files(files, samples)}{_describe_class_map(class_map_name)}"
    return Manifest(container, samples, notes=[*notes, *_describe_unused_columns(files)], layout=layout)


def _build_directory_manifest(
    directories: Manifest,
    rows: list[Sample],
    files: list[LabelFile],
    class_maps: dict[str, ClassMap],
    *,
    prefer_files: bool,
) -> Manifest:
    """Return `directories` with the splits and groups of `files`, and with the `rows` of images outside them."""
    try:
        rows = rename_labels_to_directories(rows, directories.samples)
    except ConflictingLabelsError as error:
        names = [file.name for file in files if file.has_labels]
        raise LeafbenchError(
            f"The classes of {directories.container.location} could be the labels in {format_name_list(names)} or the "
            f"directory names: {error}. Pass --labels FILE for the labels, or --layout directories."
        ) from error
    samples = directories.samples
    if prefer_files and any(row.split for file in files for row in file.rows):
        samples = [sample._replace(split=None) for sample in samples]
    directory_names = {sample.name for sample in samples}
    samples = assign_splits_and_groups([*samples, *(row for row in rows if row.name not in directory_names)], files)
    samples, class_map_name = apply_class_map(samples, class_maps)
    layout = directories.layout + (f", with {description}" if (description := _describe_files(files, samples)) else "")
    notes = [*directories.notes, *_describe_unused_columns(files)]
    return replace(directories, samples=samples, notes=notes, layout=layout + _describe_class_map(class_map_name))


def _describe_files(files: list[LabelFile], samples: list[Sample]) -> str:
    """Return the names and the columns of the `files` that list any of `samples`."""
    sample_names = {sample.name for sample in samples}
    files = [file for file in files if any(row.name in sample_names for row in file.rows)]
    names_by_columns = defaultdict(list)
    for file in files:
        names_by_columns[file.column_description].append(file.name)
    description = " and ".join(f"{format_name_list(names)} ({text})" for text, names in names_by_columns.items())
    has_named_splits = any({row.split for row in file.rows} == {file.named_split} != {None} for file in files)
    return description + ("; splits from those files' names" if has_named_splits else "")


def _describe_class_map(file_name: str | None) -> str:
    return f"; class names from {file_name!r}" if file_name else ""


def _describe_unused_columns(files: list[LabelFile]) -> list[str]:
    headers = dict.fromkeys(header for file in files for header in file.unused_headers)
    return [f"Unused columns: {format_name_list(headers, 20)} (--columns gives one a role)."] if headers else []


def _explain_missing_labels(search: LabelFileSearch) -> str:
    """Return why the first few tables provide no labels."""
    reasons = [
        f"{file.name!r} has no label column among {format_name_list(file.unused_headers, 10)}. "
        "Pass --columns label=HEADER."
        if file.unused_headers
        else f"{file.name!r} lists images, but no labels."
        for file in search.files
    ]
    return " ".join([*reasons, *search.rejection_reasons.values()][:3])
