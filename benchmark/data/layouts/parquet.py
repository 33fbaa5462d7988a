"""Reads Parquet files, whose image column holds either paths or, as on Hugging Face, the encoded images."""

import json
import posixpath
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from threading import Lock
from typing import Any

import pyarrow as pa
from pyarrow.parquet import ParquetFile

from ...errors import LeafbenchError
from ...utils.formatting import format_name_list
from ..containers import MAX_FILE_COUNT, Container, DirectoryContainer, ZipContainer
from ..decoding import UnreadableImageError
from ..unpack_cache import get_unpacked_file, limit_unpacked_size
from .label_source import LabelSource
from .table import Row, Table, format_cell

_EMBEDDED_NAME_PATTERN = re.compile(r"(?P<file>.+\.parquet)/(?P<column>[^/]+)/(?P<row>\d+)", re.IGNORECASE)
_IMAGES_PER_BATCH = 16
# The ClassLabel value of Hugging Face's unlabeled images.
_UNLABELED_ID = -1


class EmbeddedImageContainer(Container):
    """The files of `base`. It also reads the images inside Parquet files, by the name FILE.parquet/COLUMN/ROW."""

    def __init__(self, base: Container) -> None:
        super().__init__(base.location)
        self.base = base
        self._archives: dict[tuple[str, str], Container] = {}
        self._lock = Lock()

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return type(self), (self.base,)

    def get_change_token(self, name: str) -> str | None:
        match = _EMBEDDED_NAME_PATTERN.fullmatch(name)
        return self.base.get_change_token(match["file"] if match else name)

    def _iterate_names(self) -> Iterator[str]:
        return iter(self.base.names)

    def _get_file_size(self, name: str) -> int:
        container, name = self._locate_file(name)
        return container._get_file_size(name)

    def _read_bytes(self, name: str) -> bytes:
        container, name = self._locate_file(name)
        return container._read_bytes(name)

    def _locate_file(self, name: str) -> tuple[Container, str]:
        match = _EMBEDDED_NAME_PATTERN.fullmatch(name)
        if not match or not (token := self.get_change_token(name)):
            return self.base, name
        key = match["file"], match["column"]
        # Parquet has no random access to rows, so the column is copied to an uncompressed zip archive once.
        with self._lock:
            if key not in self._archives:
                write_archive = partial(_write_image_archive, self.base, *key)
                path = get_unpacked_file(self.location.resolve().joinpath(*key), token, write_archive)
                self._archives[key] = ZipContainer(path)
        return self._archives[key], match["row"]


def read_parquet_tables(source: LabelSource) -> list[Table]:
    """Return the table of a Parquet file, with Hugging Face's class IDs replaced by their names."""
    with _open_parquet(source.container, source.name) as file:
        schema, row_count = file.schema_arrow, file.metadata.num_rows
        if row_count > MAX_FILE_COUNT:
            raise LeafbenchError(f"{source.path} exceeds the limit of {MAX_FILE_COUNT:,} rows. Use a subset.")
        image_columns = [field.name for field in schema if _is_image_type(field.type)]
        values = file.read([name for name in schema.names if name not in image_columns]).to_pydict()
        for name in image_columns:
            values[name] = _list_image_cells(file, source, name)
        features = json.loads((schema.metadata or {}).get(b"huggingface", "{}")).get("info", {}).get("features", {})
    for name, feature in features.items():
        if name in values and (class_names := _get_class_names(feature)):
            values[name] = [_decode_class_ids(value, class_names, source) for value in values[name]]
    rows = [
        Row(number, list(map(format_cell, row))) for number, row in enumerate(zip(*values.values(), strict=True), 1)
    ]
    return [Table([Row(0, list(values)), *rows])]


def check_single_configuration(names: list[str], directories: set[str]) -> None:
    """Raise an error if the Parquet files `names` are in several `directories`, which are versions of one data set."""
    if len(directories) > 1:
        raise LeafbenchError(
            f"The Parquet files {format_name_list(names, 3)} belong to several configurations: "
            f"{format_name_list(sorted(directories))}. Choose one, such as --labels '{min(directories)}/*.parquet'."
        )


@contextmanager
def _open_parquet(container: Container, name: str) -> Iterator[Any]:
    is_on_disk = isinstance(getattr(container, "base", container), DirectoryContainer)
    try:
        input_file = container.location / name if is_on_disk else pa.BufferReader(container.read(name))
        with ParquetFile(input_file, buffer_size=2**20, pre_buffer=False) as file:
            yield file
    except (pa.ArrowException, UnreadableImageError, json.JSONDecodeError) as error:
        raise LeafbenchError(f"Cannot read {container.location / name} as Parquet: {error}") from error


def _is_image_type(data_type: Any) -> bool:
    if pa.types.is_struct(data_type):
        return "bytes" in data_type.names
    return bool(pa.types.is_binary(data_type) or pa.types.is_large_binary(data_type))


def _list_image_cells(file: Any, source: LabelSource, column: str) -> list[str]:
    """Return the name of each embedded image, or the paths if the column embeds none."""
    for batch in file.iter_batches(1, columns=[column]):
        first_image = batch.column(0)[0].as_py()
        if isinstance(first_image, dict) and not first_image["bytes"] and first_image.get("path"):
            return [(image or {}).get("path", "") for image in file.read([column]).column(0).to_pylist()]
        break
    return [f"{posixpath.basename(source.name)}/{column}/{row}" for row in range(file.metadata.num_rows)]


def _get_class_names(feature: Any) -> list[str]:
    """Return the names of a ClassLabel feature, or of a list of them."""
    if isinstance(feature, list):
        return _get_class_names(feature[0])
    return _get_class_names(feature["feature"]) if "feature" in feature else list(feature.get("names") or [])


def _decode_class_ids(value: Any, class_names: list[str], source: LabelSource) -> object:
    if isinstance(value, list):
        return [_decode_class_ids(item, class_names, source) for item in value]
    if value is None or value == _UNLABELED_ID:
        return None
    if value not in range(len(class_names)):
        raise LeafbenchError(f"{source.path} has the class ID {value!r}, but only {len(class_names)} class names.")
    return class_names[value]


def _write_image_archive(container: Container, name: str, column: str, output_path: Path) -> None:
    with _open_parquet(container, name) as file, zipfile.ZipFile(output_path, "w") as archive:
        batches = file.iter_batches(_IMAGES_PER_BATCH, columns=[column])
        images = (image for batch in batches for image in batch.column(0).to_pylist())
        contents = ((image["bytes"] if isinstance(image, dict) else image) or b"" for image in images)
        for row, content in enumerate(limit_unpacked_size(contents, container.location / name)):
            archive.writestr(str(row), content)
