import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from leafbench.config.run_options import RunOptions
from leafbench.experiments import scheduling
from leafbench.experiments.planner import build_plan
from leafbench.experiments.scheduling import compute_makespan, select_cpu_job_count, select_job_count


@pytest.mark.parametrize(
    ("run_counts", "core_count", "expected"),
    [([1] * 7, 2, 2), ([1] * 3, 2, 1), ([3], 2, 1), ([2], 2, 2), ([3] * 7, 16, 7), ([1] * 7, 1, 1), ([3], 6, 3)],
)
def test_select_cpu_job_count(run_counts, core_count, expected):
    assert select_cpu_job_count(run_counts, core_count, max_count=8) == expected


@given(st.lists(st.integers(1, 15), min_size=1, max_size=9), st.integers(1, 128), st.integers(0, 8))
def test_select_cpu_job_count_respects_all_limits(run_counts, core_count, max_count):
    job_count = select_cpu_job_count(run_counts, core_count, max_count)
    assert 1 <= job_count <= min(sum(run_counts), core_count, max(1, max_count))


@pytest.mark.parametrize(
    ("options", "bytes_per_run", "expected"),
    [({}, 1, 4), ({}, 40, 2), ({}, 1000, 1), ({"jobs": 3}, 1000, 3), ({"jobs": 9}, 1, 4), ({"tune": 2}, 1, 1)],
)
def test_select_job_count(options, bytes_per_run, expected, dataset_directory, custom_model_file, monkeypatch):
    models = [f"{custom_model_file}:tiny"]
    plan = build_plan(
        RunOptions(dataset=str(dataset_directory), models=models, image_size=32, seeds=4, device="cpu", **options)
    )
    monkeypatch.setattr(torch, "get_num_threads", lambda: 4)
    monkeypatch.setattr(scheduling, "get_total_memory", lambda _: 100)
    assert select_job_count(plan, bytes_per_run) == expected


@given(st.lists(st.integers(1, 100), min_size=1, max_size=20), st.integers(1, 8))
def test_compute_makespan_is_within_list_scheduling_bounds(durations, job_count):
    mean_load = sum(durations) / job_count
    assert max(mean_load, *durations) <= compute_makespan(durations, job_count) <= mean_load + max(durations)
