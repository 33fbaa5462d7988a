"""Loads an evaluation's results from its records."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..config.recipe_presets import QUICK
from ..metrics.calibration import compute_probabilities
from ..metrics.classification import Floats, Labels
from ..storage.evaluation import EvaluatedVariant, EvaluationRecord, EvaluationStore
from ..storage.run_store import RunStore
from ..storage.schemas import CostSetup, HardwareInfo, RunRecord, StudyRecord, StudySettings
from ..storage.serialization import Arrays
from .loading import combine_by_majority_vote, summarize_probabilities
from .results import EvaluationImages, SeedResult, StudyResults, VariantResult

_NO_COST_SETUP = CostSetup(
    num_classes=0,
    image_size=0,
    hardware=HardwareInfo(device="", name="", cpu_kind=None, threads=0, memory_gb=0, system=""),
    versions={},
)


def load_evaluation_results(store: RunStore) -> StudyResults:
    evaluation_store = EvaluationStore(store)
    record, variants, arrays = evaluation_store.read_record(), [], {}
    for item in record.variants:
        seeds = []
        for seed in item.seeds:
            arrays = evaluation_store.read_scores(item.variant.name, seed)
            seeds.append(_summarize_seed(arrays, seed.runs, item.output_classes, record.audit.classes))
        variants.append(_build_variant_result(item, seeds))
    group_ids = np.unique(arrays["groups"], return_inverse=True)[1]
    images = EvaluationImages(arrays["images"], arrays["labels"], group_ids, np.zeros(len(group_ids), bool))
    return StudyResults(store, _build_study_view(record), variants, images, evaluation=record)


def compute_output_probabilities(arrays: Arrays, *, calibrated: bool = True) -> Floats:
    """Return the probability of each model output, from the `logits` and `temperatures` of the ensemble members."""
    members = zip(arrays["logits"], arrays["temperatures"], strict=True)
    return combine_by_majority_vote(
        [compute_probabilities(logits, temperature if calibrated else 1) for logits, temperature in members]
    )


def _summarize_seed(
    arrays: Arrays, runs: list[RunRecord], output_classes: Sequence[str], classes: Sequence[str]
) -> SeedResult:
    # An unmatched output that is never the prediction has a label past the end of `classes`.
    label_by_class = {name: label for label, name in enumerate(dict.fromkeys([*classes, *output_classes]))}
    output_labels = np.array([label_by_class[name] for name in output_classes])
    predictions, confidences = output_labels[arrays["predictions"]], arrays["confidences"]
    # If several outputs stand for one class, the most probable class may differ from the predicted output's.
    if "logits" not in arrays or len(set(output_classes)) < len(output_classes):
        return SeedResult(
            runs, predictions, confidences, top3_accuracy=np.nan, calibration_error=np.nan, calibrated_error=np.nan
        )
    uncalibrated, calibrated = (
        _reorder_columns(compute_output_probabilities(arrays, calibrated=scaled), output_labels, len(label_by_class))
        for scaled in (False, True)
    )
    # Reordering can change which of two equal probabilities is first.
    return replace(summarize_probabilities(runs, arrays["labels"], uncalibrated, calibrated), predictions=predictions)


def _reorder_columns(probabilities: Floats, output_labels: Labels, label_count: int) -> Floats:
    reordered = np.zeros((len(probabilities), label_count))
    reordered[:, output_labels] = probabilities
    return reordered


def _build_variant_result(item: EvaluatedVariant, seeds: list[SeedResult]) -> VariantResult:
    return VariantResult(
        name=item.variant.name,
        title=item.variant.title,
        reconstructed=item.variant.reconstructed,
        field_fraction=None,
        is_ensemble=len(item.variant.runs) > 1,
        failure=item.failure,
        costs=item.costs,
        seeds=seeds,
        diagnostics=None,
        record=item.variant,
        in_domain=item.in_domain,
    )


def _build_study_view(record: EvaluationRecord) -> StudyRecord:
    """Return `record` in the form that the report reads. The report shows neither of the two placeholders."""
    recipes = (run.settings.recipe for item in record.variants for seed in item.seeds for run in seed.runs)
    return StudyRecord(
        settings=StudySettings(
            study=record.name,
            data_fingerprint=record.data_fingerprint,
            teacher=None,
            recipe=next(recipes, QUICK),
            pretrained=False,
            folds=None,
        ),
        command=record.command,
        variants=[item.variant for item in record.variants],
        contrasts=record.contrasts,
        quoted_models=[],
        teacher_model=None,
        tuning=record.tuning,
        test_group_ids=None,
        failures={},
        cost_setup=record.cost_setup or _NO_COST_SETUP,
        audit=record.audit,
        pixel_embedding=record.pixel_embedding,
    )
