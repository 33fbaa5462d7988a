"""One read-only interface to a directory, a zip archive or a tar archive.

An archive's members are never extracted, so their names never reach the file system.
"""

import gzip
import io
import lzma
import os
import re
import stat
import tarfile
import weakref
import zipfile
import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import cached_property, partial
from pathlib import Path
from threading import Lock

from ..errors import LeafbenchError
from ..utils.filesystem import get_cache_path
from .decoding import UnreadableImageError
from .output_exclusion import exclude_output_files
from .unpack_cache import check_unpacked_size, get_unpacked_file, limit_unpacked_size

MAX_FILE_BYTES = 2**30
MAX_FILE_COUNT = 2_000_000
IMAGE_EXTENSION_PATTERN = r"\.(?:jpe?g|png|webp|tiff?|bmp|gif|avif|hei[cf]|p[pg]m|jp2)"

_ZIP_ENCRYPTED_FLAG = 0x1
_TAR_EXTENSION_PATTERN = re.compile(r"\.(tar(\.(gz|bz2|xz))?|tgz|tbz2|txz)$", re.IGNORECASE)
_TAR_ERRORS = (tarfile.TarError, EOFError, gzip.BadGzipFile, zlib.error, lzma.LZMAError)
_SYSTEM_NAMES = {"__macosx", "thumbs.db", "desktop.ini", "@eadir", "__pycache__", "$recycle.bin"}
_NON_IMAGE_PATTERN = re.compile(
    r"(\.([ct]sv|txt|jsonl?|xml|md|ya?ml|toml|ini|db|xlsx?|docx|pdf|html|py|ipynb|cache|log|xmp|aae|zip|gz|tar|mp4|mov"
    r"|np[yz]|pth?|xlsm|ods|numbers|parquet|arrow|tfrec(ords?)?|h5|pkl|mat|names|tex|svg|safetensors|onnx|tgz|bz2|xz|zst|rar|7z)|"
    r"(^|/)(licen[cs]e|readme))$",
    re.IGNORECASE,
)


def _is_hidden_or_system_name(component: str) -> bool:
    return (component.startswith(".") and component not in (".", "..")) or component.lower() in _SYSTEM_NAMES


def is_image_candidate(name: str) -> bool:
    """Return False for known non-image file names. The decoder classifies all other files by their content."""
    return not _NON_IMAGE_PATTERN.search(name)


def has_image_extension(text: str, *, anywhere: bool = False) -> bool:
    """Return whether `text` ends with the extension of an image format or, with `anywhere`, contains one."""
    return bool(re.search(IMAGE_EXTENSION_PATTERN + (r"\b" if anywhere else "$"), text, re.IGNORECASE))


def _normalize_member_name(member_name: str) -> str | None:
    """Return an archive member's relative POSIX path, or None for a directory, a hidden file or a system file."""
    *directories, file_name = member_name.replace("\\", "/").split("/")
    components = [*(directory for directory in directories if directory not in ("", ".")), file_name]
    return "/".join(components) if file_name and not any(map(_is_hidden_or_system_name, components)) else None


def _check_file_count(file_count: int, location: Path) -> None:
    if file_count > MAX_FILE_COUNT:
        raise LeafbenchError(f"{location} exceeds the limit of {MAX_FILE_COUNT:,} files. Use a subset.")


class Container(ABC):
    """A set of files, each addressed by its POSIX path relative to `location`."""

    def __init__(self, location: Path) -> None:
        self.location = location

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        """Open files cannot be pickled, so unpickling opens the container again."""
        return type(self), (self.location,)

    @cached_property
    def names(self) -> list[str]:
        """The sorted relative paths of all files except hidden files, system files and leafbench's output."""
        names = []
        for name in self._iterate_names():
            names.append(name)
            _check_file_count(len(names), self.location)
        return sorted(exclude_output_files(names, self._read_or_empty))

    def _read_or_empty(self, name: str) -> bytes:
        try:
            return self.read(name)
        except UnreadableImageError:
            return b""

    def read(self, name: str) -> bytes:
        """Return the content of file `name`, or raise UnreadableImageError."""
        try:
            if self._get_file_size(name) > MAX_FILE_BYTES:
                raise UnreadableImageError(f"file size exceeds the limit of {MAX_FILE_BYTES // 2**30} GiB")
            return self._read_bytes(name)
        except (FileNotFoundError, KeyError) as error:
            raise UnreadableImageError("file not found") from error
        except OSError as error:
            raise UnreadableImageError(f"read failed: {error.strerror}") from error
        except (zipfile.BadZipFile, zlib.error, tarfile.TarError, EOFError, NotImplementedError) as error:
            raise UnreadableImageError(f"decompression failed: {error}") from error

    @abstractmethod
    def get_change_token(self, name: str) -> str | None:
        """Return a string that changes whenever file `name` changes, or None if the file does not exist."""

    @abstractmethod
    def _iterate_names(self) -> Iterator[str]: ...

    @abstractmethod
    def _get_file_size(self, name: str) -> int: ...

    @abstractmethod
    def _read_bytes(self, name: str) -> bytes: ...


