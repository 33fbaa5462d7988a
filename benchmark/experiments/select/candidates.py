"""Chooses the run to export for each variant of a study, by validation accuracy."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from ...analysis.results import StudyResults, VariantResult
from ...errors import LeafbenchError
from ...storage.run_directory import RunDirectory
from ...storage.schemas import EpochMetrics, RunRecord
from ...storage.selection import ExportRecord
from ...utils.formatting import format_name_list


class IneligibleVariantError(LeafbenchError):
    """A variant has no run that can be exported. The message is the reason for its rejection."""


@dataclass(frozen=True)
class CandidateRun:
    variant: VariantResult
    directory: RunDirectory
    record: RunRecord
    # The content digests of the validation images.
    validation_digests: tuple[str, ...]

    def estimate_accuracy(self, export: ExportRecord) -> float:
        """Return the mean validation accuracy of the variant's runs, plus the change that `export` caused.

        The exported run is the best of its seeds, so its own accuracy would favor the variants with more seeds.
        """
        # Training may validate in half precision, so the fp32 measurement takes precedence if it is complete.
        is_complete = export.images_checked == len(self.validation_digests)
        accuracies = [
            export.original_accuracy if run is self.record and is_complete else _get_kept_epoch(run).val_accuracy
            for run in self.variant.runs
        ]
        return min(1.0, max(0.0, fmean(accuracies) + export.exported_accuracy - export.original_accuracy))


def choose_run(results: StudyResults, variant: VariantResult) -> CandidateRun:
    """Return the variant's best seed that has weights. Only the first fold counts, as folds differ in difficulty."""
    if variant.failure:
        raise IneligibleVariantError(f"the study failed: {variant.failure}")
    if variant.is_ensemble:
        raise IneligibleVariantError("an ensemble cannot be exported as one file")
    assert variant.record is not None
    (run_name,) = variant.record.runs
    records = sorted((seed.runs[0] for seed in variant.seeds), key=_get_rank_key)
    for record in records:
        directory = results.store.get_run(run_name, record.settings.seed, record.settings.fold)
        if directory.weights_path.exists():
            digests = tuple(sorted(directory.read_scores(record).validation_images.digests.tolist()))
            return CandidateRun(variant, directory, record, digests)
    raise IneligibleVariantError(f"no run has its weights file, {directory.weights_path.name}")


def check_same_validation_images(runs: Sequence[CandidateRun]) -> None:
    if differing := [run.variant.name for run in runs if run.validation_digests != runs[0].validation_digests]:
        raise LeafbenchError(
            f"{format_name_list(differing)} and {runs[0].variant.name!r} have different validation images, so their "
            "accuracies are not comparable. Use --models to name variants that share them."
        )


def _get_kept_epoch(record: RunRecord) -> EpochMetrics:
    return record.history[record.training.kept_epoch - 1]


def _get_rank_key(record: RunRecord) -> tuple[float, float]:
    metrics = _get_kept_epoch(record)
    return -metrics.val_accuracy, metrics.val_loss
