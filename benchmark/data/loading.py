"""The loading stage: reads a source's manifest, decodes its images and assigns integer labels."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..errors import LeafbenchError
from ..utils.formatting import escape_unprintable
from ..utils.path_index import DATASET_KEY, record_path
from .class_names import build_canonical_label_map, format_class_note, select_healthy_classes
from .dataset import Split
from .duplicates.keypoint_cache import KeypointCache
from .image_cache import ImageCache
from .layouts.manifest import SPLIT_NAMES
from .sources.registry import Source
from .splits import Indices

MAX_CLASSES = 1000


@dataclass(frozen=True)
class LabeledImages:
    """The readable images of a source. Unlike a Dataset, it needs no training, validation or test images."""

    source: Source
    class_names: list[str]
    healthy_class_names: list[str]
    # The next five fields are indexed by image index. `cache` also has the digests and the container.
    paths: list[str]
    labels: Indices
    # Indices into SPLIT_NAMES. An image without a declared split counts as "train".
    declared_split_ids: Indices
    group_names: list[str | None]
    cache: ImageCache
    unreadable_reasons: dict[str, str]
    ignored_paths: list[str]
    notes: list[str]
    differs_from_official: bool
    layout: str

    def select_declared_split(self) -> Split:
        """Return the splits as the manifest declares them; any of them may be empty."""
        return Split(*(np.flatnonzero(self.declared_split_ids == split_id) for split_id in range(len(SPLIT_NAMES))))


def load_images(
    source: Source, local_path: Path | None, image_size: int, *, healthy: Sequence[str] = ()
) -> LabeledImages:
    """Return the images of `source`, decoded at `image_size`.

    `local_path` replaces the download of a built-in source. `healthy` overrides the source's healthy classes.
    """
    manifest = source.load_manifest(local_path)
    canonical_labels = build_canonical_label_map(sample.label for sample in manifest.samples)
    # Checked before decoding too, so that an invalid data set is rejected quickly.
    _check_class_count(sorted(set(canonical_labels.values())), source.name)

    with closing(KeypointCache()) as keypoint_cache:
        names = [sample.name for sample in manifest.samples]
        cache = ImageCache(manifest.container, names, image_size, keypoint_cache=keypoint_cache)
    samples = [sample for sample in manifest.samples if sample.name not in cache.unreadable]
    unreadable_reasons = {escape_unprintable(name): reason for name, reason in sorted(cache.unreadable.items())}
    if not samples:
        path, reason = next(iter(unreadable_reasons.items()))
        raise LeafbenchError(f"{source.name} contains no readable images. For example, {path}: {reason}.")
    class_names = sorted({canonical_labels[sample.label] for sample in samples})
    _check_class_count(class_names, source.name)
    healthy_class_names = select_healthy_classes(class_names, source.healthy, healthy)
    record_path(DATASET_KEY, manifest.container.location)

    label_by_class = {name: label for label, name in enumerate(class_names)}
    return LabeledImages(
        source=source,
        class_names=class_names,
        healthy_class_names=healthy_class_names,
        paths=[escape_unprintable(sample.name) for sample in samples],
        labels=np.array([label_by_class[canonical_labels[sample.label]] for sample in samples], np.int64),
        declared_split_ids=np.array([SPLIT_NAMES.index(sample.split or "train") for sample in samples], np.int64),
        group_names=[sample.group for sample in samples],
        cache=cache,
        unreadable_reasons=unreadable_reasons,
        ignored_paths=[escape_unprintable(name) for name in manifest.ignored],
        notes=[*manifest.notes, *_describe_label_changes(canonical_labels, class_names)],
        differs_from_official=manifest.differs_from_official,
        layout=manifest.layout,
    )


def _check_class_count(class_names: list[str], source_name: str) -> None:
    if len(class_names) == 1:
        raise LeafbenchError(
            f"{source_name} has only one class with images, {class_names[0]!r}. Classification requires at least 2."
        )
    if len(class_names) > MAX_CLASSES:
        raise LeafbenchError(
            f"{source_name} has {len(class_names):,} classes, which exceeds the limit of {MAX_CLASSES:,}. "
            "Check the label column or the directory level."
        )


def _describe_label_changes(canonical_labels: dict[str, str], class_names: list[str]) -> list[str]:
    """Return audit notes on the labels that were merged and the classes that were excluded."""
    merged_labels = sorted(
        label
        for label, canonical in canonical_labels.items()
        if label != canonical and label.casefold() == canonical.casefold()
    )
    excluded_classes = sorted(set(canonical_labels.values()) - set(class_names))
    return [
        *format_class_note("Labels merged into a class that differs only in case", merged_labels),
        *format_class_note("Classes excluded because they have no readable image", excluded_classes),
    ]
