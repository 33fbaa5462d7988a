"""Exports and times the candidates in a study's `exports` directory, and reuses what is stored there."""

import logging
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

from ...config.selection_options import SelectionOptions
from ...deployment.backends.registry import BACKENDS, get_default_export_path
from ...deployment.export_files import count_export_bytes, hash_export
from ...deployment.exporter import INT8_IMAGE_COUNT, ExportWriter, trace_run
from ...errors import LeafbenchError, MissingImagesError
from ...profiling.exported_files import is_under_load, measure_file_latency
from ...runtime.device import get_library_versions
from ...runtime.worker_pool import WorkerPool
from ...storage.selection import (
    ExportRecord,
    ExportSettings,
    LatencySetup,
    SelectionStore,
    read_export_record,
    write_export_record,
)
from ...utils.dependencies import import_optional
from ...utils.formatting import escape_unprintable, strip_absolute_paths, summarize_exception
from .candidates import CandidateRun

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class ExportCache:
    store: SelectionStore
    options: SelectionOptions
    setup: LatencySetup
    pool: WorkerPool

    def get_path(self, model: str, precision: str) -> Path:
        format = self.options.format
        return get_default_export_path(self.store.get_export_directory(model, format, precision), BACKENDS[format])

    def export_precisions(self, run: CandidateRun) -> dict[str, ExportRecord | str]:
        """Return each precision's record, or the reason why it has none. The model is traced at most once."""
        outcomes: dict[str, ExportRecord | str] = {}
        with ExitStack() as stack:

            @cache
            def trace_model() -> ExportWriter | str:
                backend, reference = BACKENDS[self.options.format], self._get_model_reference(run)
                context = trace_run(run.directory, backend, INT8_IMAGE_COUNT, self.options.data_paths, reference)
                try:
                    return stack.enter_context(context)
                except Exception as error:
                    return _describe_failure(error)

            for precision in self.options.precisions:
                path, settings = self.get_path(run.variant.name, precision), self._build_settings(run, precision)
                stored = read_export_record(path)
                if stored and stored.settings == settings and stored.files == hash_export(path):
                    outcomes[precision] = stored
                    continue
                logger.info(escape_unprintable(f"Exporting {run.variant.title} in {precision}"))
                writer = trace_model()
                outcomes[precision] = writer if isinstance(writer, str) else _try_export(writer, path, settings)
        return outcomes

    def add_latency(self, run: CandidateRun, record: ExportRecord) -> ExportRecord:
        """Return `record` with a latency. One that was measured under load is replaced once the machine is idle."""
        stored, thread_count = record.latency, self.setup.hardware.threads
        if stored and stored.setup == self.setup and (not stored.under_load or is_under_load(thread_count)):
            return record
        precision = record.settings.precision
        logger.info(escape_unprintable(f"Timing {run.variant.title} in {precision} on {self.setup.runtime}"))
        path = self.get_path(run.variant.name, precision)
        latency = measure_file_latency(self.pool, path, run.record.metadata.image_size, self.setup)
        write_export_record(path, record := record.model_copy(update={"latency": latency}))
        return record

    @cached_property
    def _versions(self) -> dict[str, str]:
        libraries = ("onnx", "onnxruntime", "onnxscript")
        versions = get_library_versions() | {name: _get_optional_version(name) for name in libraries}
        return versions | {"runtime": self.setup.runtime_version}

    def _get_model_reference(self, run: CandidateRun) -> str | None:
        """Return --model if it names the function of the run's model."""
        reference = self.options.model_reference or ""
        return reference if reference.rpartition(":")[2] == run.record.model.rpartition(":")[2] else None

    def _build_settings(self, run: CandidateRun, precision: str) -> ExportSettings:
        reference = self._get_model_reference(run)
        return ExportSettings(
            weights_id=run.record.weights_id,
            format=self.options.format,
            precision=precision,
            int8_tolerance=self.options.int8_tolerance if precision == "int8" else None,
            model_reference=reference and Path(reference).name,
            versions=self._versions,
        )


def _get_optional_version(library: str) -> str:
    try:
        return version(library)
    except PackageNotFoundError:
        # The library is missing, or is installed under another name, such as onnxruntime-gpu.
        return str(import_optional(library, extra="onnx", purpose="Export").__version__)


def _try_export(write_export: ExportWriter, path: Path, settings: ExportSettings) -> ExportRecord | str:
    try:
        # A file that fails its check is kept, so that its size and latency can be shown beside the reason.
        result = write_export(
            path, int8=settings.precision == "int8", tolerance=settings.int8_tolerance, keep_failed=True
        )
    except Exception as error:
        return _describe_failure(error)
    record = ExportRecord(
        settings=settings,
        files=hash_export(path),
        size_bytes=count_export_bytes(path),
        images_checked=result.images_checked,
        original_accuracy=result.original_accuracy,
        exported_accuracy=result.exported_accuracy,
        agreement=result.agreement,
        max_logit_difference=result.max_logit_difference,
        failure=result.failure,
    )
    write_export_record(path, record)
    return record


def _describe_failure(error: Exception) -> str:
    """Return the reason for rejecting a candidate, or raise `error` if the candidate is not its cause."""
    if isinstance(error, MissingImagesError | OSError):
        raise error
    message = str(error) if isinstance(error, LeafbenchError) else summarize_exception(error)
    logger.warning(escape_unprintable(f"  FAILED: {message}"))
    return strip_absolute_paths(f"export failed: {message}")
