import json

import pytest

from leafbench.analysis.loading import load_results
from leafbench.analysis.summary import build_summary
from leafbench.report.tables.training import build_training_table

RUN_NAME = "networks.py:build_small"
TIME_COLUMNS = ["train_seconds", "train_images_per_s"]
OTHER_HARDWARE = [{"hardware": {"cpu_kind": "other"}}, {"training": {"precision": "fp16"}}]
INVALID_TIME = [{"training": {"shared_device": True}}, {"training": {"changed_hardware": True}}]
OUTLIER = {"training": {"seconds": 1e6, "images_per_s": 1e-4}}


def build_table_with_overrides(store, overrides, seeds=(0, 1)):
    """Return the training table after updating sections of the first model's run.json files."""
    for seed in seeds:
        path = store.get_run(RUN_NAME, seed).record_path
        record = json.loads(path.read_text())
        sections = {section: record[section] | values for section, values in overrides.items()}
        path.write_text(json.dumps(record | sections))
    results = load_results(store)
    return build_training_table(results, build_summary(results))


def read_times(store, seed):
    training = json.loads(store.get_run(RUN_NAME, seed).record_path.read_text())["training"]
    return [training["seconds"], training["images_per_s"]]


def has_best_cell(table):
    return any(cell.is_best for row in table.rows for cell in row)


@pytest.mark.parametrize("overrides", [{}, *OTHER_HARDWARE])
def test_training_table_marks_fastest_only_on_equal_hardware(store, overrides):
    assert has_best_cell(build_table_with_overrides(store, overrides)) == (not overrides)


@pytest.mark.parametrize("overrides", OTHER_HARDWARE + INVALID_TIME)
def test_training_table_averages_only_comparable_seeds(store, overrides):
    table = build_table_with_overrides(store, overrides, seeds=[0])
    assert table.frame.iloc[0][TIME_COLUMNS].tolist() == pytest.approx(read_times(store, seed=1))
    assert "exclude seeds" in table.caption


@pytest.mark.parametrize("overrides", INVALID_TIME)
def test_training_table_omits_time_without_valid_seed(store, overrides):
    table = build_table_with_overrides(store, overrides)
    assert table.frame[TIME_COLUMNS].isna().to_numpy().tolist() == [[True, True], [False, False]]


def test_training_table_gives_times_of_concurrent_jobs_without_ranking(store):
    table = build_table_with_overrides(store, {"training": {"shared_device": True, "job_count": 2}})
    assert table.frame[TIME_COLUMNS].notna().all(axis=None) and not has_best_cell(table)
    assert "Up to 2 runs shared" in table.caption


def test_training_table_excludes_outlier_and_marks_no_fastest(store):
    table = build_table_with_overrides(store, OUTLIER, seeds=[1])
    assert table.frame.iloc[0][TIME_COLUMNS].tolist() == pytest.approx(read_times(store, seed=0))
    assert "speed varied" in table.caption
    assert not has_best_cell(table)
