"""The records of `leafbench evaluate`: evaluation.json, and the predictions of each model and seed."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from ..config.study import Contrast
from ..data.audit import Audit
from ..errors import CorruptRecordError
from ..metrics.statistics import Interval
from ..utils.csv import format_csv
from ..utils.filesystem import sanitize_filename, write_text
from ..utils.hashing import hash_file
from .run_store import RunStore
from .schemas import Costs, CostSetup, Embedding, Record, RunRecord, TuningResult, VariantRecord
from .serialization import Arrays, build_corruption_error, read_arrays, read_record, write_arrays, write_record


class InDomainScores(Record):
    """A model's accuracy on the test split of the data set that it was trained on."""

    dataset: str
    image_count: int
    accuracy: Interval
    # On the test images of the classes that the evaluation scores. None if there are no such images.
    matched_accuracy: float | None


class EvaluatedSeed(Record):
    # The file name without a suffix, such as seed-0 or seed-0-fold-1.
    name: str
    # The SHA-256 digest of the seed's .npz file.
    digest: str
    # The records of the ensemble members. Empty for an exported file and for external predictions.
    runs: list[RunRecord]


class EvaluatedVariant(Record):
    variant: VariantRecord
    # The evaluation's class for each of the model's outputs.
    output_classes: list[str]
    seeds: list[EvaluatedSeed]
    in_domain: InDomainScores | None
    costs: Costs | None
    failure: str | None


class EvaluationRecord(Record):
    """evaluation.json. It is written after the predictions."""

    name: str
    command: str
    variants: list[EvaluatedVariant]
    contrasts: list[Contrast]
    tuning: list[TuningResult]
    # The conditions of all the variants' costs. None if no variant has costs.
    cost_setup: CostSetup | None
    data_fingerprint: str
    # Sentences on which images and classes were scored, and on what was not checked.
    findings: list[str]
    # The paths of the images that were left out as duplicates of training or validation images.
    duplicate_images: list[str]
    # The data set's classes whose images were left out because a model lacks them.
    unmatched_classes: list[str]
    # Its classes are the scored ones, followed by the unmatched model classes that were predicted.
    audit: Audit
    pixel_embedding: Embedding
    # The relative paths of the files that the evaluation created, which the next one deletes.
    output_files: tuple[str, ...] = ()


@dataclass(frozen=True)
class EvaluationStore:
    """Locates, reads and writes the evaluation in an output directory."""

    store: RunStore

    @property
    def record_path(self) -> Path:
        return self.store.directory / "evaluation.json"

    @property
    def predictions_directory(self) -> Path:
        return self.store.directory / "predictions"

    @property
    def output_paths(self) -> list[Path]:
        """The files and directories that an evaluation replaces."""
        store = self.store
        files = [store.summary_path, store.report_path, store.thumbnails_path]
        return [self.predictions_directory, store.tables_directory, store.figures_directory, *files]

    def read_record(self) -> EvaluationRecord:
        return read_record(self.record_path, EvaluationRecord)

    def write_record(self, record: EvaluationRecord) -> None:
        write_record(self.record_path, record)

    def read_scores(self, variant_name: str, seed: EvaluatedSeed) -> Arrays:
        arrays = read_arrays(path := self._get_seed_path(variant_name, f"{seed.name}.npz"))
        if hash_file(path) != seed.digest:
            raise build_corruption_error(path, f"its SHA-256 digest differs from the one in {self.record_path.name}")
        return arrays

    def write_scores(self, variant_name: str, seed_name: str, arrays: Arrays, table: pd.DataFrame) -> str:
        """Write a seed's arrays and its table of predictions, and return the digest of the arrays' file."""
        write_text(self._get_seed_path(variant_name, f"{seed_name}.csv"), format_csv(table))
        write_arrays(path := self._get_seed_path(variant_name, f"{seed_name}.npz"), arrays)
        return hash_file(path)

    def list_output_files(self) -> set[str]:
        """Return the relative paths of the files that are or are in `output_paths`."""
        paths = (file for path in self.output_paths for file in (path, *path.rglob("*")) if file.is_file())
        return {path.relative_to(self.store.directory).as_posix() for path in paths}

    def remove_evaluation(self) -> None:
        """Delete an earlier evaluation's record and the files that it lists. Files that a user added are kept."""
        with suppress(CorruptRecordError):
            for name in self.list_output_files().intersection(self.read_record().output_files):
                (path := self.store.directory / name).unlink()
                if not any(path.parent.iterdir()):
                    path.parent.rmdir()
        self.record_path.unlink(missing_ok=True)

    def _get_seed_path(self, variant_name: str, file_name: str) -> Path:
        return self.predictions_directory / sanitize_filename(variant_name) / sanitize_filename(file_name)
