"""Reads each SOURCE argument into the models that it contributes, without loading any weights."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...analysis.loading import load_results
from ...analysis.results import EvaluationImages, StudyResults, VariantResult
from ...config.study import Contrast
from ...data.audit import Audit
from ...data.layouts.prediction_file import PredictionRow, read_prediction_rows
from ...data.layouts.standalone_tables import TABLE_SUFFIXES
from ...deployment.predictor import Predictor, load_predictor, resolve_export_path
from ...errors import LeafbenchError
from ...metrics.classification import Labels
from ...storage.run_directory import RunDirectory
from ...storage.run_store import RunStore
from ...storage.schemas import Costs, CostSetup, ModelMetadata, RunRecord, TuningResult, VariantRecord
from ...utils.filesystem import sanitize_filename
from ...utils.formatting import escape_unprintable
from ...utils.path_index import find_recorded_paths


class FinishedRun(NamedTuple):
    directory: RunDirectory
    record: RunRecord


class InDomainPredictions(NamedTuple):
    dataset: str
    images: EvaluationImages
    # Indexed by seed and image.
    predictions: Labels


@dataclass(frozen=True, eq=False)
class SourceModel:
    """One row of the evaluation. It has `seeds`, `export` or `rows`, unless all its runs failed."""

    path: Path
    variant: VariantRecord
    # In the order of the model's outputs. For external predictions, only the classes that are predicted.
    classes: list[str]
    metadata: ModelMetadata | None = None
    # The ensemble members of each seed and fold, by the name of its files.
    seeds: dict[str, list[FinishedRun]] = field(default_factory=dict)
    export: Predictor | None = None
    rows: list[PredictionRow] | None = None
    # The runs whose training images the model has seen: those of `seeds`, or the run that was exported.
    training_runs: list[FinishedRun] = field(default_factory=list)
    in_domain: InDomainPredictions | None = None
    # Known only for a study.
    training_audit: Audit | None = None
    costs: Costs | None = None
    cost_setup: CostSetup | None = None
    failure: str | None = None

    @property
    def title(self) -> str:
        return self.variant.title


class Sources(NamedTuple):
    models: list[SourceModel]
    contrasts: list[Contrast]
    tuning: list[TuningResult]

    @property
    def finished_models(self) -> list[SourceModel]:
        return [model for model in self.models if model.classes]


def read_sources(paths: Sequence[Path]) -> Sources:
    """Return the models of all `paths`, with distinct names and titles."""
    for path, count in Counter(path.resolve() for path in paths).items():
        if count > 1:
            raise LeafbenchError(f"The source {path} is given {count} times. Specify it once.")
    sources = list(map(_read_source, paths))
    counts = Counter(key for source in sources for key in {key for item in source.models for key in _list_keys(item)})
    sources = [
        _qualify_names(source, label)
        if any(counts[k] > 1 for item in source.models for k in _list_keys(item))
        else source
        for source, label in zip(sources, _build_path_labels(paths), strict=True)
    ]
    return Sources(
        [model for source in sources for model in source.models],
        [contrast for source in sources for contrast in source.contrasts],
        [result for source in sources for result in source.tuning],
    )


def _read_source(path: Path) -> Sources:
    if not path.exists():
        raise LeafbenchError(
            f"{path} does not exist. Specify a study directory, a run, an exported file or a CSV of predictions."
        )
    if RunStore(path).study_path.is_file():
        return _read_study(load_results(RunStore(path)))
    if path.is_file() and path.suffix.lower() in TABLE_SUFFIXES:
        rows = read_prediction_rows(path)
        model = SourceModel(path, _create_variant(path.stem), sorted({row.predicted for row in rows}), rows=rows)
    elif resolve_export_path(path).is_file():
        model = _read_export(path)
    else:
        model = _read_run(path)
    return Sources([model], [], [])


def _read_study(results: StudyResults) -> Sources:
    if not results.finished_variants:
        raise LeafbenchError(f"{results.store.directory} contains no finished runs. Rerun the command that created it.")
    models = [_read_study_variant(results, variant) for variant in results.variants]
    return Sources(models, results.study.contrasts, results.study.tuning)


def _read_study_variant(results: StudyResults, variant: VariantResult) -> SourceModel:
    assert variant.record is not None
    store, fold_count = results.store, results.study.settings.folds
    if not variant.seeds:
        return SourceModel(store.directory, variant.record, [], failure=variant.failure)
    seeds: dict[str, list[FinishedRun]] = {}
    for seed in variant.seeds:
        # `seed.runs` is ordered by ensemble member, then by fold.
        records = iter(seed.runs)
        for name in variant.record.runs:
            for fold in range(fold_count) if fold_count else [None]:
                record = next(records)
                run = FinishedRun(store.get_run(name, record.settings.seed, fold), record)
                seeds.setdefault(_format_seed_name(record), []).append(run)
    return SourceModel(
        store.directory,
        variant.record,
        variant.runs[0].classes,
        variant.runs[0].metadata,
        seeds=seeds,
        training_runs=[run for members in seeds.values() for run in members],
        in_domain=InDomainPredictions(results.audit.dataset, results.images, variant.predictions),
        training_audit=results.audit,
        costs=variant.costs,
        cost_setup=results.study.cost_setup,
        failure=variant.failure,
    )


def _read_run(path: Path) -> SourceModel:
    directory = RunStore.find_run(path)
    run = FinishedRun(directory, record := directory.read_record().model_copy(update={"metrics": None}))
    test = directory.read_scores(record).test
    is_scored = ~test.is_laboratory
    images = EvaluationImages(test.image_paths, test.labels, test.group_ids, test.is_laboratory).select_images(
        is_scored
    )
    return SourceModel(
        path,
        _create_variant(record.model),
        record.classes,
        record.metadata,
        seeds={_format_seed_name(record): [run]},
        training_runs=[run],
        in_domain=InDomainPredictions(record.dataset, images, np.asarray(test.logits.argmax(1))[None, is_scored]),
    )


def _read_export(path: Path) -> SourceModel:
    predictor, runs = load_predictor(path), []
    metadata = predictor.metadata
    for run_path in find_recorded_paths(metadata.weights_id) if metadata.weights_id else []:
        with suppress(LeafbenchError):
            if (record := RunDirectory(run_path).read_record()).weights_id == metadata.weights_id:
                runs.append(FinishedRun(RunDirectory(run_path), record))
    variant = _create_variant(path.resolve().name)
    return SourceModel(path, variant, metadata.classes, metadata, export=predictor, training_runs=runs[:1])


def _create_variant(name: str) -> VariantRecord:
    name = escape_unprintable(name)
    return VariantRecord(name=name, title=name, reconstructed=False, runs={})


def _format_seed_name(record: RunRecord) -> str:
    return f"seed-{record.settings.seed}" + ("" if record.settings.fold is None else f"-fold-{record.settings.fold}")


def _list_keys(model: SourceModel) -> tuple[str, str]:
    """Return the directory name and the title, each of which must be unique in the evaluation."""
    return sanitize_filename(model.variant.name).casefold(), model.title.casefold()


def _build_path_labels(paths: Sequence[Path]) -> list[str]:
    """Return the shortest suffix of each path that no other path has, or its position if they would be confused."""
    parts = [path.resolve().parts[1:] for path in paths]

    def find_suffix(components: tuple[str, ...]) -> str:
        suffixes = (components[-length:] for length in range(1, len(components)))
        unique = (suffix for suffix in suffixes if sum(other[-len(suffix) :] == suffix for other in parts) == 1)
        return escape_unprintable("/".join(next(unique, components)))

    labels = list(map(find_suffix, parts))
    is_distinct = len({sanitize_filename(label).casefold() for label in labels}) == len(labels)
    return labels if is_distinct else [f"source {number}" for number in range(1, len(labels) + 1)]


def _qualify_names(source: Sources, label: str) -> Sources:
    def qualify_variant(variant: VariantRecord) -> VariantRecord:
        names = {"name": f"{variant.name}-{label}", "title": f"{variant.title} ({label})"}
        runs = {f"{name}-{label}": cost_name for name, cost_name in variant.runs.items()}
        base_title = variant.base_title and f"{variant.base_title} ({label})"
        return variant.model_copy(update=names | {"runs": runs, "base_title": base_title})

    return Sources(
        [replace(model, variant=qualify_variant(model.variant)) for model in source.models],
        [
            Contrast(name=item.name, treatment=f"{item.treatment}-{label}", baseline=f"{item.baseline}-{label}")
            for item in source.contrasts
        ],
        [result.model_copy(update={"run_name": f"{result.run_name}-{label}"}) for result in source.tuning],
    )
