"""Caches an uncompressed copy of each input that has no random access: compressed tar archives and Parquet columns."""

import logging
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from ..errors import LeafbenchError
from ..utils.filesystem import check_disk_space, get_cache_directory, lock_directory, write_atomically
from ..utils.hashing import hash_json

logger = logging.getLogger(__name__)

MAX_UNPACKED_BYTES = 2**40
_CACHE_NAME = "unpacked"


def get_unpacked_file(source_path: Path, change_token: str, write_file: Callable[[Path], None]) -> Path:
    """Return the cached copy of `source_path`. `write_file` replaces it whenever `change_token` changes."""
    directory = get_cache_directory(_CACHE_NAME) / hash_json(str(source_path))
    path = directory / hash_json(change_token)
    with lock_directory(directory):
        if not path.exists():
            for stale_path in (*directory.glob("[!.]*"), *directory.glob(".*.partial")):
                stale_path.unlink()
            logger.info(f"Unpacking {str(source_path)!r} into the cache.")
            with write_atomically(path) as temporary_path:
                write_file(temporary_path)
    return path


def limit_unpacked_size(chunks: Iterable[bytes], source_path: Path) -> Iterator[bytes]:
    """Yield `chunks`, and raise an error before they exceed MAX_UNPACKED_BYTES or the free disk space."""
    cache_directory, total_bytes = get_cache_directory(_CACHE_NAME), 0
    for chunk in chunks:
        total_bytes += len(chunk)
        check_unpacked_size(total_bytes, source_path)
        check_disk_space(cache_directory, len(chunk), f"remaining files of {source_path}")
        yield chunk


def check_unpacked_size(byte_count: int, source_path: Path) -> None:
    if byte_count > MAX_UNPACKED_BYTES:
        raise LeafbenchError(
            f"The uncompressed size of {source_path} exceeds the limit of {MAX_UNPACKED_BYTES // 2**40} TiB. "
            "Use a subset."
        )
