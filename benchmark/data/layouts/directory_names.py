"""Recognizes the names of directories that are not classes."""

import re
from functools import lru_cache

_AUXILIARY_PATTERN = re.compile(
    r"(train|val|test)?(masks?|segmentations?|segmentationclass|annotations?|labels|groundtruth|meta(data)?"
    r"|(tf)?records|thumbnails|unlabell?ed)(images)?"
)
_STORAGE_PATTERN = re.compile(
    r"(all|jpeg|train|val|test)?(images?|imgs?|photos?|pictures|data|dataset)((part)?\d+)?|(part|batch|shard|fold)\d+"
)


@lru_cache(maxsize=4096)
def is_auxiliary_directory(name: str) -> bool:
    """Return whether `name` denotes files that accompany the labeled images, such as `masks`."""
    return bool(_AUXILIARY_PATTERN.fullmatch(_strip_punctuation(name)))


@lru_cache(maxsize=4096)
def is_storage_directory(name: str) -> bool:
    """Return whether `name` denotes images of any class, such as `images` or `part_2`."""
    return bool(_STORAGE_PATTERN.fullmatch(_strip_punctuation(name)))


def _strip_punctuation(name: str) -> str:
    return re.sub(r"[\s_.-]", "", name.lower())
