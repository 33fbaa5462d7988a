"""Finds the target's images that duplicate a model's training or validation images."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...data.containers import Container, is_image_candidate
from ...data.duplicates.keypoint_cache import KeypointCache
from ...data.duplicates.overlap import ImageSelection, find_overlap
from ...data.image_cache import ImageCache
from ...data.layouts.detection import open_dataset_container
from ...data.splits import Indices
from ...deployment.image_lookup import find_referenced_files
from ...errors import LeafbenchError
from ...storage.run_store import RunStore
from ...utils.formatting import escape_unprintable, format_name_list
from ...utils.path_index import DATASET_KEY, find_recorded_paths
from .sources import FinishedRun, SourceModel
from .target import Target


class Overlap(NamedTuple):
    # One flag for each of the given indices.
    is_duplicate: NDArray[np.bool_]
    # Whether the training images of at least one model were compared.
    is_checked: bool
    # One sentence for each limit of the check.
    limits: list[str]


@dataclass
class _TrainingImages:
    """The training and validation images of all models."""

    target: Target
    data_paths: Sequence[Path]
    digests: set[bytes] = field(default_factory=set)
    # The images that were found outside the target.
    selections: list[ImageSelection] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._found_digests = set(self.target.dataset.digests)

    def add_target_split(self) -> None:
        dataset = self.target.dataset
        self.digests.update(dataset.digests[index] for index in (*dataset.split.train, *dataset.split.val))

    def add_run(self, run: FinishedRun) -> str | None:
        """Add the run's images, and return what could not be checked, as the predicate of a sentence."""
        if self.target.has_split_of(run.record.metadata):
            self.add_target_split()
            return None
        scores, dataset_name = run.directory.read_scores(run.record), run.record.dataset
        references = (scores.validation_images, scores.training_images or scores.calibration_images)
        digest_by_path = {
            path: bytes.fromhex(digest)
            for paths, digests in references
            for path, digest in zip(paths.tolist(), digests.tolist(), strict=True)
        }
        self.digests.update(digest_by_path.values())
        image_size = run.record.settings.recipe.image_size
        if scores.training_images is None:
            unused_paths = {*scores.test.image_paths.tolist(), *_read_removed_paths(run)}
            if self._add_other_files(digest_by_path, unused_paths, image_size):
                return (
                    f"the run does not list its training images, so all other files of {dataset_name} than its test "
                    "images were taken as training images"
                )
            return (
                f"{dataset_name} was not found (pass --data PATH), and the run lists only {len(digest_by_path):,} of "
                "its training and validation images. Only byte-identical copies of those were checked"
            )
        for container in self._open_containers():
            if not (missing := {k: v for k, v in digest_by_path.items() if v not in self._found_digests}):
                break
            self._add_files(container, find_referenced_files(container, missing), image_size, set(missing.values()))
        if missing_count := len(set(digest_by_path.values()) - self._found_digests):
            return (
                f"{missing_count:,} training and validation images of {dataset_name} were not found (pass --data "
                "PATH), so only byte-identical copies of them were checked, and no resized or edited copies"
            )
        return None

    def add_data_paths(self) -> None:
        """Add all images of `data_paths`, or the target's own training split if a path is the target's."""
        for container in map(open_dataset_container, self.data_paths):
            if container.location.resolve() == self.target.images.cache.container.location.resolve():
                self.add_target_split()
            else:
                names = list(filter(is_image_candidate, container.names))
                if not self._add_files(container, names, self.target.images.cache.size):
                    raise LeafbenchError(f"--data {container.location} contains no readable image files.")

    def _add_other_files(self, digest_by_path: dict[str, bytes], unused_paths: set[str], image_size: int) -> bool:
        """Add the files beside the known images, except `unused_paths`. Return whether all known images were found."""
        # A domain mix prefixes each path with the name of its data set.
        unprefixed_paths = {path.partition("/")[2] for path in unused_paths}
        missing = dict(digest_by_path)
        for container in self._open_containers():
            if names := set(find_referenced_files(container, missing)):
                is_prefixed = names.isdisjoint(missing)
                excluded = unused_paths | unprefixed_paths if is_prefixed else unused_paths
                names.update(filter(is_image_candidate, container.names))
                names = {name for name in names if escape_unprintable(name) not in excluded}
                found = self._add_files(container, sorted(names), image_size)
                if not (missing := {path: digest for path, digest in missing.items() if digest not in found}):
                    return True
        return False

    def _open_containers(self) -> Iterator[Container]:
        yield from map(open_dataset_container, self.data_paths)
        for path in find_recorded_paths(DATASET_KEY):
            with suppress(LeafbenchError):
                yield open_dataset_container(path)

    def _add_files(
        self, container: Container, names: list[str], image_size: int, expected: set[bytes] | None = None
    ) -> set[bytes]:
        """Add the readable files `names` whose digest is in `expected`, if it is given. Return their digests."""
        if not names:
            return set()
        with closing(KeypointCache()) as keypoint_cache:
            cache = ImageCache(container, names, image_size, keypoint_cache=keypoint_cache)
        digests = set(cache.digests) if expected is None else expected.intersection(cache.digests)
        new_digests = digests - self._found_digests
        if new_indices := [index for index, digest in enumerate(cache.digests) if digest in new_digests]:
            self.selections.append((cache, np.array(new_indices, np.int64)))
        self.digests |= digests
        self._found_digests |= digests
        return digests


def find_training_overlap(
    target: Target, indices: Indices, models: list[SourceModel], data_paths: Sequence[Path]
) -> Overlap:
    """Return which of the target's images `indices` any of `models` has seen, or has seen a duplicate of."""
    training, titles_by_limit = _TrainingImages(target, data_paths), defaultdict(list)
    limit_by_fingerprint: dict[str, str | None] = {}
    for model in models:
        for run in model.training_runs:
            if (fingerprint := run.record.data_fingerprint) not in limit_by_fingerprint:
                limit_by_fingerprint[fingerprint] = training.add_run(run)
            titles_by_limit[limit_by_fingerprint[fingerprint]].append(model.title)
    unknown_titles = []
    for model in (model for model in models if not model.training_runs):
        if model.metadata and target.has_split_of(model.metadata):
            training.add_target_split()
        else:
            unknown_titles.append(model.title)
    if unknown_titles and data_paths:
        training.add_data_paths()
        titles_by_limit["the training images are unknown, and were taken to be those of --data"] = unknown_titles
    elif unknown_titles:
        limit = (
            "the training images are unknown, so duplicates of them were not checked, and any among the scored images "
            "inflate the accuracy. Pass the training images with --data PATH"
        )
        titles_by_limit[limit] = unknown_titles

    dataset = target.dataset
    is_seen = np.array([digest in training.digests for digest in dataset.digests])
    if training.selections:
        is_seen[indices] |= find_overlap((target.images.cache, indices), training.selections)
    limits = [
        f"For {format_name_list(dict.fromkeys(titles))}, {limit}." for limit, titles in titles_by_limit.items() if limit
    ]
    # The target's groups also link the images that only its label file declares to be of one leaf.
    return Overlap(np.isin(dataset.groups[indices], dataset.groups[is_seen]), bool(training.digests), limits)


def _read_removed_paths(run: FinishedRun) -> list[str]:
    """Return the paths that the run's study removed from training as leaks, or none if the study is not found."""
    for store in map(RunStore, run.directory.path.resolve().parents[:4]):
        with suppress(LeafbenchError):
            return store.read_study().audit.removed
    return []
