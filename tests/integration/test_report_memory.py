"""Memory use of a report on many seeds and classes."""

import os
import shutil
import tracemalloc
from dataclasses import replace
from pathlib import Path

import numpy as np

from leafbench.analysis.loading import load_results
from leafbench.analysis.summary import build_summary
from leafbench.storage.predictions import PredictionSet
from leafbench.storage.run_store import RunStore

TEMPLATE_STORE = RunStore(Path(__file__).parents[1] / "fixtures" / "format_v1" / "study")


def write_study(directory, variant_count, seed_count, class_count):
    """Write a study with random logits and one test image per class."""
    store, study = RunStore(directory), TEMPLATE_STORE.read_study()
    classes, labels = [f"class {index}" for index in range(class_count)], np.arange(class_count)
    names = [f"model{index}" for index in range(variant_count)]
    counts = {split: dict.fromkeys(classes, 1) for split in study.audit.counts}
    variants = [
        study.variants[0].model_copy(update={"name": name, "title": name, "runs": {name: name}}) for name in names
    ]
    audit = replace(study.audit, classes=classes, healthy=classes[:1], counts=counts)
    store.write_study(study.model_copy(update={"variants": variants, "audit": audit}))
    template_run = TEMPLATE_STORE.get_run("registered", 0)
    record = template_run.read_record()
    scores = template_run.read_scores(record)
    metrics = record.metrics.model_copy(update={"confusion": np.eye(class_count, dtype=int).tolist()})
    for index, name in enumerate(names):
        logits = np.random.default_rng(index).normal(size=(class_count, class_count)) + 3 * np.eye(class_count)
        test = PredictionSet(labels.astype(str), labels, labels, labels < 0, logits.astype(np.float32), 1.0)
        run = store.get_run(name, 0)
        run.write_scores(replace(scores, test=test), classes)
        run.weights_path.touch()
        run.finish_run(
            record.model_copy(update={"classes": classes, "metrics": metrics, "files": run.compute_checksums()})
        )
        for seed in range(1, seed_count):
            shutil.copytree(run.path, store.get_run(name, seed).path, copy_function=os.link)
    return store


def measure_peak_bytes(store):
    tracemalloc.start()
    try:
        build_summary(load_results(store))
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_peak_memory_does_not_grow_with_logits_of_every_seed(tmp_path):
    class_count = 300
    few_seeds, many_seeds = (
        measure_peak_bytes(write_study(tmp_path / str(seed_count), 2, seed_count, class_count))
        for seed_count in (2, 12)
    )
    added_logit_bytes = 2 * 10 * class_count**2 * 4
    assert many_seeds - few_seeds < added_logit_bytes / 4
