"""Finds the images that a run refers to."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np

from ..data.containers import Container
from ..data.decoding import Pixels, UnreadableImageError, decode_image
from ..data.layouts.detection import open_dataset_container
from ..errors import LeafbenchError, MissingImagesError
from ..storage.predictions import ImageReferences
from ..utils.concurrency import map_in_threads
from ..utils.formatting import escape_unprintable
from ..utils.hashing import hash_bytes
from ..utils.path_index import DATASET_KEY, find_recorded_paths

_SAMPLED_FILE_COUNT = 20


def load_referenced_images(references: ImageReferences, image_size: int, data_paths: list[Path]) -> Pixels:
    """Decode the images, located by path and verified by digest. Without `data_paths`, search known data sets."""
    keys = list(zip(references.paths.tolist(), references.digests.tolist(), strict=True))
    images: dict[tuple[str, str], Pixels] = {}
    for data_path in data_paths or find_recorded_paths(DATASET_KEY):
        with suppress(LeafbenchError):
            container = open_dataset_container(data_path)
            missing = [key for key in keys if key not in images]
            raw_names = _index_raw_names(container, (path for path, _ in missing))
            decoded = map_in_threads(partial(_try_decode, container, raw_names, image_size), missing)
            images |= {key: pixels for key, pixels in zip(missing, decoded, strict=True) if pixels is not None}
        if len(images) == len(set(keys)):
            return np.stack([images[key] for key in keys])
    missing_path = next(key for key in keys if key not in images)[0]
    raise MissingImagesError(
        f"Verifying the export needs the run's images, but {missing_path} is missing or modified. Pass --data PATH."
    )


def find_referenced_files(container: Container, digest_by_path: Mapping[str, bytes]) -> list[str]:
    """Return the container's names for the paths that it has, or none if a sample of them has other contents."""
    raw_names = _index_raw_names(container, digest_by_path)
    digest_by_name = {
        name: digest
        for path, digest in digest_by_path.items()
        if (name := next(filter(container.get_change_token, _list_candidate_names(path, raw_names)), None))
    }
    names = list(digest_by_name)
    for name in names[:: max(1, len(names) // _SAMPLED_FILE_COUNT)]:
        with suppress(UnreadableImageError):
            if hash_bytes(container.read(name)) == digest_by_name[name]:
                return names
    return []


def _index_raw_names(container: Container, paths: Iterable[str]) -> dict[str, str]:
    """Return the container's names by their escaped form, which runs store, if any of `paths` has an escape."""
    return {escape_unprintable(name): name for name in container.names} if any("\\" in path for path in paths) else {}


def _list_candidate_names(path: str, raw_names: dict[str, str]) -> list[str]:
    # A domain mix prefixes each path with the name of its data set.
    return [raw_names.get(candidate, candidate) for candidate in (path, path.partition("/")[2])]


def _try_decode(
    container: Container, raw_names: dict[str, str], image_size: int, key: tuple[str, str]
) -> Pixels | None:
    path, digest = key
    for name in _list_candidate_names(path, raw_names):
        with suppress(UnreadableImageError):
            if hash_bytes(content := container.read(name)).hex() == digest:
                return decode_image(content, image_size)
    return None
