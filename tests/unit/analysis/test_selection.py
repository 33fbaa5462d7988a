import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from leafbench.analysis.selection import build_selection_frame, find_best_index, find_closest_index
from leafbench.storage.selection import SelectionRecord

HARDWARE = {"device": "cpu", "name": "CPU", "cpu_kind": None, "threads": 1, "memory_gb": 1, "system": ""}
SETUP = {"runtime": "onnx", "runtime_version": "1", "hardware": HARDWARE}


def build_candidate(accuracy, latency_ms, size_mb, failure=None):
    settings = dict.fromkeys(("weights_id", "format", "precision"), "")
    latency = dict.fromkeys(("latency_ms", "latency_median_ms", "latency_p95_ms"), latency_ms)
    export = {
        **dict.fromkeys(("original_accuracy", "exported_accuracy", "agreement", "max_logit_difference"), accuracy),
        "settings": settings | {"int8_tolerance": None, "model_reference": None, "versions": {}},
        "files": {},
        "size_bytes": round(size_mb * 1e6),
        "images_checked": 200,
        "failure": failure,
        "latency": latency | {"setup": SETUP, "timed_passes": 200, "under_load": False},
    }
    return {"model": "m", "title": "M", "precision": "fp32", "val_accuracy": accuracy, "export": export}


def build_record(rows, max_latency_ms=None, max_size_mb=None):
    record = SelectionRecord(
        runs_digest="",
        dataset="",
        synthetic=False,
        setup=SETUP,
        max_latency_ms=max_latency_ms,
        max_size_mb=max_size_mb,
        candidates=[build_candidate(*row) for row in rows],
        selected_index=None,
    )
    return record.model_copy(update={"selected_index": find_best_index(record)})


COSTS = st.integers(1, 4)
ROWS = st.tuples(st.sampled_from([0.0, 0.5, 1.0]), COSTS, COSTS, st.sampled_from([None, None, "int8 loses"]))


@given(st.lists(ROWS, min_size=1, max_size=6), st.none() | COSTS, st.none() | COSTS)
def test_selection_is_best_feasible_and_explains_other_rows(rows, max_latency_ms, max_size_mb):
    record = build_record(rows, max_latency_ms, max_size_mb)
    feasible = [row for row in rows if row[1] <= (max_latency_ms or 9) and row[2] <= (max_size_mb or 9) and not row[3]]
    frame = build_selection_frame(record)
    assert frame["selected"].sum() == bool(feasible)
    assert (frame["reason"].isna() == frame["selected"]).all()
    if feasible:
        assert rows[record.selected_index] == sorted(feasible, key=lambda row: (-row[0], row[1], row[2]))[0]


def test_closest_has_lowest_worst_ratio_and_is_verified():
    rows = [(0.9, 30, 1), (0.5, 15, 3), (0.9, 1, 1, "int8 loses"), (0.9, 1, 8)]
    assert find_closest_index(build_record(rows, 10, 2)) == 1


def test_reason_has_enough_digits_to_exceed_limit():
    assert (
        build_selection_frame(build_record([(0.9, 10.0004, 1)], 10))["reason"][0] == "latency 10.0004 ms is over 10 ms"
    )


def test_interval_matches_wilson():
    row, expected = build_selection_frame(build_record([(0.7, 1, 1)])).iloc[0], binomtest(140, 200)
    bounds = expected.proportion_ci(method="wilson")
    assert (row.val_accuracy_low, row.val_accuracy_high) == pytest.approx(bounds, abs=0.002)
