"""Reads and writes versioned JSON records and NumPy archives. Neither executes pickled code."""

import io
import json
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import ValidationError

from ..errors import CorruptRecordError
from ..utils.filesystem import write_bytes, write_text
from .migrations import FORMAT_VERSION, check_format_version, migrate_record
from .schemas import Record

Arrays = dict[str, NDArray[Any]]


def build_corruption_error(path: Path, cause: object) -> CorruptRecordError:
    return CorruptRecordError(f"{path} is missing or corrupt ({cause}). Rerun the command that created it.")


def serialize_record(record: Record) -> str:
    return json.dumps({"format_version": FORMAT_VERSION, **record.model_dump()}, indent=1, ensure_ascii=False) + "\n"


def parse_record[R: Record](content: str | bytes, schema: type[R], path: Path) -> R:
    """Migrate and validate JSON `content`. `path` names its origin in errors."""
    try:
        values = json.loads(content)
        check_format_version(version := values["format_version"], path)
        return schema.model_validate(migrate_record(values, schema, version))
    except ValidationError as error:
        detail = error.errors()[0]
        raise build_corruption_error(path, f"{'.'.join(map(str, detail['loc']))}: {detail['msg']}") from error
    except KeyError as error:
        raise build_corruption_error(path, f"missing key {error}") from error
    except (ValueError, TypeError, AttributeError) as error:
        raise build_corruption_error(path, error) from error


def write_record(path: Path, record: Record) -> None:
    write_text(path, serialize_record(record))


def read_record[R: Record](path: Path, schema: type[R]) -> R:
    try:
        return parse_record(path.read_bytes(), schema, path)
    except FileNotFoundError as error:
        raise build_corruption_error(path, "file not found") from error


def write_arrays(path: Path, arrays: Arrays) -> None:
    np.savez_compressed(content := io.BytesIO(), allow_pickle=False, **arrays)
    write_bytes(path, content.getvalue())


def read_arrays(path: Path) -> Arrays:
    try:
        with np.load(path, allow_pickle=False) as file:
            return dict(file)
    except (FileNotFoundError, ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise build_corruption_error(path, type(error).__name__) from error
