"""Detects concurrent runs on one GPU, which invalidate training time measurements."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

import torch
from filelock import FileLock, Timeout

from ..utils.filesystem import get_cache_directory


@contextmanager
def register_device_use(device: torch.device) -> Iterator[Callable[[], bool]]:
    """Hold a lock file for `device`, and yield a function that returns whether another run is using the device.

    Only CUDA devices are tracked, because concurrent CPU runs may use separate cores.
    """
    if device.type != "cuda":
        yield lambda: False
        return
    lease_directory = get_cache_directory(f"gpus/{torch.cuda.get_device_properties(device).uuid}")
    lease_path = lease_directory / uuid4().hex
    try:
        with FileLock(lease_path):
            yield lambda: any(_is_locked(path) for path in lease_directory.iterdir() if path != lease_path)
    finally:
        lease_path.unlink(missing_ok=True)


def _is_locked(path: Path) -> bool:
    """Return whether a process holds the lock on `path`. A killed process leaves the file but releases the lock."""
    try:
        with FileLock(path, blocking=False):
            return False
    except Timeout:
        return True
