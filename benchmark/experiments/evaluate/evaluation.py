"""Executes an evaluation: selects the images, scores the models, and writes the records and the report."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from ...analysis.evaluation import load_evaluation_results
from ...analysis.results import StudyResults
from ...config.evaluation_options import EvaluationOptions
from ...data.audit import Audit, count_images_per_class
from ...data.class_names import select_healthy_classes
from ...data.dataset import Dataset, Split
from ...data.layouts.prediction_file import MAX_LISTED_IMAGES, PredictionRow
from ...data.sources.registry import resolve_source
from ...data.splits import Indices
from ...errors import LeafbenchError
from ...report.builder import build_report
from ...runtime.allocator import retain_freed_memory
from ...runtime.device import resolve_device
from ...storage.evaluation import EvaluatedSeed, EvaluatedVariant, EvaluationRecord, EvaluationStore
from ...storage.run_store import RunStore
from ...storage.schemas import CostSetup
from ...utils.filesystem import lock_directory, sanitize_filename
from ...utils.formatting import format_name_list
from ...utils.hashing import hash_json
from ..thumbnails import compute_pixel_embedding, write_thumbnails
from .findings import describe_model_classes, describe_overlap, describe_training_data, describe_unmatched_classes
from .scoring import Scorer, SeedScores, compute_in_domain_scores
from .selection import select_candidates, select_classes
from .sources import SourceModel, Sources, read_sources
from .target import Target, load_target, separate_data_paths
from .training_overlap import find_training_overlap

# The size at which images are decoded for the report if no source is a model.
DEFAULT_IMAGE_SIZE = 160


def run_evaluation(options: EvaluationOptions) -> StudyResults:
    source = resolve_source(options.dataset, options.layout_options)
    local_path, training_paths = separate_data_paths(options.data, source)
    paths = [Path(path).expanduser() for path in options.sources]
    # The digest keeps the default directory of one command from replacing that of another.
    digest = hash_json([options.format_command(), *(str(path.resolve()) for path in (*paths, Path(options.dataset)))])
    default_directory = Path("results", f"{sanitize_filename(source.name)[:50]}-evaluation-{digest[:8]}")
    store = RunStore(Path(options.out or default_directory).expanduser())
    _check_output_directory(store, paths)
    resolve_device(options.device)
    sources = read_sources(paths)
    image_size = next((model.metadata.image_size for model in sources.models if model.metadata), DEFAULT_IMAGE_SIZE)
    target = load_target(source, local_path, image_size, options.healthy)
    # Drawing the thumbnails sets a seed, which must not change the caller's random state.
    with torch.random.fork_rng(devices=[]), retain_freed_memory():
        evaluation = Evaluation(sources, target, options, training_paths)
        with lock_directory(store.directory):
            return evaluation.write_results(store, "evaluation", options.format_command())


def _check_output_directory(store: RunStore, source_paths: list[Path]) -> None:
    """Reject a directory in which the evaluation would replace other files than those of an earlier evaluation."""
    directory, evaluation_store = store.directory, EvaluationStore(store)
    if directory.is_file():
        raise LeafbenchError(f"--out {directory} is a file. Specify a directory.")
    outputs = evaluation_store.output_paths
    protected = [store.study_path, store.profile_path, *([] if evaluation_store.record_path.exists() else outputs)]
    protected += [path for path in source_paths if any(path.resolve().is_relative_to(o.resolve()) for o in outputs)]
    if names := [path.name for path in protected if path.exists()]:
        raise LeafbenchError(
            f"{directory} contains {format_name_list(names)}. They are preserved: choose another --out."
        )


@dataclass
class Evaluation:
    """Scores `sources` on `target` when it is created. Nothing is written before `write_results`."""

    sources: Sources
    target: Target
    options: EvaluationOptions
    training_paths: Sequence[Path]

    def __post_init__(self) -> None:
        target, options, models = self.target, self.options, self.sources.finished_models
        test_indices = set(target.declared_test_indices.tolist())
        rows = {m: target.row_matcher.match_rows(m.path, m.rows, test_indices) for m in models if m.rows is not None}
        class_map_path = Path(options.class_map).expanduser() if options.class_map else None
        self.selection = select_classes(target, models, class_map_path)
        self.labels = self.selection.labels[target.dataset.labels]
        self.indices = self._select_images(rows)
        for model, model_rows in rows.items():
            self._check_rows_cover_images(model, model_rows)
        scorer = Scorer(target, self.indices, options.device, options.model)
        self.scores = {model: list(scorer.score_model(model, rows.get(model))) for model in models}

    def write_results(self, store: RunStore, name: str, command: str) -> StudyResults:
        """Replace the evaluation in `store`, which the caller has locked."""
        models, dataset = self.sources.finished_models, self._build_scored_dataset()
        cost_setup, cost_findings = _select_cost_setup(models)
        findings = [
            *self.image_findings,
            *describe_model_classes(self.selection, self.scores, self.labels[self.indices]),
            *describe_training_data(models, is_synthetic=self.target.audit.synthetic),
            *cost_findings,
        ]
        embedding = compute_pixel_embedding(dataset)
        (evaluation_store := EvaluationStore(store)).remove_evaluation()
        other_files = evaluation_store.list_output_files()
        evaluation_store.write_record(
            record := EvaluationRecord(
                name=name,
                command=command,
                variants=[self._write_variant(evaluation_store, model, cost_setup) for model in self.sources.models],
                contrasts=self.sources.contrasts,
                tuning=self.sources.tuning,
                cost_setup=cost_setup,
                data_fingerprint=dataset.fingerprint,
                findings=findings,
                duplicate_images=self.duplicate_paths,
                unmatched_classes=self.unmatched_classes,
                audit=self._build_audit(dataset),
                pixel_embedding=embedding,
            )
        )
        results = load_evaluation_results(store)
        if self.options.photos:
            # The samples of each class come from the training split, which is empty here.
            samples = replace(dataset, split=replace(dataset.split, train=self.indices))
            write_thumbnails(results, samples, results.study.settings.recipe)
        build_report(results, photos=self.options.photos)
        output_files = tuple(sorted(evaluation_store.list_output_files() - other_files))
        evaluation_store.write_record(record.model_copy(update={"output_files": output_files}))
        return results

    def _select_images(self, rows: dict[SourceModel, dict[int, PredictionRow]]) -> Indices:
        dataset, models, keep_leaks = self.target.dataset, self.sources.finished_models, self.options.keep_leaks
        candidates, description = select_candidates(self.target, models, rows)
        is_matched = self.labels[candidates] >= 0
        self.unmatched_classes = [
            dataset.classes[label] for label in np.unique(dataset.labels[candidates[~is_matched]])
        ]
        if not len(matched := candidates[is_matched]):
            raise LeafbenchError(
                f"No image of {description} has a class that all sources share. Pass --class-map FILE."
            )
        overlap = find_training_overlap(self.target, matched, models, self.training_paths)
        is_excluded = overlap.is_duplicate & (not keep_leaks)
        self.duplicate_paths = [dataset.paths[index] for index in matched[is_excluded]]
        if not len(indices := matched[~is_excluded]):
            raise LeafbenchError(
                f"All {len(matched):,} images to score in {description} duplicate training or validation images. "
                "Use another data set, or pass --keep-leaks to score them anyway."
            )
        scored_count = "all" if len(indices) == len(candidates) else f"{len(indices):,} of the"
        self.image_findings = [
            f"Scored: {scored_count} {len(candidates):,} images of {description}.",
            *describe_unmatched_classes(self.unmatched_classes, int(np.sum(~is_matched))),
            *describe_overlap(overlap, keep_leaks=keep_leaks),
        ]
        return indices

    def _check_rows_cover_images(self, model: SourceModel, rows: dict[int, PredictionRow]) -> None:
        if missing := [self.target.dataset.paths[index] for index in self.indices.tolist() if index not in rows]:
            raise LeafbenchError(
                f"{model.path} has no row for {len(missing):,} of the {len(self.indices):,} images to score: "
                f"{format_name_list(missing, MAX_LISTED_IMAGES)}. Add their predictions."
            )

    def _build_scored_dataset(self) -> Dataset:
        """Return the target with the scored images as its test split, and with the predicted unmatched classes."""
        dataset, selection = self.target.dataset, self.selection
        is_healthy: dict[str, bool] = {}
        for name, label in zip(dataset.classes, selection.labels.tolist(), strict=True):
            if label >= 0:
                scored_name = selection.classes[label]
                is_healthy[scored_name] = is_healthy.get(scored_name, True) and name in dataset.healthy
        for model, seeds in self.scores.items():
            healthy = model.metadata.healthy if model.metadata else select_healthy_classes(model.classes, (), ())
            for output in np.unique([seed.arrays["predictions"] for seed in seeds]):
                is_healthy.setdefault(selection.output_classes[model][output], model.classes[output] in healthy)
        no_images = np.zeros(0, np.int64)
        return replace(
            dataset,
            classes=list(is_healthy),
            healthy=[name for name, flag in is_healthy.items() if flag],
            labels=self.labels,
            split=Split(no_images, no_images, self.indices),
        )

    def _build_audit(self, dataset: Dataset) -> Audit:
        counts = count_images_per_class(dataset.classes, dataset.labels, dataset.split)
        audits = filter(None, (model.training_audit for model in self.sources.models))
        training_notes = {f"Training data, {audit.dataset}: {note}": None for audit in audits for note in audit.notes}
        # Leaks between the target's own splits do not concern a model that was trained elsewhere.
        return replace(
            self.target.audit,
            classes=dataset.classes,
            healthy=dataset.healthy,
            counts=counts,
            leaks=[],
            notes=[*self.target.audit.notes, *training_notes],
        )

    def _write_variant(
        self, store: EvaluationStore, model: SourceModel, cost_setup: CostSetup | None
    ) -> EvaluatedVariant:
        output_classes = self.selection.output_classes.get(model, [])
        return EvaluatedVariant(
            variant=model.variant,
            output_classes=output_classes,
            seeds=[self._write_seed(store, model, seed) for seed in self.scores.get(model, [])],
            in_domain=compute_in_domain_scores(model, output_classes, self.selection.classes),
            costs=model.costs if cost_setup else None,
            failure=model.failure,
        )

    def _write_seed(self, store: EvaluationStore, model: SourceModel, seed: SeedScores) -> EvaluatedSeed:
        dataset, labels = self.target.dataset, self.labels[self.indices]
        paths = np.array([dataset.paths[index] for index in self.indices])
        columns = {
            "image": paths,
            "label": np.array(self.selection.classes)[labels],
            "predicted": np.array(self.selection.output_classes[model])[seed.arrays["predictions"]],
            "confidence": seed.arrays["confidences"].round(6),
        }
        arrays = {"images": paths, "labels": labels, "groups": dataset.groups[self.indices], **seed.arrays}
        digest = store.write_scores(model.variant.name, seed.name, arrays, pd.DataFrame(columns))
        return EvaluatedSeed(name=seed.name, digest=digest, runs=seed.runs)


def _select_cost_setup(models: list[SourceModel]) -> tuple[CostSetup | None, list[str]]:
    """Return the conditions under which all stored costs were measured, or None and the reason if they differ."""
    setups = [model.cost_setup for model in models if model.costs and model.cost_setup]
    if any(setup != setups[0] for setup in setups):
        return None, ["Costs are omitted, because the studies measured them under different conditions."]
    return next(iter(setups), None), []
