"""The files of one exported model: the model file, and OpenVINO's weights file beside it."""

from pathlib import Path

from ..utils.filesystem import copy_file
from ..utils.hashing import hash_file


def list_export_files(path: Path) -> list[Path]:
    """Return the files of the export at `path`, with `path` last."""
    return [path.with_suffix(".bin"), path] if path.suffix.lower() == ".xml" else [path]


def hash_export(path: Path) -> dict[str, str]:
    """Return the SHA-256 digest of each existing file of the export, by name."""
    return {file.name: hash_file(file) for file in list_export_files(path) if file.is_file()}


def count_export_bytes(path: Path) -> int:
    return sum(file.stat().st_size for file in list_export_files(path))


def copy_export(source: Path, destination: Path) -> None:
    for source_file, destination_file in zip(list_export_files(source), list_export_files(destination), strict=True):
        copy_file(source_file, destination_file)
