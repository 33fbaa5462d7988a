"""Loads a study's results from its records, one seed at a time."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..errors import CorruptRecordError, SettingsConflictError
from ..metrics.classification import Floats, Labels, compute_calibration_error, compute_top_k_accuracy
from ..metrics.ranking import compute_ranking_metrics
from ..storage.predictions import RunScores
from ..storage.run_directory import RunDirectory
from ..storage.run_store import RunStore
from ..storage.schemas import RunRecord, VariantRecord
from .costs import load_variant_costs
from .results import EvaluationImages, SeedResult, StudyResults, VariantResult


class _LoadedRun(NamedTuple):
    record: RunRecord
    scores: RunScores


def load_results(store: RunStore) -> StudyResults:
    loader = _StudyLoader(store)
    variants = [loader.load_variant(variant) for variant in loader.study.variants]
    empty = np.zeros(0, np.int64)
    images = loader.images or EvaluationImages(empty.astype(str), empty, empty, empty.astype(bool))
    if loader.images and loader.study.test_group_ids:
        images = images._replace(group_ids=np.array(loader.study.test_group_ids))
    is_laboratory = images.is_laboratory
    return StudyResults(
        store,
        loader.study,
        variants,
        images.select_images(~is_laboratory),
        laboratory_images=images.select_images(is_laboratory) if is_laboratory.any() else None,
    )


def combine_by_majority_vote(member_probabilities: list[Floats]) -> Floats:
    """Return an ensemble's probabilities. The mean probability weighs less than one vote, so it only breaks ties."""
    if len(member_probabilities) == 1:
        return member_probabilities[0]
    votes = sum(np.eye(member.shape[1])[member.argmax(1)] for member in member_probabilities)
    return np.asarray((votes + np.mean(member_probabilities, axis=0)) / (len(member_probabilities) + 1))


def summarize_probabilities(
    runs: list[RunRecord], labels: Labels, uncalibrated: Floats, calibrated: Floats
) -> SeedResult:
    """Return one seed's result from its probabilities before and after temperature scaling."""
    return SeedResult(
        runs=runs,
        predictions=calibrated.argmax(1),
        confidences=calibrated.max(1),
        top3_accuracy=compute_top_k_accuracy(labels, calibrated, 3),
        calibration_error=compute_calibration_error(labels, uncalibrated),
        calibrated_error=compute_calibration_error(labels, calibrated),
        ranking=compute_ranking_metrics(labels, calibrated),
    )


class _StudyLoader:
    def __init__(self, store: RunStore) -> None:
        self.store, self.study = store, store.read_study()
        # Set by the first run. Every other run must have the same test images.
        self.images: EvaluationImages | None = None

    def load_variant(self, variant: VariantRecord) -> VariantResult:
        names, folds = list(variant.runs), range(self.study.settings.folds or 0) or [None]
        failures = [self.study.failures.get(name) for name in (*names, *variant.runs.values())]
        seeds, diagnostics = [], None
        for seed in self.store.list_seeds(names[0]):
            directories = [[self.store.get_run(name, seed, fold) for fold in folds] for name in names]
            if not all(run.is_finished for member in directories for run in member):
                failures += [run.read_failure() for member in directories for run in member]
                continue
            members = [self._load_folds(member) for member in directories]
            seeds.append(self._summarize_seed(members))
            if seed == 0 and len(names) == 1:
                diagnostics = members[0][0].scores.diagnostics
        self._check_same_code(variant, seeds)
        return VariantResult(
            name=variant.name,
            title=variant.title,
            reconstructed=variant.reconstructed,
            field_fraction=variant.field_fraction,
            record=variant,
            is_ensemble=len(names) > 1,
            failure=next(filter(None, failures), None if seeds else "not finished; rerun the command"),
            costs=load_variant_costs(self.store, variant, self.study.cost_setup, "eager"),
            seeds=seeds,
            diagnostics=diagnostics,
        )

    def _check_same_code(self, variant: VariantRecord, seeds: list[SeedResult]) -> None:
        """Reject seeds that were copied together from runs of different code."""
        versions = {
            tuple(
                (run.settings.model, run.settings.model_revision, run.settings.training_revision) for run in seed.runs
            )
            for seed in seeds
        }
        digests = {
            tuple((run.settings.code_digest, run.settings.build_digest) for run in seed.runs)
            for seed in seeds
            if seed.runs[0].settings.build_digest
        }
        if len(versions) > 1 or len(digests) > 1:
            raise SettingsConflictError(
                f"The seeds of {variant.name} in {self.store.directory} come from different versions of the model or "
                "of the training code, so they cannot be pooled. Keep the seeds with equal settings in run.json."
            )

    def _load_folds(self, directories: list[RunDirectory]) -> list[_LoadedRun]:
        # The stored metrics include a confusion matrix, which is large with many classes.
        records = [run.read_record().model_copy(update={"metrics": None}) for run in directories]
        folds = [_LoadedRun(record, run.read_scores(record)) for run, record in zip(directories, records, strict=True)]
        tests = [fold.scores.test for fold in folds]
        images = EvaluationImages(
            np.concatenate([test.image_paths for test in tests]),
            np.concatenate([test.labels for test in tests]),
            np.concatenate([test.group_ids for test in tests]),
            np.concatenate([test.is_laboratory for test in tests]),
        )
        self.images = self.images or images
        if not all(map(np.array_equal, self.images[:2], images[:2])):
            raise CorruptRecordError(f"{directories[0].path} has different test images from the study's other runs.")
        return folds

    def _summarize_seed(self, members: list[list[_LoadedRun]]) -> SeedResult:
        assert self.images is not None
        uncalibrated, calibrated = (
            combine_by_majority_vote(
                [
                    np.concatenate([fold.scores.test.compute_probabilities(calibrated=scaled) for fold in folds])
                    for folds in members
                ]
            )
            for scaled in (False, True)
        )
        records = [fold.record for folds in members for fold in folds]
        is_scored = ~self.images.is_laboratory
        result = summarize_probabilities(
            records, self.images.labels[is_scored], uncalibrated[is_scored], calibrated[is_scored]
        )
        return replace(result, laboratory_predictions=calibrated[~is_scored].argmax(1))
