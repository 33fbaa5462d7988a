"""The list of labeled files that a layout reader returns, before any image is decoded."""

import re
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from ..containers import Container

SPLIT_NAMES = ("train", "val", "test")

_SPLIT_ALIASES = {"train": "train|training|trn", "val": "val|valid|validate|validation|dev", "test": "test|testing|tst"}
_AFFIX_PATTERN = "(?:set|data|dataset|images|imgs|split|seg)*"


class Sample(NamedTuple):
    # The file's path in the container.
    name: str
    label: str
    split: str | None = None
    # Samples with the same group name, such as a leaf ID, stay in one split.
    group: str | None = None


@dataclass(frozen=True)
class Manifest:
    container: Container
    samples: list[Sample]
    # Image candidates that have no label.
    ignored: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    # Whether a built-in data set's files differ from its official release.
    differs_from_official: bool = False
    # How the files were read, as a phrase for the audit.
    layout: str = ""


@lru_cache(maxsize=4096)
def parse_split_name(text: str) -> str | None:
    """Return the member of SPLIT_NAMES for an alias such as `Train`, `valid` or `test_set`, or None."""
    normalized = re.sub(r"[\s_.-]", "", text.lower())
    for split_name, aliases in _SPLIT_ALIASES.items():
        if re.fullmatch(f"{_AFFIX_PATTERN}(?:{aliases}){_AFFIX_PATTERN}", normalized):
            return split_name
    return None
