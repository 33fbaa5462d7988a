"""Combines label files with each other and with class directories, and rejects those that contradict each other."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

from ...errors import LeafbenchError
from ...utils.formatting import format_name_list
from ..class_names import casefold_text
from .class_maps import has_integer_labels
from .label_file import LabelFile
from .label_values import strip_zero_fraction
from .manifest import Sample, parse_split_name
from .table import normalize_header

# A smaller overlap between split files is a leak, which the audit reports. A larger one means alternative splits.
_MAX_SPLIT_OVERLAP_FRACTION = 0.2
_LABELS_REMEDY = "Choose with --labels FILE, which also takes a pattern such as '*_fold0.csv'."


class ConflictingLabelsError(LeafbenchError):
    """A label file and the class directories disagree."""


def apply_named_splits(files: list[LabelFile], directory_samples: Sequence[Sample] = ()) -> list[LabelFile]:
    """Return `files` with each one's `named_split` in its rows. `train.csv` alone declares no split."""
    named_splits = {file.named_split for file in files}
    listed_names = {row.name for file in files for row in file.rows}
    # If test.csv is the only file and lists every image, it is the whole data set.
    is_complete = all(sample.name in listed_names for sample in directory_samples)
    if named_splits.isdisjoint({"val", "test"}) or (len(named_splits) == 1 and is_complete):
        return files
    names_with_split = {
        row.name for file in files for row in file.rows if row.split or file.named_split in ("train", "val")
    }

    def get_split(row: Sample, file: LabelFile) -> str | None:
        if file.named_split == "trainval":
            return row.split or (None if row.name in names_with_split else "train")
        return row.split or file.named_split

    return [replace(file, rows=[row._replace(split=get_split(row, file)) for row in file.rows]) for file in files]


def collect_labeled_rows(files: list[LabelFile]) -> list[Sample]:
    """Return the rows of `files` that have a label. The files must agree on every image that they share."""
    first_rows: dict[str, tuple[LabelFile, str]] = {}
    rows = []
    for file in files:
        for row in filter(lambda row: row.label, file.rows):
            first_file, first_label = first_rows.setdefault(row.name, (file, row.label))
            if first_file is not file and casefold_text(first_label) != casefold_text(row.label):
                raise LeafbenchError(
                    f"The label of {row.name!r} is {first_label!r} in {first_file.name!r} but {row.label!r} in "
                    f"{file.name!r}. {_LABELS_REMEDY}"
                )
            rows.append(row)
    return rows


def rename_labels_to_directories(rows: list[Sample], directory_samples: list[Sample]) -> list[Sample]:
    """Return `rows` labeled by class directory. Their labels must be the directories' names, or IDs of them."""
    directory_by_image = {sample.name: sample.label for sample in directory_samples}
    directory_by_key = {_build_label_key(directory): directory for directory in set(directory_by_image.values())}
    if has_integer_labels(rows) and not has_integer_labels(directory_samples):
        # One ID per directory, so that a second ID in the same directory is a conflict.
        id_by_directory = {casefold_text(directory_by_image.get(row.name, "")): row for row in reversed(rows)}
        directory_by_key = {
            _build_label_key(row.label): directory_by_image[row.name]
            for directory, row in id_by_directory.items()
            if directory
        }
    renamed_rows = []
    for row in rows:
        directory, expected = directory_by_image.get(row.name), directory_by_key.get(_build_label_key(row.label))
        if expected is None or _build_label_key(directory or expected) != _build_label_key(expected):
            location = f"is in {directory!r}" if directory else "is in no class directory"
            raise ConflictingLabelsError(f"{row.name!r} has the label {row.label!r} but {location}")
        renamed_rows.append(row._replace(label=directory or expected))
    return renamed_rows


def assign_splits_and_groups(samples: list[Sample], files: list[LabelFile]) -> list[Sample]:
    """Return `samples` with the splits and groups that `files` give their images, without repetitions.

    If the files list the training images, an image that no file assigns to a split is excluded.
    """
    file_by_split: dict[str, dict[str, str]] = defaultdict(dict)
    group_by_name: dict[str, str] = {}
    for file in files:
        for row in file.rows:
            if row.split:
                file_by_split[row.name].setdefault(row.split, file.name)
            if row.group:
                group_by_name.setdefault(row.name, row.group)
    overlaps = [set(names.values()) for names in file_by_split.values() if len(set(names.values())) > 1]
    if len(overlaps) > _MAX_SPLIT_OVERLAP_FRACTION * len(file_by_split):
        raise LeafbenchError(
            f"{format_name_list(sorted(set().union(*overlaps)))} put {len(overlaps):,} images in different splits. "
            + _LABELS_REMEDY
        )
    lists_training_images = any("train" in splits for splits in file_by_split.values())
    assigned_samples = []
    for sample in samples:
        listed_splits = file_by_split.get(sample.name, {})
        if sample.split and listed_splits and sample.split not in listed_splits:
            # A list commonly takes its validation images from the directory `train`.
            if (sample.split, *listed_splits) != ("train", "val"):
                split, file_name = next(iter(listed_splits.items()))
                raise LeafbenchError(
                    f"{sample.name!r} is in a {sample.split} directory, but {file_name!r} puts it in the {split} "
                    "split. Pass --labels FILE for the file's split, or --layout directories."
                )
            sample = sample._replace(split="val")
        splits: list[str | None] = [sample.split] if sample.split else [*listed_splits]
        for split_name in splits or ([] if lists_training_images else [None]):
            group = sample.group or group_by_name.get(sample.name)
            assigned_samples.append(sample._replace(split=split_name, group=group))
    return list(dict.fromkeys(assigned_samples))


def find_directory_splits(samples: list[Sample]) -> list[Sample] | None:
    """Return `samples` in the splits that their directories name, or None unless all of them are in such splits."""
    splits = [
        next(filter(None, map(parse_split_name, reversed(sample.name.split("/")[:-1]))), None) for sample in samples
    ]
    if None in splits or "train" not in splits or len(set(splits)) == 1:
        return None
    return [sample._replace(split=split) for sample, split in zip(samples, splits, strict=True)]


@lru_cache(maxsize=4096)
def _build_label_key(label: str) -> str:
    return normalize_header(strip_zero_fraction(label)) or label
