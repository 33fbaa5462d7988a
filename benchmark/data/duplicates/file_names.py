"""Finds the files whose names say that an augmentation tool derived them from one source image."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from ..splits import Indices

_ROBOFLOW_SUFFIX = re.compile(r"(?:[_-](?:jpe?g|png|bmp|webp|tiff?))?[.-]rf[.-][0-9a-f]{8,}.*")
_AUGMENTATION_SUFFIX = re.compile(
    r"(?:[_ -](?:(?:new)?\d{1,3}deg(?:flip(?:lr|tb))?|flip(?:ped|lr|tb|ud)?|[hv]flip|mirror(?:ed)?"
    r"|(?:rot|rotated?|aug|augmented)(?:[_-]?\d{1,4})?|new(?:grr|ggr|grl|pixel\d+))){1,8}$"
)
# A UUID or an MD5 digest identifies one image. A stem such as `1` or `IMG_0001` recurs in unrelated images.
_UNIQUE_ID = re.compile(r"[0-9a-f]{8}(?:-?[0-9a-f]{4}){3}-?[0-9a-f]{12}")
_MAX_PAIRS_PER_IMAGE = 8


def find_name_pairs(paths: Sequence[str], content_ids: Indices) -> tuple[Indices, Indices]:
    """Return two sorted arrays of pairs of `content_ids` (one ID per path) whose paths have the same source stem.

    In the first, the stem has a unique ID, which proves a common source. The second needs verification by content.
    """
    ids_by_stem, augmented_stems = defaultdict(set), set()
    for path, content_id in zip(paths, content_ids.tolist(), strict=True):
        stem = posixpath.splitext(posixpath.basename(path))[0].lower()
        source_stem = _AUGMENTATION_SUFFIX.sub("", _ROBOFLOW_SUFFIX.sub("", stem))
        ids_by_stem[source_stem].add(content_id)
        if source_stem != stem:
            augmented_stems.add(source_stem)
    unique_stems = set(filter(_UNIQUE_ID.search, augmented_stems))
    return (
        _list_pairs(ids_by_stem[stem] for stem in unique_stems),
        _list_pairs(ids_by_stem[stem] for stem in augmented_stems - unique_stems),
    )


def _list_pairs(id_sets: Iterable[set[int]]) -> Indices:
    """Return pairs that connect each set. Their count is linear in the size of the set."""
    pairs = {
        pair
        for ids in map(sorted, id_sets)
        for offset in range(1, _MAX_PAIRS_PER_IMAGE + 1)
        for pair in zip(ids, ids[offset:], strict=False)
    }
    return np.array(sorted(pairs), np.int64).reshape(-1, 2)
