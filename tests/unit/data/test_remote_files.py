import os
import random
import subprocess
import sys
from dataclasses import replace
from hashlib import sha256

import pytest
from factories import write_file

from leafbench import LeafbenchError
from leafbench.data.sources import plantpathology, plantvillage
from leafbench.data.sources.download import download_file

CONTENT = random.Random(0).randbytes(100_000)
HUB_PATH = "/datasets/mohanty/PlantVillage/resolve/9e97599868962bd0079b8db4b7f1efa9185fa1e7"
KAGGLE_PATH = "/v1/competitions.CompetitionApiService/DownloadDataFiles"
KAGGLE_DOWNLOAD = replace(plantpathology.ARCHIVE, validate_file=None)


def test_hub_file_resumes_interrupted_transfer(hub_server, download_directory, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.DOWNLOAD_CHUNK_SIZE", 1000)
    hub_server.routes[f"{HUB_PATH}/data.zip"], hub_server.faults = CONTENT, [0.97]
    path = download_file(replace(plantvillage.ARCHIVE, sha256=sha256(CONTENT).hexdigest()))
    assert path == download_directory / "plantvillage.zip" and path.read_bytes() == CONTENT
    assert hub_server.sent_bytes == len(CONTENT)


def test_hub_file_reports_http_status(hub_server, download_directory):
    hub_server.routes[f"{HUB_PATH}/data.zip"] = 403
    with pytest.raises(LeafbenchError, match=r"mohanty/PlantVillage.*HTTP status 403.*--data"):
        download_file(plantvillage.ARCHIVE)


def test_hub_file_honors_hf_endpoint(file_server, download_directory, tmp_path):
    file_server.routes[f"{HUB_PATH}/leaf_grouping/leaf-map.json"] = b"{}"
    script = "from leafbench.data.sources.plantvillage import LEAF_MAP, download_file; download_file(LEAF_MAP)"
    environment = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
    environment |= {"HF_ENDPOINT": file_server.url, "HF_HOME": str(tmp_path / "hub")}
    subprocess.run([sys.executable, "-c", script], env=environment, check=True, timeout=120)
    assert (download_directory / "plantvillage-leaf-map.json").read_bytes() == b"{}"


@pytest.fixture
def kaggle_server(file_server, download_directory, tmp_path, monkeypatch):
    """Return a loopback server that replaces Kaggle, for a user without credentials."""
    for name in [name for name in os.environ if name.startswith(("KAGGLE_", "COLAB_"))]:
        monkeypatch.delenv(name)
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.setenv("KAGGLE_CONFIG_DIR", str(tmp_path / ".kaggle"))
    monkeypatch.setattr("kagglesdk.kaggle_http_client.get_endpoint", lambda _: file_server.url)
    file_server.routes |= {KAGGLE_PATH: f"{file_server.url}/archive.zip?signature=secret", "/archive.zip": CONTENT}
    return file_server


@pytest.mark.parametrize(
    ("environment", "files", "expected"),
    [
        ({"KAGGLE_API_TOKEN": "abc"}, {}, "Bearer abc"),
        ({"KAGGLE_API_TOKEN": "token.txt"}, {"token.txt": "abc\n"}, "Bearer abc"),
        ({}, {".kaggle/access_token": "abc\n"}, "Bearer abc"),
        ({"KAGGLE_USERNAME": "u", "KAGGLE_KEY": "k"}, {}, "Basic dTpr"),
        ({}, {".kaggle/kaggle.json": '{"username": "u", "key": "k"}'}, "Basic dTpr"),
    ],
)
def test_kaggle_archive_accepts_every_token_form(kaggle_server, tmp_path, monkeypatch, environment, files, expected):
    monkeypatch.chdir(tmp_path)
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    for name, text in files.items():
        write_file(tmp_path / name, text.encode())
    assert download_file(KAGGLE_DOWNLOAD).read_bytes() == CONTENT
    assert kaggle_server.requests[0].headers["Authorization"] == expected


def test_kaggle_archive_resumes_and_never_logs_signed_url(kaggle_server, monkeypatch, caplog):
    monkeypatch.setenv("KAGGLE_API_TOKEN", "abc")
    # The client opens the redirect's target once before each transfer.
    kaggle_server.faults = [None, 0.97]
    assert download_file(KAGGLE_DOWNLOAD).read_bytes() == CONTENT
    assert kaggle_server.requests[-1].headers["Range"] == "bytes=97000-"
    assert "Retrying" in caplog.text and "secret" not in caplog.text


def test_kaggle_archive_requires_token(kaggle_server):
    with pytest.raises(LeafbenchError, match="Kaggle token is required"):
        download_file(KAGGLE_DOWNLOAD)
    assert kaggle_server.requests == []


@pytest.mark.parametrize("status", [401, 403])
def test_kaggle_archive_suggests_accepting_rules(kaggle_server, monkeypatch, status):
    monkeypatch.setenv("KAGGLE_API_TOKEN", "abc")
    kaggle_server.routes[KAGGLE_PATH] = status
    with pytest.raises(LeafbenchError, match=f"{status}.*accept the rules"):
        download_file(KAGGLE_DOWNLOAD)


def test_kaggle_client_opens_no_connection_on_import(kaggle_server):
    script = """
import os, sys
sys.addaudithook(lambda event, _: os._exit(1) if event in ("socket.connect", "socket.getaddrinfo") else None)
import kagglehub
"""
    subprocess.run(
        [sys.executable, "-c", script], env=os.environ | {"KAGGLE_API_TOKEN": "abc"}, check=True, timeout=120
    )
