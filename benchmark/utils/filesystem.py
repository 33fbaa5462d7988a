"""Atomic writes, directory locks and the cache directory."""

import logging
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

from filelock import FileLock, Timeout
from platformdirs import user_cache_path

from ..errors import LeafbenchError

PathLike = str | Path

logger = logging.getLogger(__name__)


def get_cache_path() -> Path:
    """Return the root of the cache, which may not exist yet."""
    return Path(os.environ.get("LEAFBENCH_CACHE") or user_cache_path("leafbench")).expanduser()


def get_cache_directory(name: str) -> Path:
    """Return the cache subdirectory `name`, creating it if necessary."""
    directory = get_cache_path() / name
    directory.mkdir(parents=True, exist_ok=True)
    return directory


def check_disk_space(cache_directory: Path, required_bytes: int, description: str) -> None:
    if required_bytes > (free_bytes := shutil.disk_usage(cache_directory).free):
        raise LeafbenchError(
            f"The {description} need {required_bytes / 1e9:.1f} GB, but {cache_directory} has "
            f"{free_bytes / 1e9:.1f} GB free. Free disk space, or set LEAFBENCH_CACHE to a directory on another disk."
        )


def sanitize_filename(name: str) -> str:
    return re.sub(r"[^\w.+-]+", "_", name).strip(".") or "_"


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path, which is flushed and renamed to `path` if the context exits normally."""
    path.parent.mkdir(parents=True, exist_ok=True)
    # The unique name lets concurrent writers of one path both succeed.
    temporary_path = path.with_name(f".{uuid4().hex}.partial")
    try:
        yield temporary_path
        with temporary_path.open("r+b") as file:
            os.fsync(file.fileno())
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes) -> None:
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(content)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode(errors="backslashreplace"))


def copy_file(source: Path, destination: Path) -> None:
    with write_atomically(destination) as temporary_path:
        shutil.copyfile(source, temporary_path)


@contextmanager
def lock_directory(directory: Path) -> Iterator[None]:
    """Hold an exclusive lock on `directory`. The operating system releases the lock of a killed process."""
    directory.mkdir(parents=True, exist_ok=True)
    lock = FileLock(directory / ".lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        logger.info(f"Waiting for another process to release {directory}.")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()
