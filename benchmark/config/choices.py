"""The valid values of options, available without heavy imports so that a typo is reported at once.

Tests compare these names with their registries, which import NumPy or torch.
"""

from collections.abc import Collection
from pathlib import Path

from ..errors import LeafbenchError
from ..utils.formatting import format_suggestion

DATASET_NAMES = ("demo", "plantdoc", "plantvillage", "plantvillage-fruit", "plantpathology")
LAYOUT_NAMES = ("directories", "csv", "excel", "json", "lists", "parquet")
RUNTIME_NAMES = ("eager", "cuda-graph", "onnx", "onnx-int8", "openvino", "openvino-bf16", "openvino-int8")
FORMAT_BY_SUFFIX = {".onnx": "onnx", ".xml": "openvino"}
_DEVICE_TYPES = ("cpu", "cuda", "mps", "auto")


def check_choice(option: str, value: object, choices: Collection[str]) -> None:
    if value not in choices:
        suggestion = format_suggestion(str(value), choices)
        raise LeafbenchError(f"{option} is {value!r}.{suggestion} Use one of {', '.join(choices)}.")


def check_dataset_name(dataset: str) -> None:
    """Reject a value of --dataset that is neither a built-in name nor an existing path."""
    if dataset.lower() not in DATASET_NAMES and not (dataset and Path(dataset).expanduser().exists()):
        raise LeafbenchError(
            f"The data set {dataset!r} is not an existing directory, archive or label file, "
            f"nor one of {', '.join(DATASET_NAMES)}.{format_suggestion(dataset, DATASET_NAMES)}"
        )


def check_device_type(device: object) -> None:
    """Reject an unknown type of device. `resolve_device` checks that the machine has the device."""
    if device is not None and (device_type := str(device).lower().partition(":")[0]) not in _DEVICE_TYPES:
        suggestion = format_suggestion("cuda" if device_type == "gpu" else device_type, _DEVICE_TYPES)
        raise LeafbenchError(f"Device {device!r} is not available.{suggestion} Use cpu, cuda, cuda:N or mps.")


def is_export_file(name: str) -> bool:
    return Path(name).suffix.lower() in FORMAT_BY_SUFFIX


def infer_export_format(path: Path, format: str | None, option: str) -> str:
    """Return `format`, or else the format of the suffix of `path`, the value of `option`. A directory gets ONNX."""
    if format is not None:
        check_choice("--format", format, FORMAT_BY_SUFFIX.values())
    if path.is_dir() or not path.suffix:
        return format or "onnx"
    suffixes = [suffix for suffix, name in FORMAT_BY_SUFFIX.items() if format in (None, name)]
    if path.suffix.lower() not in suffixes:
        raise LeafbenchError(
            f"{f'For {format}, ' if format else ''}{option} must end in {' or '.join(suffixes)} or be a directory, "
            f"but is {path}.{format_suggestion(path.suffix, suffixes)}"
        )
    return FORMAT_BY_SUFFIX[path.suffix.lower()]
