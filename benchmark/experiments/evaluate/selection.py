"""Chooses the classes and the images on which all models are scored."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...data.class_map_file import read_class_map
from ...data.class_matching import ClassMap, match_model_classes, match_names, merge_dataset_classes
from ...data.layouts.prediction_file import PredictionRow
from ...data.split_export import build_directory_names
from ...data.splits import Indices
from ...errors import LeafbenchError
from ...utils.formatting import format_name_list
from .sources import FinishedRun, SourceModel
from .target import Target

MAX_LISTED_CLASSES = 40


@dataclass(frozen=True)
class ClassSelection:
    # The scored classes.
    classes: list[str]
    # For each of the data set's classes, its index in `classes`, or -1 if its images are left out.
    labels: Indices
    # The class of each model output: one of `classes`, or a name that is not among them.
    output_classes: dict[SourceModel, list[str]]


class CandidateImages(NamedTuple):
    indices: Indices
    # A noun phrase, such as "the test split of plantdoc".
    description: str


def select_classes(target: Target, models: list[SourceModel], class_map_path: Path | None) -> ClassSelection:
    """Return the classes that every model has. A table of predictions has unknown classes, and excludes none."""
    dataset_classes = target.dataset.classes
    class_map = _read_valid_class_map(class_map_path, dataset_classes, models) if class_map_path else {}
    matches = {model: _match_classes(model, dataset_classes, class_map) for model in models}
    merged_names = merge_dataset_classes(dataset_classes, matches.values())
    shared = {name for name in dataset_classes if class_map.get(name) != []}
    for model, model_matches in matches.items():
        check_classes_match(model.title, model.classes, target, model_matches)
        if model.rows is None:
            shared &= {name for names in model_matches.values() for name in names}
    if not (classes := list(dict.fromkeys(merged_names[name] for name in dataset_classes if name in shared))):
        raise LeafbenchError(
            f"No class of {target.audit.dataset} is in all sources. Evaluate them separately, or pass --class-map."
        )
    label_by_class = {name: label for label, name in enumerate(classes)}

    def get_output_class(model: SourceModel, name: str) -> str:
        match = next((match for match in matches[model].get(name, []) if match in shared), None)
        return f"{name} (unmatched)" if match is None else merged_names[match]

    return ClassSelection(
        classes,
        np.array([label_by_class[merged_names[name]] if name in shared else -1 for name in dataset_classes]),
        {model: [get_output_class(model, name) for name in model.classes] for model in models},
    )


def check_classes_match(
    model_title: str, model_classes: Sequence[str], target: Target, matches: dict[str, list[str]]
) -> None:
    if not matches:
        raise LeafbenchError(
            f"No class of {model_title} ({format_name_list(model_classes, 10)}) matches a class of "
            f"{target.audit.dataset} ({format_name_list(target.dataset.classes, 10)}). Pair them in a CSV with the "
            "header dataset,model, and pass it to `leafbench evaluate` as --class-map FILE."
        )


def select_candidates(
    target: Target, models: list[SourceModel], rows: dict[SourceModel, dict[int, PredictionRow]]
) -> CandidateImages:
    """Return the test split or else all images, or the part that was held out from a model trained on the target."""
    name, dataset = target.audit.dataset, target.dataset
    held_out: dict[str, set[int]] = {}
    for model in models:
        runs = {run.record.data_fingerprint: run for run in model.training_runs}.values()
        if test_sets := [found for run in runs if (found := _find_run_test_images(target, run))]:
            held_out[model.title] = set.intersection(*test_sets)
        elif target.has_split_of(model.metadata) if model.metadata else _uses_written_split(target, rows[model]):
            held_out[model.title] = set(dataset.split.test.tolist())
    if not held_out:
        if len(target.declared_test_indices):
            return CandidateImages(target.declared_test_indices, f"the test split of {name}")
        return CandidateImages(np.arange(len(dataset.paths)), f"{name}, which has no test split")
    if not (indices := sorted(set.intersection(*held_out.values()))):
        raise LeafbenchError(
            f"{format_name_list(held_out)} trained on {name}, and no image was held out from all runs, as in "
            "cross-validation. Evaluate one fold's run, or use another data set."
        )
    if indices == target.declared_test_indices.tolist():
        return CandidateImages(target.declared_test_indices, f"the test split of {name}")
    return CandidateImages(np.array(indices, np.int64), f"the test split that leafbench held out of {name}")


def _find_run_test_images(target: Target, run: FinishedRun) -> set[int]:
    """Return the indices of the run's test images if the target is the run's data set, else an empty set."""
    scores, dataset = run.directory.read_scores(run.record), target.dataset
    validation_indices = [target.index_by_path.get(path) for path in scores.validation_images.paths.tolist()]
    test_indices = [target.index_by_path.get(path) for path in scores.test.image_paths.tolist()]
    digests = [None if index is None else dataset.digests[index].hex() for index in validation_indices]
    if None in test_indices or digests != scores.validation_images.digests.tolist():
        return set()
    return {index for index in test_indices if index is not None}


def _uses_written_split(target: Target, rows: dict[int, PredictionRow]) -> bool:
    """Return whether the rows name the files of `leafbench split`, or list only images of leafbench's test split."""
    is_written = all(target.row_matcher.find_written_index(row.image) is not None for row in rows.values())
    return is_written or rows.keys() <= set(target.dataset.split.test.tolist())


def _match_classes(model: SourceModel, dataset_classes: list[str], class_map: ClassMap) -> dict[str, list[str]]:
    if model.rows is None:
        return match_model_classes(model.classes, dataset_classes, class_map)
    # A table may spell one class in several ways, or as the directory that `leafbench split` wrote for it.
    class_by_directory = dict(zip(build_directory_names(dataset_classes), dataset_classes, strict=True))
    mapped_names = list(dict.fromkeys(name for names in class_map.values() for name in names))
    spellings = (
        {name: name for name in model.classes}
        | match_names(model.classes, dataset_classes)
        | {name: class_by_directory[name] for name in model.classes if name in class_by_directory}
        | match_names(model.classes, mapped_names)
    )
    matches = match_model_classes(sorted(set(spellings.values())), dataset_classes, class_map)
    return {name: matches[spelling] for name, spelling in spellings.items() if spelling in matches}


def _read_valid_class_map(path: Path, dataset_classes: list[str], models: list[SourceModel]) -> ClassMap:
    model_classes = list(dict.fromkeys(name for model in models for name in model.classes))
    class_map = read_class_map(path, dataset_classes, model_classes)
    names = [name for names in class_map.values() for name in names]
    known_names = {name for model in models for name in match_names(names, model.classes)}
    # A table of predictions may have a class that it never predicts.
    if (unknown_names := [name for name in names if name not in known_names]) and not any(m.rows for m in models):
        raise LeafbenchError(
            f"{path} names the model classes {format_name_list(unknown_names)}, but the models have "
            f"{format_name_list(model_classes, MAX_LISTED_CLASSES)}."
        )
    return class_map
