from dataclasses import replace

import pytest
from dataset_helpers import THREE_SPLIT_FILES, read_split_contents
from factories import write_files

from leafbench.data.sources import http_transfer
from leafbench.data.sources.remote_files import HttpFile


@pytest.fixture(scope="session")
def expected_contents(tmp_path_factory):
    """The split contents of THREE_SPLIT_FILES in the plain SPLIT/CLASS/ layout."""
    return read_split_contents(write_files(tmp_path_factory.mktemp("reference"), THREE_SPLIT_FILES))


@pytest.fixture
def download_directory(tmp_path, monkeypatch):
    """Return an empty download cache, and remove the delay between retries."""
    monkeypatch.setenv("LEAFBENCH_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(http_transfer, "RETRY_DELAYS_SECONDS", (0, 0))
    monkeypatch.setattr(http_transfer, "CHUNK_BYTES", 1000)
    return tmp_path / "cache" / "downloads"


@pytest.fixture
def mock_download(file_server, download_directory, monkeypatch):
    """Return a function that redirects one Download constant to `file_server`, and returns the list of requests."""

    def mock(module, name, content, **overrides):
        file_server.routes[f"/{name}"] = content
        remote_file = HttpFile(f"{file_server.url}/{name}")
        monkeypatch.setattr(module, name, replace(getattr(module, name), remote_file=remote_file, **overrides))
        return file_server.requests

    return mock
