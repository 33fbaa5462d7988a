"""States which images and classes an evaluation scored, for its conclusions."""

from collections import defaultdict

import numpy as np

from ...data.splits import Indices
from ...utils.formatting import format_name_list
from .scoring import SeedScores
from .selection import MAX_LISTED_CLASSES, ClassSelection
from .sources import SourceModel
from .training_overlap import Overlap


def describe_unmatched_classes(class_names: list[str], image_count: int) -> list[str]:
    if not class_names:
        return []
    names = format_name_list(class_names, MAX_LISTED_CLASSES)
    return [f"Classes that a model lacks or that --class-map excludes ({image_count:,} images left out): {names}."]


def describe_overlap(overlap: Overlap, *, keep_leaks: bool) -> list[str]:
    if not (count := int(overlap.is_duplicate.sum())):
        scope = (
            "the training and validation images that were checked"
            if overlap.limits
            else "a training or validation image"
        )
        return [f"No scored image duplicates {scope}."] * overlap.is_checked + overlap.limits
    action = "They were KEPT (--keep-leaks), so scores are biased upward." if keep_leaks else "They were left out."
    return [f"Images that duplicate a model's training or validation images: {count:,}. {action}", *overlap.limits]


def describe_model_classes(
    selection: ClassSelection, scores: dict[SourceModel, list[SeedScores]], labels: Indices
) -> list[str]:
    """Return the model classes without a counterpart, and the scored classes that a table never predicts."""
    titles_by_text = defaultdict(list)
    for model, output_classes in selection.output_classes.items():
        pairs = zip(model.classes, output_classes, strict=True)
        if unmatched := [name for name, output_class in pairs if output_class not in selection.classes]:
            names = format_name_list(unmatched, MAX_LISTED_CLASSES)
            text = f"a prediction of these classes counts as an error, because no scored class matches: {names}"
            titles_by_text[text].append(model.title)
        if model.rows is not None:
            predicted = {output_classes[output] for output in scores[model][0].arrays["predictions"].tolist()}
            if absent := [name for label in np.unique(labels) if (name := selection.classes[label]) not in predicted]:
                names = format_name_list(absent, MAX_LISTED_CLASSES)
                text = f"these classes are never predicted, so all their images count as errors: {names}"
                titles_by_text[text].append(model.title)
    return [f"For {format_name_list(titles)}, {text}." for text, titles in titles_by_text.items()]


def describe_training_data(models: list[SourceModel], *, is_synthetic: bool) -> list[str]:
    """Return how the models' training data limits the comparison. `is_synthetic` describes the scored images."""
    sentences, titles_by_dataset = [], defaultdict(list)
    for model in models:
        if model.training_runs:
            titles_by_dataset[model.training_runs[0].record.dataset].append(model.title)
    if len(titles_by_dataset) > 1:
        clauses = "; ".join(f"{name} for {format_name_list(titles)}" for name, titles in titles_by_dataset.items())
        sentences.append(f"The comparison is confounded by the training data: {clauses}.")
    for name in dict.fromkeys(
        audit.dataset for m in models if (audit := m.training_audit) and audit.differs_from_official
    ):
        sentences.append(f"The training data is not the official copy of {name}.")
    if len(models) > 1 and (titles := [model.title for model in models if not model.seeds]):
        sentences.append(f"The training protocol of {format_name_list(titles)} is unknown and may differ.")
    if not is_synthetic and (titles := [m.title for m in models if m.metadata and m.metadata.synthetic]):
        sentences.append(f"{format_name_list(titles)} trained on SYNTHETIC leaves.")
    if titles := [
        model.title for model in models if len({run.record.settings.fold for run in model.training_runs}) > 1
    ]:
        sentences.append(f"For {format_name_list(titles)}, the model of each fold counts as one seed.")
    return sentences
