"""Reads the layouts CLASS/, SPLIT/CLASS/ and CLASS/SPLIT/, inside any number of wrapper directories."""

from collections import defaultdict
from typing import NamedTuple

from ...errors import LeafbenchError
from ...utils.formatting import format_name_list
from ..containers import Container, is_image_candidate
from .directory_names import is_auxiliary_directory, is_storage_directory
from .manifest import Manifest, Sample, parse_split_name

_EXPECTED_LAYOUT = (
    "Expected one directory per class, optionally inside train, val and test directories, "
    "or a label file with image and label columns. Extract any archives inside it."
)


class _File(NamedTuple):
    name: str
    # The directory components of `name` that are not parsed yet, outermost first.
    directories: list[str]


_FilesByDirectory = dict[str, list[_File]]


def read_class_directories(
    container: Container, names: list[str] | None = None, *, trust_names: bool = False
) -> Manifest:
    """Return the manifest of the files `names` (default: all in `container`), labeled by directory name.

    Unless `trust_names` is set, a directory with a name such as `masks`, `images` or `test` is not a class.
    """
    image_names = [name for name in (container.names if names is None else names) if is_image_candidate(name)]
    if not image_names:
        raise LeafbenchError(f"{container.location} contains no images. {_EXPECTED_LAYOUT}")
    files = [_File(name, name.split("/")[:-1]) for name in image_names]
    regular_files = [file for file in files if ".." not in file.directories]
    class_files = regular_files or files
    if not trust_names:
        class_files = _exclude_non_class_directories(class_files)
    samples = _parse_top_level(container, _skip_wrapper_directories(class_files))
    if regular_files:
        samples += _label_parent_relative_paths([file for file in files if ".." in file.directories], samples)
    if not samples:
        raise LeafbenchError(f"The images in {container.location} are not in class directories. {_EXPECTED_LAYOUT}")
    non_class_names = list(filter(_is_non_class_name, sorted({sample.label for sample in samples})))
    if non_class_names and not trust_names:
        raise LeafbenchError(
            f"In {container.location}, {format_name_list(non_class_names)} could be classes or directories that hold "
            "images of any class. Pass --layout directories if they are classes, or --labels FILE."
        )
    ignored = sorted(set(image_names) - {sample.name for sample in samples})
    layout = "class directories" + (" and split directories" if any(sample.split for sample in samples) else "")
    return Manifest(container, samples, ignored=ignored, layout=layout)


def _is_non_class_name(name: str) -> bool:
    # "valid" is omitted, because it is a plausible class.
    return is_auxiliary_directory(name) or is_storage_directory(name) or parse_split_name(name) in ("train", "test")


def _exclude_non_class_directories(files: list[_File]) -> list[_File]:
    """Return `files` without masks and unlabeled directories, such as a flat `test`, that lie beside other images."""
    excluded_names: set[str] = set()
    # The second item is whether the directory is inside one that may be a class.
    pending = [(files, False)]
    while pending:
        parent_files, is_inside_class = pending.pop()
        children = _group_by_directory(parent_files)
        excluded_directories = set(filter(is_auxiliary_directory, children))
        if not is_inside_class:
            excluded_directories.update(
                directory
                for directory, child_files in children.items()
                if all(_is_non_class_name(name) for file in child_files for name in (directory, *file.directories))
            )
        kept_directories = children.keys() - excluded_directories
        if kept_directories or (is_inside_class and not all(file.directories for file in parent_files)):
            excluded_names.update(file.name for directory in excluded_directories for file in children[directory])
        else:
            kept_directories = set(children)
        for directory in kept_directories:
            is_class = len(kept_directories) > 1 and not parse_split_name(directory)
            pending.append((children[directory], is_inside_class or is_class))
    return [file for file in files if file.name not in excluded_names]


def _group_by_directory(files: list[_File]) -> _FilesByDirectory:
    """Return `files` keyed by their next directory component, which is consumed. Files without one are dropped."""
    children = defaultdict(list)
    for name, directories in files:
        if directories:
            children[directories[0]].append(_File(name, directories[1:]))
    return children


def _has_subdirectories(files: list[_File]) -> bool:
    return any(file.directories for file in files)


def _skip_wrapper_directories(files: list[_File]) -> _FilesByDirectory:
    """Return `files` grouped at the first level that has several directories or no subdirectories."""
    children = _group_by_directory(files)
    while len(children) == 1 and _has_subdirectories(wrapped_files := next(iter(children.values()))):
        children = _group_by_directory(wrapped_files)
    return children


def _parse_top_level(container: Container, top_level: _FilesByDirectory) -> list[Sample]:
    """Return the samples under `top_level`, whose keys are either split names or class names."""
    nested = {directory: files for directory, files in top_level.items() if _has_subdirectories(files)}
    if not any(map(parse_split_name, nested)):
        return [] if all(map(parse_split_name, top_level)) else _parse_class_level(container, top_level, None)
    if unrecognized_directories := [directory for directory in nested if not parse_split_name(directory)]:
        raise LeafbenchError(
            f"{container.location} has {format_name_list(unrecognized_directories)} next to its split directories, "
            "which is not a split name. Rename it to train, val or test, or move it out of the data set."
        )
    return [
        sample
        for directory, files in nested.items()
        for sample in _parse_class_level(container, _skip_wrapper_directories(files), parse_split_name(directory))
    ]


def _parse_class_level(container: Container, files_by_label: _FilesByDirectory, split: str | None) -> list[Sample]:
    """Return the samples of `files_by_label`. If `split` is None, each class may contain split directories."""
    if files_by_label and all(file.directories for files in files_by_label.values() for file in files):
        subdirectories_by_label = {label: set(_group_by_directory(files)) for label, files in files_by_label.items()}
        if split is None and all(map(parse_split_name, set().union(*subdirectories_by_label.values()))):
            return [
                Sample(file.name, label, parse_split_name(file.directories[0]))
                for label, files in files_by_label.items()
                for file in files
            ]
        for label, subdirectories in subdirectories_by_label.items():
            if len(subdirectories) > 1:
                raise LeafbenchError(
                    f"In {container.location}, the directory {label!r} contains only subdirectories "
                    f"({format_name_list(sorted(subdirectories), 3)}), so the class level is ambiguous. "
                    "Pass the parent of the class directories, or a label file."
                )
    samples = []
    for label, files in files_by_label.items():
        if _is_nested_copy(files, files_by_label.keys() - {label}):
            samples += [Sample(file.name, file.directories[0], split) for file in files if file.directories]
        else:
            samples += [Sample(file.name, label, split) for file in files]
    return samples


def _is_nested_copy(files: list[_File], sibling_names: set[str]) -> bool:
    """Return whether the directory of `files` is not a class, but repeats the class directories beside it."""
    subdirectories = _group_by_directory(files).keys()
    return len(subdirectories & sibling_names) > 1


def _label_parent_relative_paths(files: list[_File], regular_samples: list[Sample]) -> list[Sample]:
    """Return samples for zip members with `..` in their path, using the innermost known class and split names."""
    labels = {sample.label for sample in regular_samples}
    has_splits = any(sample.split for sample in regular_samples)
    samples = []
    for name, directories in files:
        if label := next((directory for directory in reversed(directories) if directory in labels), None):
            split = next(filter(None, map(parse_split_name, reversed(directories))), "train") if has_splits else None
            samples.append(Sample(name, label, split))
    return samples
