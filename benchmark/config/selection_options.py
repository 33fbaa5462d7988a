"""The options of `leafbench select`."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from pathlib import Path

from ..errors import LeafbenchError
from .choices import FORMAT_BY_SUFFIX, check_choice, infer_export_format

PRECISIONS = ("fp32", "int8")
SELECTION_RUNTIMES = [name + end for name in FORMAT_BY_SUFFIX.values() for end in ("", "-fp32", "-int8")]


def parse_int8_tolerance(points: float | None) -> float | None:
    """Return the value of --int8-tolerance as a fraction."""
    if points is not None and not (isinstance(points, Real) and 0 <= float(points) <= 100):
        raise LeafbenchError(f"--int8-tolerance is {points!r}. It must be from 0 to 100 percentage points.")
    return None if points is None else float(points) / 100


def parse_runtime(runtime: str | None, export_path: Path | None) -> tuple[str, Sequence[str]]:
    """Return the format and the precisions to measure. Without `runtime`, the suffix of `export_path` decides."""
    if runtime is not None:
        check_choice("--runtime", runtime, SELECTION_RUNTIMES)
    format, _, precision = (runtime or "").partition("-")
    if export_path:
        format = infer_export_format(export_path, format or None, "--export")
    return format or "onnx", [precision] if precision else PRECISIONS


@dataclass(frozen=True, kw_only=True)
class SelectionOptions:
    format: str
    precisions: Sequence[str]
    max_latency_ms: float | None
    max_size_mb: float | None
    export_path: Path | None
    # The names of the study's rows to consider. Empty means all.
    models: Sequence[str]
    # A fraction. None is the default for the size of the validation set.
    int8_tolerance: float | None
    data_paths: list[Path]
    model_reference: str | None

    def __post_init__(self) -> None:
        for option, value in (("--max-latency-ms", self.max_latency_ms), ("--max-size-mb", self.max_size_mb)):
            if value is not None and not (isinstance(value, Real) and 0 < float(value) < math.inf):
                raise LeafbenchError(f"{option} is {value!r}. It must be a positive number.")
