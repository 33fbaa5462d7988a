"""The download cache: a file enters it only after it is complete and verified."""

import logging
import os
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from ...errors import LeafbenchError
from ...utils.filesystem import get_cache_directory, lock_directory
from ...utils.hashing import hash_file
from ...utils.network_errors import describe_network_error
from .remote_files import RemoteFile

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Download:
    remote_file: RemoteFile
    file_name: str
    max_bytes: int
    sha256: str | None = None
    # Raises LeafbenchError if the content is invalid. For files that have no stable checksum.
    validate_file: Callable[[Path], object] | None = None


def download_file(download: Download) -> Path:
    """Return the path of the cached file, downloading it first if it is missing."""
    cached_path = get_cache_directory("downloads") / download.file_name
    with lock_directory(cached_path.parent):
        if not cached_path.exists():
            logger.info(f"Downloading {download.remote_file}")
            try:
                _download_and_verify(download, cached_path)
            except Exception as error:
                cause = None if isinstance(error, LeafbenchError) else describe_network_error(error)
                raise LeafbenchError(
                    f"The download of {download.remote_file} failed: {(cause or str(error)).rstrip('.')}. "
                    "Retry, or download the file manually and pass --data PATH."
                ) from error
    return cached_path


def _download_and_verify(download: Download, cached_path: Path) -> None:
    # An interrupted transfer leaves this directory, so that the next call can resume.
    staging_directory = cached_path.with_name(f"{cached_path.name}.partial")
    staging_directory.mkdir(exist_ok=True)
    path = download.remote_file.fetch(staging_directory, download.max_bytes)
    try:
        if download.sha256 and hash_file(path) != download.sha256:
            raise LeafbenchError(f"the SHA-256 checksum differs from {download.sha256}")
        if download.validate_file:
            download.validate_file(path)
    except LeafbenchError:
        shutil.rmtree(staging_directory)
        raise
    with path.open("r+b") as file:
        os.fsync(file.fileno())
    path.replace(cached_path)
    shutil.rmtree(staging_directory)