class DirectoryContainer(Container):
    def get_change_token(self, name: str) -> str | None:
        try:
            stat_result = (self.location / name).stat()
        except (OSError, ValueError):
            return None
        if stat.S_ISDIR(stat_result.st_mode):
            return None
        # The ctime detects a file that was replaced with its mtime preserved.
        return f"{stat_result.st_size} {stat_result.st_mtime_ns} {stat_result.st_ctime_ns}"

    def _iterate_names(self, prefix: str = "", ancestors: tuple[Path, ...] = ()) -> Iterator[str]:
        directory = (self.location / prefix).resolve()
        if directory in ancestors:  # symlink cycle
            return
        if prefix and directory == get_cache_path().resolve():
            return
        with os.scandir(directory) as entries:
            children = [entry for entry in entries if not _is_hidden_or_system_name(entry.name)]
        for child in children:
            if child.is_dir():
                yield from self._iterate_names(f"{prefix}{child.name}/", (*ancestors, directory))
            elif child.is_file() or child.is_symlink():
                yield prefix + child.name

    def _get_file_size(self, name: str) -> int:
        return (self.location / name).stat().st_size

    def _read_bytes(self, name: str) -> bytes:
        return (self.location / name).read_bytes()


class ZipContainer(Container):
    def __init__(self, location: Path) -> None:
        super().__init__(location)
        try:
            self._archive = zipfile.ZipFile(location, metadata_encoding="utf-8")
        except zipfile.BadZipFile as error:
            raise LeafbenchError(f"{location} is not a valid zip archive. Copy or download it again.") from error
        except UnicodeDecodeError as error:
            raise LeafbenchError(
                f"The member names in {location} are not UTF-8. Extract it and pass the directory."
            ) from error
        members = self._archive.infolist()
        check_unpacked_size(sum(member.file_size for member in members), location)
        if any(member.flag_bits & _ZIP_ENCRYPTED_FLAG for member in members):
            raise LeafbenchError(f"{location} is encrypted. Extract it and pass the directory.")
        self._members: dict[str, zipfile.ZipInfo] = {}
        for member in members:
            if name := _normalize_member_name(member.filename):
                # The zip format allows duplicate member names.
                self._members[f"{name} ({member.header_offset})" if name in self._members else name] = member

    def get_change_token(self, name: str) -> str | None:
        member = self._members.get(name)
        return f"{member.file_size} {member.CRC}" if member else None

    def _iterate_names(self) -> Iterator[str]:
        return iter(self._members)

    def _get_file_size(self, name: str) -> int:
        return self._members[name].file_size

    def _read_bytes(self, name: str) -> bytes:
        with self._archive.open(self._members[name]) as file:
            return file.read(MAX_FILE_BYTES)


class TarContainer(Container):
    def __init__(self, location: Path) -> None:
        super().__init__(location)
        self._archive_token = str(DirectoryContainer(location.parent).get_change_token(location.name))
        self._members: dict[str, tarfile.TarInfo] = {}
        # All members share the archive's file position.
        self._lock = Lock()
        try:
            self._archive = tarfile.open(self._get_uncompressed_path(), "r:", encoding="utf-8")  # noqa: SIM115
            weakref.finalize(self, self._archive.close)
            for member_count, member in enumerate(self._archive, 1):
                _check_file_count(member_count, location)
                # As in extraction, a later member replaces an earlier one of the same name.
                if not member.isdir() and (name := _normalize_member_name(member.name)):
                    self._members[name] = member
            # tarfile takes a truncated or corrupt header for the end of the archive.
            self._archive.fileobj.seek(self._archive.offset)
            if self._archive.fileobj.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
                raise tarfile.ReadError("the end-of-archive marker is missing")
        except _TAR_ERRORS as error:
            raise LeafbenchError(f"{location} is not a valid tar archive. Copy or download it again.") from error

    def get_change_token(self, name: str) -> str | None:
        # A tar archive has no checksum per member.
        return self._archive_token if name in self._members else None

    def _iterate_names(self) -> Iterator[str]:
        return iter(self._members)

    def _get_file_size(self, name: str) -> int:
        return self._members[name].size

    def _read_bytes(self, name: str) -> bytes:
        with self._lock:
            try:
                # A link is resolved inside the archive, never on the file system.
                file = self._archive.extractfile(self._members[name])
            except RecursionError as error:
                raise UnreadableImageError("symbolic link cycle") from error
            if file is None:
                raise UnreadableImageError("not a regular file")
            with file:
                file_size = file.seek(0, os.SEEK_END)
                file.seek(0)
                return file.read(min(file_size, MAX_FILE_BYTES))

    def _get_uncompressed_path(self) -> Path:
        """Return the archive, or a cached copy of it if it is compressed, which prevents random access."""
        with tarfile.open(self.location) as archive:
            if isinstance(stream := archive.fileobj, io.BufferedReader):
                return self.location

            def write_copy(output_path: Path) -> None:
                stream.seek(0)
                with output_path.open("wb") as file:
                    file.writelines(limit_unpacked_size(iter(partial(stream.read, 2**22), b""), self.location))

            return get_unpacked_file(self.location.resolve(), self._archive_token, write_copy)


def strip_extension(file_name: str) -> str:
    """Return `file_name` without its extension, which has two parts in `leaves.tar.gz`."""
    return (
        _TAR_EXTENSION_PATTERN.sub("", file_name) if _TAR_EXTENSION_PATTERN.search(file_name) else Path(file_name).stem
    )


def open_container(path: Path) -> Container:
    """Return the container for the directory, zip archive or tar archive at `path`."""
    if path.is_dir():
        return DirectoryContainer(path)
    if not path.exists():
        raise LeafbenchError(f"{path} does not exist.")
    if _TAR_EXTENSION_PATTERN.search(path.name):
        return TarContainer(path)
    if path.suffix.lower() == ".zip" or (path.suffix.lower() not in (".xlsx", ".ods") and zipfile.is_zipfile(path)):
        return ZipContainer(path)
    raise LeafbenchError(
        f"{path} is not a directory, a zip or tar archive, or a label file. "
        "Extract other archive formats, and save spreadsheets as .xlsx or CSV UTF-8."
    )
