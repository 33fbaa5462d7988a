"""A per-machine index of data set and model file paths, because records store no absolute path."""

import os
from pathlib import Path

from .filesystem import get_cache_directory, write_bytes
from .hashing import hash_json

DATASET_KEY = "data"


def record_path(key: str, path: Path) -> None:
    path = path.resolve()
    write_bytes(get_cache_directory("locations") / f"{hash_json(key)}-{hash_json(str(path))}", os.fsencode(path))


def find_recorded_paths(key: str) -> list[Path]:
    """Return the existing paths recorded under `key`, most recent first."""
    entries = get_cache_directory("locations").glob(f"{hash_json(key)}-*")
    paths = (Path(os.fsdecode(entry.read_bytes())) for entry in sorted(entries, key=lambda e: -e.stat().st_mtime))
    return [path for path in paths if path.exists()]
