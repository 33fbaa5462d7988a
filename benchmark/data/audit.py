"""The audit stage: unreadable files, duplicates, leaks between splits and conflicting labels."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from ..utils.formatting import escape_unprintable, format_name_list
from .dataset import Split
from .grouping import ImageGroups
from .layouts.manifest import SPLIT_NAMES
from .loading import LabeledImages
from .splits import Indices

MAX_LISTED_UNREADABLE_FILES = 10
MAX_LISTED_CLASSES = 100


@dataclass(frozen=True)
class Audit:
    """The findings about a data set. The field names are the keys of audit.json and `leafbench audit --json`."""

    dataset: str
    synthetic: bool
    credit: str
    classes: list[str]
    healthy: list[str]
    # Image count by split name, then by class name.
    counts: dict[str, dict[str, int]]
    unreadable: list[str] = field(default_factory=list)
    unreadable_reasons: dict[str, str] = field(default_factory=dict)
    ignored: list[str] = field(default_factory=list)
    # In the next five fields, each inner list holds the paths of one group.
    exact_duplicates: list[list[str]] = field(default_factory=list)
    near_duplicates: list[list[str]] = field(default_factory=list)
    repeated_shots: list[list[str]] = field(default_factory=list)
    label_conflicts: list[list[str]] = field(default_factory=list)
    leaks: list[list[str]] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    is_builtin: bool = False
    differs_from_official: bool = False
    # How the files were read. Empty in records that predate the field.
    layout: str = ""

    @property
    def keeps_leaks(self) -> bool:
        return bool(self.leaks) and not self.removed

    def describe_findings(self) -> list[str]:
        """Return one line of text per finding."""
        lines = ["The images are SYNTHETIC: scores on them do not apply to real leaves."] if self.synthetic else []
        if self.layout:
            lines.append(f"Layout: {self.layout}.")
        lines.append(f"Classes ({len(self.classes)}): {format_name_list(self.classes, MAX_LISTED_CLASSES)}.")
        lines += self.notes
        if self.unreadable:
            listed_paths = self.unreadable[:MAX_LISTED_UNREADABLE_FILES]
            reasons = "; ".join(f"{path} ({self.unreadable_reasons[path]})" for path in listed_paths)
            suffix = "; `leafbench audit --json` lists the rest" if len(self.unreadable) > len(listed_paths) else ""
            lines.append(f"Unreadable files, excluded: {len(self.unreadable)}. {reasons}{suffix}.")
        if self.ignored:
            examples = format_name_list(self.ignored, 3)
            lines.append(f"Unlabeled or unlisted files, excluded: {len(self.ignored)}. {examples}.")
        if self.exact_duplicates or self.near_duplicates:
            lines.append(
                f"Duplicate groups: {len(self.exact_duplicates)} byte-identical, {len(self.near_duplicates)} resized "
                f"or edited. {len(self.label_conflicts)} have conflicting labels."
            )
        if self.repeated_shots:
            lines.append(
                f"Groups of repeated shots or heavily edited copies of one leaf: {len(self.repeated_shots)}, with "
                f"{sum(map(len, self.repeated_shots))} images."
            )
        if self.leaks:
            resolution = (
                "They were KEPT (--keep-leaks), so scores are biased upward."
                if self.keeps_leaks
                else f"{len(self.removed)} images were removed from the training or validation split."
            )
            lines.append(f"Images or leaves that appear in more than one split: {len(self.leaks)}. {resolution}")
        if not (self.unreadable or self.exact_duplicates or self.near_duplicates or self.leaks):
            lines.append("No unreadable files, duplicates or leaks were found.")
        return list(map(escape_unprintable, lines))


def audit_images(images: LabeledImages, groups: ImageGroups) -> Audit:
    """Return the findings about `images` in the splits that the manifest declares, before any leak is removed."""
    paths, digests = images.paths, images.cache.digests
    digest_ids = np.unique(np.array(digests, "S16"), return_inverse=True)[1]
    return Audit(
        dataset=images.source.name,
        synthetic=images.source.synthetic,
        credit=images.source.credit,
        classes=images.class_names,
        healthy=images.healthy_class_names,
        counts=count_images_per_class(images.class_names, images.labels, images.select_declared_split()),
        unreadable=list(images.unreadable_reasons),
        unreadable_reasons=images.unreadable_reasons,
        ignored=images.ignored_paths,
        exact_duplicates=_list_group_paths(digest_ids, paths),
        near_duplicates=_list_group_paths(groups.duplicate_ids, paths, differing_in=digest_ids),
        repeated_shots=_list_group_paths(groups.subject_ids, paths, differing_in=groups.duplicate_ids),
        label_conflicts=_list_group_paths(groups.duplicate_ids, paths, differing_in=images.labels),
        leaks=_list_group_paths(groups.group_ids, paths, differing_in=images.declared_split_ids),
        notes=images.notes,
        is_builtin=images.source.is_builtin,
        differs_from_official=images.differs_from_official,
        layout=images.layout,
    )


def count_images_per_class(class_names: Sequence[str], labels: Indices, split: Split) -> dict[str, dict[str, int]]:
    """Return the image count by split name, then by class name."""
    counts = {name: np.bincount(labels[getattr(split, name)], minlength=len(class_names)) for name in SPLIT_NAMES}
    return {name: dict(zip(class_names, count.tolist(), strict=True)) for name, count in counts.items()}


def _list_group_paths(group_ids: Indices, paths: Sequence[str], differing_in: Indices | None = None) -> list[list[str]]:
    """Return the sorted paths of each group of two or more images.

    With `differing_in` (one value per image), return only the groups that contain more than one distinct value.
    """
    members = defaultdict(list)
    for index in np.flatnonzero(np.bincount(group_ids)[group_ids] > 1).tolist():
        members[group_ids[index]].append(index)
    selected = [group for group in members.values() if differing_in is None or len(set(differing_in[group])) > 1]
    return sorted(sorted(paths[index] for index in group) for group in selected)
