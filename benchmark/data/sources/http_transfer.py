"""An HTTP download that retries transient errors and resumes with range requests."""

import logging
import time
from collections.abc import Callable
from http import HTTPStatus
from pathlib import Path

import requests

from ...errors import LeafbenchError
from ...utils.filesystem import check_disk_space
from ...utils.logging import track_progress
from ...utils.network_errors import describe_network_error, get_http_status

# The delays between consecutive attempts that make no progress.
RETRY_DELAYS_SECONDS = (1, 2, 4, 8, 16)
TIMEOUT_SECONDS = 60
# A broken connection loses the incomplete chunk.
CHUNK_BYTES = 2**18

logger = logging.getLogger(__name__)


def transfer_file(resolve_url: Callable[[], str], directory: Path, max_bytes: int) -> Path:
    """Download into `directory`, resuming a partial file there, and return the file's path.

    `resolve_url` is called for every attempt, because signed URLs expire.
    """
    path = directory / "content"
    path.touch()
    largest_size, retry_count = path.stat().st_size, 0
    while True:
        try:
            _request_remaining_bytes(resolve_url(), path, max_bytes)
        except requests.RequestException as error:
            if (size := path.stat().st_size) > largest_size:
                largest_size, retry_count = size, 0
            if not _is_transient(error) or retry_count == len(RETRY_DELAYS_SECONDS):
                raise
            logger.warning(f"Download interrupted after {size:,} bytes ({describe_network_error(error)}). Retrying.")
            time.sleep(RETRY_DELAYS_SECONDS[retry_count])
            retry_count += 1
        else:
            return path


def check_size_limit(size: int, max_bytes: int) -> None:
    if size > max_bytes:
        raise LeafbenchError(f"the file size exceeds the limit of {max_bytes:,} bytes")


def _is_transient(error: requests.RequestException) -> bool:
    status = get_http_status(error)
    return status is None or status >= 500 or status in (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)


def _request_remaining_bytes(url: str, path: Path, max_bytes: int) -> None:
    """Complete the file at `path`. It is overwritten if the server ignores the range or the remote file has changed."""
    etag_path = path.with_name("etag")
    etag = etag_path.read_text() if etag_path.exists() else ""
    headers = {"Accept-Encoding": "identity"}
    # Only a strong ETag guarantees that both parts belong to the same file.
    if (offset := path.stat().st_size) and etag.startswith('"'):
        headers |= {"Range": f"bytes={offset}-", "If-Range": etag}
    with requests.get(url, headers=headers, stream=True, timeout=TIMEOUT_SECONDS) as response:
        if response.status_code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE and "Range" in headers:
            # No bytes remain: the previous process was interrupted during verification.
            return
        response.raise_for_status()
        if "text/html" in response.headers.get("Content-Type", ""):
            raise LeafbenchError("the server returned an HTML page instead of the file")
        if response.status_code != HTTPStatus.PARTIAL_CONTENT:
            offset = path.write_bytes(b"")
            etag_path.write_text(response.headers.get("ETag", ""))
        remaining_bytes = int(response.headers.get("Content-Length", 0))
        check_size_limit(offset + remaining_bytes, max_bytes)
        check_disk_space(path.parent, remaining_bytes, "downloaded files")
        with path.open("ab") as file, track_progress("Downloading", remaining_bytes or None) as advance_progress:
            for chunk in response.iter_content(CHUNK_BYTES):
                check_size_limit(file.tell() + len(chunk), max_bytes)
                advance_progress(file.write(chunk))
