"""The records of `leafbench select` and of a profile of exported files, and their locations."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from pydantic import Field

from ..errors import CorruptRecordError
from ..utils.filesystem import sanitize_filename
from .run_store import RunStore
from .schemas import HardwareInfo, Record
from .serialization import read_record, write_record

BYTES_PER_MB = 10**6

Accuracy = Annotated[float, Field(ge=0, le=1)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]


class LatencySetup(Record):
    """The conditions that must be equal for two files' latencies to be comparable."""

    runtime: str
    runtime_version: str
    hardware: HardwareInfo


class LatencyRecord(Record):
    setup: LatencySetup
    latency_ms: Positive
    latency_median_ms: Positive
    latency_p95_ms: Positive
    timed_passes: Annotated[int, Field(gt=0)]
    # Whether other processes occupied the cores that the measurement needed.
    under_load: bool


class ExportSettings(Record):
    """Everything that determines an exported file. A stored file with equal settings is reused."""

    weights_id: str
    format: str
    precision: str
    # None for fp32, and for the default tolerance.
    int8_tolerance: float | None
    # The reference given as --model, without directories.
    model_reference: str | None
    versions: dict[str, str]


class ExportRecord(Record):
    """export.json: the measurements of the exported file beside it."""

    settings: ExportSettings
    # The SHA-256 digest of each file of the export.
    files: dict[str, str]
    size_bytes: Annotated[int, Field(gt=0)]
    images_checked: Annotated[int, Field(gt=0)]
    original_accuracy: Accuracy
    exported_accuracy: Accuracy
    agreement: Accuracy
    max_logit_difference: float
    # The requirement of `leafbench export` that the file does not meet.
    failure: str | None
    latency: LatencyRecord | None = None


class Candidate(Record):
    """One variant of a study in one precision."""

    model: str
    title: str
    precision: str
    # The exported run, relative to the study's directory.
    run: str | None = None
    # The number of seeds and folds behind `val_accuracy`.
    run_count: int = 0
    # The mean validation accuracy of the variant's runs, plus the change that the export caused.
    val_accuracy: Accuracy | None = None
    export: ExportRecord | None = None
    # Why there is no `export`, or no latency in it.
    failure: str | None = None


class SelectionRecord(Record):
    """selection.json: the budget and the candidates of the latest `leafbench select`."""

    # Identifies the study's finished runs at that time.
    runs_digest: str
    # The training data set, which differs from the report's if the study has a `test_dataset`.
    dataset: str
    synthetic: bool
    setup: LatencySetup
    max_latency_ms: Positive | None
    max_size_mb: Positive | None
    candidates: list[Candidate]
    # An index into `candidates`, or None if nothing fits.
    selected_index: int | None


class ProfiledFile(Record):
    name: str
    model: str
    image_size: int
    size_bytes: int
    latency: LatencyRecord


class ExportProfileRecord(Record):
    """export_profile.json: the result of `leafbench profile` on exported files."""

    profiled_files: Annotated[list[ProfiledFile], Field(min_length=1)]


@dataclass(frozen=True)
class SelectionStore:
    store: RunStore

    @property
    def record_path(self) -> Path:
        return self.store.directory / "selection.json"

    @property
    def export_profile_path(self) -> Path:
        return self.store.directory / "export_profile.json"

    def get_export_directory(self, model: str, format: str, precision: str) -> Path:
        return self.store.directory / "exports" / sanitize_filename(model) / f"{format}-{precision}"

    def read_record(self) -> SelectionRecord | None:
        return read_record(self.record_path, SelectionRecord) if self.record_path.exists() else None

    def write_record(self, record: SelectionRecord) -> None:
        write_record(self.record_path, record)

    def read_export_profile(self) -> ExportProfileRecord:
        return read_record(self.export_profile_path, ExportProfileRecord)

    def write_export_profile(self, record: ExportProfileRecord) -> None:
        write_record(self.export_profile_path, record)


def read_export_record(export_path: Path) -> ExportRecord | None:
    """Return the record beside the file `export_path`, or None if it is missing or corrupt."""
    with suppress(CorruptRecordError):
        return read_record(export_path.with_name("export.json"), ExportRecord)
    return None


def write_export_record(export_path: Path, record: ExportRecord) -> None:
    write_record(export_path.with_name("export.json"), record)
