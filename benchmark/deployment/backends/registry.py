"""The registry of export formats, used by export, prediction and profiling."""

from pathlib import Path

from ...errors import CorruptRecordError, LeafbenchError
from .base import ExportBackend, ExportSession
from .onnx import OnnxBackend
from .openvino import OpenVinoBackend

BACKENDS: dict[str, ExportBackend] = {"onnx": OnnxBackend(), "openvino": OpenVinoBackend()}


def find_backend_by_suffix(path: Path) -> ExportBackend | None:
    return next((backend for backend in BACKENDS.values() if backend.suffix == path.suffix.lower()), None)


def get_default_export_path(directory: Path, backend: ExportBackend) -> Path:
    return directory / f"model{backend.suffix}"


def resolve_output_path(path: Path, backend: ExportBackend) -> Path:
    """Return the file to write for `path`, which is a directory if it exists as one or has no suffix."""
    return get_default_export_path(path, backend) if path.is_dir() or not path.suffix else path


def load_export(path: Path) -> ExportSession:
    backend = find_backend_by_suffix(path) or BACKENDS["onnx"]
    try:
        if not backend.has_intact_weights(path):
            raise CorruptRecordError(
                f"The weights of {path} are corrupt or modified: the checksum differs. Copy or export the model again."
            )
        return backend.load_session(path)
    except LeafbenchError:
        raise
    except Exception as error:
        raise LeafbenchError(
            f"{path} is not a run directory or a complete exported model (an .xml file needs its .bin file)."
        ) from error
