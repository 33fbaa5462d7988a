"""The table of each model's training settings and training time."""

import pandas as pd

from ...analysis.protocol import list_recipes
from ...analysis.results import StudyResults
from ...analysis.training_time import collect_training_setups
from ..captions import format_values
from .common import MODEL, create_study_table
from .rendering import Column, Table


def build_training_table(results: StudyResults, summary: pd.DataFrame) -> Table:
    """Return the table. It marks the fastest model only if all times are comparable."""
    recipes, variants = list_recipes(results), results.variants
    setups = collect_training_setups(run for variant in variants for seed in variant.timed_seeds for run in seed)
    has_outliers = any(len(variant.timed_seeds) < len(variant.comparable_seeds) for variant in variants)
    job_count = max((job_count for _, _, job_count in setups), default=1)
    is_comparable = len(setups) < 2 and job_count == 1 and not has_outliers
    columns = [
        MODEL,
        *(Column(header, (header.lower(),)) for header in ("Pretrained", "Augmentation", "CutMix")),
        Column("Auxiliary loss", ("auxiliary_loss",)),
        *([Column("Epochs", ("epochs",), "{:.0f}")] if len({recipe.epochs for recipe in recipes}) > 1 else []),
        Column("Device", ("trained_on",)),
        Column("Micro-batch", ("micro_batch",), "{:.0f}"),
        Column("Time (s)", ("train_seconds",), "{:.0f}", best="min" if is_comparable else None),
        Column("Throughput (img/s)", ("train_images_per_s",), "{:.1f}", best="max" if is_comparable else None),
    ]
    batch_sizes = format_values(recipe.batch_size for recipe in recipes)
    note = f"Gradients are accumulated over micro-batches to a batch size of {batch_sizes}."
    if any(recipe.frozen_features for recipe in recipes):
        note += " Times are means over seeds, and include feature extraction only for runs that missed the cache."
    if job_count > 1:
        note += f" Up to {job_count} runs shared the device, so no model is marked fastest; --jobs 1 times each alone."
    if len(setups) > 1:
        note += " The runs used different hardware or job counts, so their times are not comparable."
    if any(len(variant.comparable_seeds) < len(variant.seeds) for variant in variants if variant.runs):
        note += " Times exclude seeds that shared a GPU, changed hardware, or used other hardware than the last seed."
    if has_outliers:
        note += (
            " The machine's speed varied, so no model is marked fastest, and seeds much slower than their model's"
            " fastest are excluded as outliers. If all seeds of a model were slowed, its time is overestimated."
        )
    return create_study_table(results, "training", "Training", note, summary, columns)
