"""The files of one run."""

import logging
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import numpy as np
import pandas as pd

from ..errors import CorruptRecordError
from ..utils.csv import format_csv
from ..utils.filesystem import copy_file, write_bytes, write_text
from ..utils.hashing import hash_file
from .migrations import migrate_scores
from .predictions import HEATMAP_NAMES, RunScores
from .schemas import FailureRecord, RunRecord, RunSettings, StartedRecord, TrialRecord
from .serialization import build_corruption_error, read_arrays, read_record, write_arrays, write_record

RUN_RECORD_NAME = "run.json"

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class RunDirectory:
    path: Path

    @property
    def record_path(self) -> Path:
        return self.path / RUN_RECORD_NAME

    @property
    def weights_path(self) -> Path:
        return self.path / "model.safetensors"

    @property
    def detector_path(self) -> Path:
        return self.path / "detector.safetensors"

    @property
    def checkpoint_path(self) -> Path:
        return self.path / "checkpoint.safetensors"

    @property
    def model_source_path(self) -> Path:
        return self.path / "model_source.py"

    @property
    def tensorboard_directory(self) -> Path:
        return self.path / "tensorboard"

    @property
    def _scores_path(self) -> Path:
        return self.path / "scores.npz"

    @property
    def _predictions_path(self) -> Path:
        return self.path / "predictions.csv"

    @property
    def _started_path(self) -> Path:
        return self.path / "started.json"

    @property
    def _failure_path(self) -> Path:
        return self.path / "failure.json"

    @property
    def _trial_path(self) -> Path:
        return self.path / "trial.json"

    @property
    def is_finished(self) -> bool:
        return self.record_path.is_file()

    def read_record(self) -> RunRecord:
        return read_record(self.record_path, RunRecord)

    def read_scores(self, record: RunRecord) -> RunScores:
        self.verify_checksums(record, self._scores_path)
        arrays = migrate_scores(read_arrays(self._scores_path), record.dataset)
        return RunScores.from_arrays(arrays, record.temperature)

    def read_settings(self) -> RunSettings | None:
        """Return the settings of the finished or started run, or None if no record is readable."""
        with suppress(CorruptRecordError):
            return self.read_record().settings
        with suppress(CorruptRecordError):
            return read_record(self._started_path, StartedRecord).settings
        return None

    def read_trial(self) -> TrialRecord | None:
        with suppress(CorruptRecordError):
            return read_record(self._trial_path, TrialRecord)
        return None

    def read_failure(self) -> str | None:
        if self.is_finished or not self._failure_path.exists():
            return None
        return read_record(self._failure_path, FailureRecord).reason

    def verify_checksums(self, record: RunRecord, *paths: Path) -> None:
        for path in paths:
            if not path.is_file():
                raise build_corruption_error(path, "file not found")
            if hash_file(path) != record.files.get(path.name):
                raise build_corruption_error(path, f"its SHA-256 digest differs from the one in {RUN_RECORD_NAME}")

    def contains_valid_run(self, matches: Callable[[RunSettings], bool]) -> bool:
        """Return whether a finished run has matching settings and intact files. Its weights may have been deleted."""
        try:
            # Comparing first avoids hashing the weights of another run.
            if not matches((record := self.read_record()).settings):
                return False
            detector = [self.detector_path] if self.detector_path.name in record.files else []
            weights = [self.weights_path, *detector] if self.weights_path.exists() else []
            self.verify_checksums(record, self._scores_path, self._predictions_path, *weights)
        except CorruptRecordError:
            return False
        return True

    def write_started(self, settings: RunSettings) -> None:
        write_record(self._started_path, StartedRecord(settings=settings))

    def write_model_sources(self, source: bytes, helper_sources: Mapping[str, bytes]) -> None:
        """Store a model file, and its helper files where its imports find them."""
        self.write_files({**helper_sources, self.model_source_path.name: source})

    def write_failure(self, reason: str) -> None:
        write_record(self._failure_path, FailureRecord(reason=reason))

    def write_scores(self, scores: RunScores, class_names: list[str]) -> None:
        write_arrays(self._scores_path, scores.to_arrays())
        names, probabilities = np.array(class_names), scores.test.compute_probabilities()
        columns = {
            "image": scores.test.image_paths,
            "label": names[scores.test.labels],
            "predicted": names[probabilities.argmax(1)],
            "confidence": probabilities.max(1).round(6),
        }
        write_text(self._predictions_path, format_csv(pd.DataFrame(columns)))

    def compute_checksums(self) -> dict[str, str]:
        detector = [self.detector_path] if self.detector_path.exists() else []
        paths = self._scores_path, self._predictions_path, self.weights_path, *detector
        return {path.name: hash_file(path) for path in paths}

    def finish_run(self, record: RunRecord) -> None:
        write_record(self.record_path, record)
        self.remove_unfinished_run_files()

    def finish_trial(self, record: TrialRecord) -> None:
        write_record(self._trial_path, record)
        self.remove_unfinished_run_files()

    def remove_heatmaps(self) -> None:
        """Delete the Grad-CAM and attention maps of a valid run. At their resolution, they can reveal the images."""
        record = self.read_record()
        self.verify_checksums(record, self._scores_path)
        arrays = read_arrays(self._scores_path)
        if not arrays.keys().isdisjoint(HEATMAP_NAMES):
            write_arrays(
                self._scores_path, {name: array for name, array in arrays.items() if name not in HEATMAP_NAMES}
            )
            files = record.files | {self._scores_path.name: hash_file(self._scores_path)}
            write_record(self.record_path, record.model_copy(update={"files": files}))

    def remove_unfinished_run_files(self) -> None:
        for path in (self.checkpoint_path, self._started_path, self._failure_path):
            path.unlink(missing_ok=True)

    def quarantine_finished_run(self) -> None:
        """Rename a finished run that failed validation."""
        if self.is_finished:
            candidates = (self.path.with_name(f"damaged-{number}-{self.path.name}") for number in count(1))
            destination = next(path for path in candidates if not path.exists())
            logger.warning(f"{self.path} is corrupt. Renaming it to {destination.name} and training again.")
            self.path.rename(destination)

    def delete_stale_checkpoint(self, matches: Callable[[RunSettings], bool]) -> None:
        """Delete a checkpoint whose settings are unknown or do not match."""
        if (settings := self.read_settings()) is None or not matches(settings):
            self.checkpoint_path.unlink(missing_ok=True)

    def list_files(self) -> list[Path]:
        """Return all files, with run.json last so that a partial copy is not a finished run."""
        files = (path for path in self.path.rglob("*") if path.is_file() and not path.name.startswith("."))
        return sorted(files, key=lambda path: path == self.record_path)

    def copy_from(self, source: "RunDirectory") -> None:
        for path in source.list_files():
            copy_file(path, self.path / path.relative_to(source.path))
        self.remove_unfinished_run_files()

    def read_files(self) -> dict[str, bytes]:
        return {path.relative_to(self.path).as_posix(): path.read_bytes() for path in self.list_files()}

    def write_files(self, files: dict[str, bytes]) -> None:
        """Store `files` by relative path, in order."""
        for name, content in files.items():
            write_bytes(self.path / name, content)
