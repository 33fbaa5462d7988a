import random
import socket
from dataclasses import replace
from unittest.mock import Mock

import pytest
from dataset_helpers import PLANTDOC_FILES, encode_zip, prepare_builtin_dataset
from factories import write_file

from leafbench import LeafbenchError
from leafbench.data.sources import plantdoc
from leafbench.data.sources.download import Download, download_file
from leafbench.data.sources.remote_files import HttpFile

ARCHIVE_CONTENT = encode_zip(PLANTDOC_FILES)
CONTENT = random.Random(0).randbytes(100_000)


@pytest.mark.parametrize(
    ("content", "overrides", "message"),
    [
        (404, {}, "HTTP status 404"),
        (503, {}, "HTTP status 503"),
        (b"<html>", {}, "not a directory, a zip"),
        (ARCHIVE_CONTENT, {}, "contains 41 images, expected 2,578"),
        (ARCHIVE_CONTENT, {"sha256": "0" * 64}, "checksum"),
        (ARCHIVE_CONTENT, {"max_bytes": 99}, "exceeds the limit"),
    ],
    ids=["404", "503", "not an archive", "wrong content", "checksum", "size"],
)
def test_download_file_reports_failure_and_caches_nothing(
    mock_download, download_directory, content, overrides, message
):
    mock_download(plantdoc, "ARCHIVE", content, **overrides)
    with pytest.raises(LeafbenchError, match=f"{message}.*--data"):
        prepare_builtin_dataset("plantdoc")
    assert not (download_directory / "plantdoc.zip").exists()
    assert not any(path.stat().st_size for path in download_directory.rglob("content"))


@pytest.fixture
def download(file_server, download_directory):
    file_server.routes["/file"] = CONTENT
    return Download(HttpFile(f"{file_server.url}/file"), "file.bin", max_bytes=len(CONTENT))


def test_download_file_rejects_html_page(file_server, download):
    file_server.content_type = "text/html"
    with pytest.raises(LeafbenchError, match="HTML page"):
        download_file(download)


@pytest.mark.parametrize("faults", [[0.97], [503, 429, 0.5], [0.1, 0.2, 0.3, 0.4, 0.5]])
def test_download_file_resumes_without_repeating_bytes(file_server, download, download_directory, faults):
    file_server.faults = list(faults)
    assert download_file(download).read_bytes() == CONTENT
    assert file_server.sent_bytes == len(CONTENT)
    assert {path.name for path in download_directory.iterdir()} <= {".lock", "file.bin"}


def test_download_file_restarts_if_server_ignores_range(file_server, download):
    file_server.supports_ranges, file_server.faults = False, [0.97]
    assert download_file(download).read_bytes() == CONTENT


def test_download_file_stops_retrying_without_progress(file_server, download):
    file_server.supports_ranges, file_server.faults = False, [0.5] * 9
    with pytest.raises(LeafbenchError, match="IncompleteRead"):
        download_file(download)
    assert len(file_server.requests) == 3


@pytest.mark.parametrize("new_content", [CONTENT, CONTENT[::-1]], ids=["unchanged", "changed"])
def test_download_file_resumes_earlier_call_only_if_file_is_unchanged(file_server, download, new_content):
    file_server.faults = [0.5, 404]
    with pytest.raises(LeafbenchError, match="404"):
        download_file(download)
    file_server.routes["/file"], file_server.sent_bytes = new_content, 0
    assert download_file(download).read_bytes() == new_content
    assert file_server.sent_bytes == len(CONTENT) // (2 if new_content == CONTENT else 1)


def test_download_file_keeps_complete_file_if_verification_is_interrupted(file_server, download):
    with pytest.raises(KeyboardInterrupt):
        download_file(replace(download, validate_file=Mock(side_effect=KeyboardInterrupt)))
    assert download_file(download).read_bytes() == CONTENT
    assert file_server.sent_bytes == len(CONTENT)


def test_download_file_names_refused_connection(download):
    with socket.socket() as unused_socket:
        unused_socket.bind(("127.0.0.1", 0))
        remote_file = HttpFile(f"http://127.0.0.1:{unused_socket.getsockname()[1]}/file")
        with pytest.raises(LeafbenchError, match="ConnectionRefusedError"):
            download_file(replace(download, remote_file=remote_file))


def test_download_file_uses_cached_file_without_request(file_server, download, download_directory):
    write_file(download_directory / "file.bin", b"cached")
    assert download_file(download).read_bytes() == b"cached"
    assert file_server.requests == []
