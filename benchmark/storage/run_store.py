"""The layout of an output directory."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from ..errors import CorruptRecordError, LeafbenchError
from ..utils.filesystem import sanitize_filename
from ..utils.formatting import format_name_list
from .run_directory import RUN_RECORD_NAME, RunDirectory
from .schemas import CostRecord, ProfileRecord, StudyRecord
from .serialization import Arrays, read_arrays, read_record, write_arrays, write_record

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class RunStore:
    """Locates, reads and writes the records of one study or profile."""

    directory: Path

    @property
    def study_path(self) -> Path:
        return self.directory / "study.json"

    @property
    def profile_path(self) -> Path:
        return self.directory / "profile.json"

    @property
    def thumbnails_path(self) -> Path:
        return self.directory / "photos.npz"

    @property
    def summary_path(self) -> Path:
        return self.directory / "summary.csv"

    @property
    def report_path(self) -> Path:
        return self.directory / "report.html"

    @property
    def tables_directory(self) -> Path:
        return self.directory / "tables"

    @property
    def figures_directory(self) -> Path:
        return self.directory / "figures"

    @property
    def captions_path(self) -> Path:
        return self.figures_directory / "captions.txt"

    def get_run(self, name: str, seed: int, fold: int | None = None) -> RunDirectory:
        return self.select_fold(self._get_runs_directory(name) / f"seed-{seed}", fold)

    def get_trial(self, name: str, number: int, fold: int | None = None) -> RunDirectory:
        return self.select_fold(self.directory / "trials" / sanitize_filename(name) / f"trial-{number}", fold)

    def list_finished_runs(self) -> list[RunDirectory]:
        """Return all finished runs, including quarantined ones."""
        return [RunDirectory(path.parent) for path in sorted(self.directory.glob(f"runs/*/**/{RUN_RECORD_NAME}"))]

    def list_seeds(self, name: str) -> list[int]:
        """Return the seeds that have been started for the run `name`."""
        suffixes = (path.name.removeprefix("seed-") for path in self._get_runs_directory(name).glob("seed-*"))
        return sorted(int(suffix) for suffix in suffixes if suffix.isdecimal())

    def has_runs(self) -> bool:
        return any(self.directory.glob("runs/*/*/*"))

    def list_siblings(self) -> list[Self]:
        """Return the studies in the parent directory, including this one."""
        paths = self.directory.resolve().parent.glob(f"*/{self.study_path.name}")
        return [type(self)(path.parent) for path in sorted(paths)]

    def read_study(self) -> StudyRecord:
        return read_record(self.study_path, StudyRecord)

    def write_study(self, record: StudyRecord) -> None:
        write_record(self.study_path, record)

    def read_profile(self) -> ProfileRecord:
        return read_record(self.profile_path, ProfileRecord)

    def write_profile(self, record: ProfileRecord) -> None:
        write_record(self.profile_path, record)

    def read_costs(self, model: str, runtime: str) -> CostRecord | None:
        path = self._get_cost_path(model, runtime)
        return read_record(path, CostRecord) if path.exists() else None

    def write_costs(self, record: CostRecord) -> None:
        write_record(self._get_cost_path(record.model, record.runtime), record)

    def remove_costs(self, model: str, runtime: str) -> None:
        self._get_cost_path(model, runtime).unlink(missing_ok=True)

    def read_thumbnails(self) -> Arrays:
        return read_arrays(self.thumbnails_path) if self.thumbnails_path.exists() else {}

    def write_thumbnails(self, arrays: Arrays) -> None:
        write_arrays(self.thumbnails_path, arrays)

    def remove_image_data(self) -> None:
        """Delete the stored data that shows images of the data set."""
        self.thumbnails_path.unlink(missing_ok=True)
        for run in self.list_finished_runs():
            try:
                run.remove_heatmaps()
            except CorruptRecordError:
                logger.warning(
                    f"{run.path} is corrupt and may contain heat maps. Delete it before sharing the results."
                )

    @staticmethod
    def select_fold(seed_directory: Path, fold: int | None) -> RunDirectory:
        return RunDirectory(seed_directory if fold is None else seed_directory / f"fold-{fold}")

    @staticmethod
    def find_run(path: Path) -> RunDirectory:
        """Return the run at `path`, or the only finished run below it."""
        if not path.exists():
            raise LeafbenchError(f"{path} does not exist. Specify a run directory, such as OUT/runs/MODEL/seed-0.")
        patterns = ("", "fold-*/", "seed-*/", "seed-*/fold-*/", "runs/*/seed-*/", "runs/*/seed-*/fold-*/")
        matches = sorted(record.parent for pattern in patterns for record in path.glob(pattern + RUN_RECORD_NAME))
        if not matches:
            raise LeafbenchError(f"{path} contains no finished runs. Specify one such as OUT/runs/MODEL/seed-0.")
        if len(matches) > 1:
            choices = format_name_list(map(str, matches), 7)
            raise LeafbenchError(f"{path} contains {len(matches)} finished runs. Choose one: {choices}.")
        return RunDirectory(matches[0])

    def _get_runs_directory(self, name: str) -> Path:
        return self.directory / "runs" / sanitize_filename(name)

    def _get_cost_path(self, model: str, runtime: str) -> Path:
        return self.directory / "costs" / runtime / f"{sanitize_filename(model)}.json"
