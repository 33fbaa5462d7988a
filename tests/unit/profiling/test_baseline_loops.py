import multiprocessing
from dataclasses import replace

from leafbench.config.recipe_presets import QUICK
from leafbench.profiling import baseline_loops


def test_iterate_plain_batches_reuses_worker_across_epochs(dataset_directory, monkeypatch):
    monkeypatch.setattr(baseline_loops, "_select_worker_count", lambda: 1)
    # The test split has 18 images, so each batch is one epoch.
    recipe = replace(QUICK, batch_size=18, image_size=32)
    existing_processes, workers = set(multiprocessing.active_children()), set()
    batches = baseline_loops.iterate_plain_batches(str(dataset_directory / "test"), recipe)
    for _ in range(2):
        next(batches)
        workers |= set(multiprocessing.active_children()) - existing_processes
    batches.close()
    assert len(workers) == 1
