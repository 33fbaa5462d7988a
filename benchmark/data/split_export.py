"""Writes a data set's split as class directories and a label file, for training with other tools."""

import logging
import posixpath
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from ..config.recipe import MIN_IMAGE_SIZE
from ..errors import LeafbenchError
from ..utils.concurrency import map_in_threads
from ..utils.csv import format_csv
from ..utils.filesystem import write_text
from ..utils.hashing import hash_json
from ..utils.logging import track_progress
from .audit import audit_images
from .containers import has_image_extension
from .dataset import Split
from .decoding import open_image
from .grouping import group_images
from .layouts.manifest import SPLIT_NAMES
from .loading import LabeledImages, load_images
from .preparation import split_dataset
from .sources.registry import Source
from .splits import Indices

logger = logging.getLogger(__name__)

SPLIT_FILE_NAME = "split.csv"
# A character has up to 4 bytes, and a name up to 255.
_MAX_DIRECTORY_LENGTH, _MAX_STEM_LENGTH = 60, 40
_RESERVED_NAME_PATTERN = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?", re.IGNORECASE)


def build_directory_names(class_names: Sequence[str]) -> list[str]:
    """Return a distinct directory name for each class that is valid on Linux, macOS and Windows."""
    names = [re.sub(r'[<>:"/\\|?*]|^[.=+@-]|[. ]$', "_", name[:_MAX_DIRECTORY_LENGTH]) for name in class_names]
    counts = Counter(name.casefold() for name in names)
    return [
        f"{name.replace('.', '_')}-{hash_json(class_name)[:8]}"
        if _RESERVED_NAME_PATTERN.fullmatch(name) or (name != class_name and counts[name.casefold()] > 1)
        else name
        for name, class_name in zip(names, class_names, strict=True)
    ]


def build_file_stems(paths: Sequence[str], digests: Sequence[bytes]) -> list[str]:
    """Return a distinct ASCII file name without an extension for each image, so that a bare name identifies it."""
    stems, counts = [], Counter[str]()
    for path, digest in zip(paths, digests, strict=True):
        words = re.findall("[A-Za-z0-9]+", posixpath.splitext(posixpath.basename(path))[0])
        stem = f"{'_'.join(words)[:_MAX_STEM_LENGTH] or 'image'}-{digest.hex()[:12]}"
        counts[stem.lower()] += 1
        stems.append(stem if (count := counts[stem.lower()]) == 1 else f"{stem}-{count}")
    return stems


def export_split(source: Source, local_path: Path | None, directory: Path, *, keep_leaks: bool) -> pd.DataFrame:
    """Copy each image of the split unchanged to SPLIT/CLASS/ in `directory`, and return the rows of split.csv."""
    # Existing files could be overwritten, or be mistaken for part of the split.
    if directory.is_file() or (directory.is_dir() and any(directory.iterdir())):
        raise LeafbenchError(f"--out {directory} is not an empty directory. Specify a new or empty one.")
    # The split does not depend on the image size, so the smallest is cached.
    images = load_images(source, local_path, MIN_IMAGE_SIZE)
    groups = group_images(images)
    prepared = split_dataset(images, groups, audit_images(images, groups), keep_leaks=keep_leaks)
    for finding in prepared.audit.describe_findings():
        logger.info(finding)
    return _write_split(images, prepared.dataset.split, groups.group_ids, directory)


def _write_split(images: LabeledImages, split: Split, group_ids: Indices, directory: Path) -> pd.DataFrame:
    container = images.cache.container
    if directory.resolve().is_relative_to(container.location.resolve()):
        raise LeafbenchError(
            f"--out {directory} is inside the data set {container.location}, which would then have every image twice. "
            "Specify a directory outside it."
        )
    class_directories = build_directory_names(images.class_names)
    stems = build_file_stems(images.paths, images.cache.digests)
    items = [(name, index) for name in SPLIT_NAMES for index in getattr(split, name).tolist()]
    # Keras and torchvision number the classes by directory, so every split needs all of them.
    for split_name in SPLIT_NAMES:
        for class_directory in class_directories:
            (directory / split_name / class_directory).mkdir(parents=True)

    def copy_image(item: tuple[str, int]) -> dict[str, object]:
        split_name, index = item
        name, label = images.cache.names[index], images.labels[index]
        content = container.read(name)
        extension = name.rpartition(".")[2] if has_image_extension(name) else str(open_image(content).format)
        path = f"{split_name}/{class_directories[label]}/{stems[index]}.{extension.lower()}"
        (directory / path).write_bytes(content)
        return {
            "image": path,
            "label": class_directories[label],
            "split": split_name,
            "group": group_ids[index],
            "original_image": images.paths[index],
            "original_label": images.class_names[label],
        }

    rows = []
    with track_progress("Copying images", len(items)) as advance_progress:
        for row in map_in_threads(copy_image, items):
            rows.append(row)
            advance_progress(1)
    write_text(directory / SPLIT_FILE_NAME, format_csv(table := pd.DataFrame(rows)))
    return table
