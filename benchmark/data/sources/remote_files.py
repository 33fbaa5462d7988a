"""Files on the hosts that publish data sets. Each host's client is imported only for a download."""

from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import requests

from ...errors import LeafbenchError
from ...utils.network_errors import get_http_status
from .http_transfer import check_size_limit, transfer_file


class RemoteFile(Protocol):
    """`str()` describes the file in messages."""

    def fetch(self, directory: Path, max_bytes: int) -> Path:
        """Download into `directory`, which may hold an interrupted download, and return the file's path."""


@dataclass(frozen=True)
class HttpFile:
    url: str

    def __str__(self) -> str:
        return self.url

    def fetch(self, directory: Path, max_bytes: int) -> Path:
        return transfer_file(lambda: self.url, directory, max_bytes)


@dataclass(frozen=True)
class HubFile:
    """A file in a data set repository on the Hugging Face Hub, or on the mirror in HF_ENDPOINT."""

    repository: str
    revision: str
    filename: str

    def __str__(self) -> str:
        return f"{self.filename} of the Hugging Face data set {self.repository}"

    def fetch(self, directory: Path, max_bytes: int) -> Path:
        from huggingface_hub import hf_hub_download

        path = Path(
            hf_hub_download(
                self.repository, self.filename, repo_type="dataset", revision=self.revision, local_dir=directory
            )
        )
        check_size_limit(path.stat().st_size, max_bytes)
        return path


@dataclass(frozen=True)
class KaggleCompetitionArchive:
    """All files of a competition. `kagglehub.competition_download` would extract them, and does not retry."""

    competition: str

    def __str__(self) -> str:
        return f"the Kaggle competition {self.competition}"

    def fetch(self, directory: Path, max_bytes: int) -> Path:
        return transfer_file(self._request_signed_url, directory, max_bytes)

    def _request_signed_url(self) -> str:
        from kagglehub.clients import build_kaggle_client
        from kagglehub.config import get_kaggle_credentials
        from kagglesdk.competitions.types.competition_api_service import ApiDownloadDataFilesRequest

        if not get_kaggle_credentials():
            raise LeafbenchError("a Kaggle token is required in KAGGLE_API_TOKEN or ~/.kaggle/access_token")
        request = ApiDownloadDataFilesRequest()
        request.competition_name = self.competition
        try:
            with (
                build_kaggle_client() as client,
                client.competitions.competition_api_client.download_data_files(request) as response,
            ):
                return str(response.url)
        except requests.HTTPError as error:
            if (status := get_http_status(error)) in (401, 403):
                raise LeafbenchError(
                    f"the server returned HTTP status {status}. "
                    f"Check your Kaggle token, and accept the rules of {self.competition} on its page"
                ) from error
            raise
