from dataclasses import replace
from itertools import count

import pytest
from training_helpers import CPU

from leafbench.models.registry import get_model
from leafbench.profiling import profiler
from leafbench.profiling.profiler import Profiler, build_cost_setup
from leafbench.runtime import timing
from leafbench.runtime.worker_pool import WorkerPool
from leafbench.storage.run_store import RunStore
from leafbench.storage.schemas import Costs

pytestmark = pytest.mark.usefixtures("skip_report", "empty_cache_directory")


@pytest.fixture
def get_measurement_number(tmp_path, monkeypatch):
    """Return a function that profiles into a new output directory. Each measurement has its number as `params`."""
    measurement_numbers, directory_numbers = count(1), count()

    def profile(model="vgg16", image_size=32, cpu_utilization=1.0, **options):
        def measure_costs(*_, limits_time):
            required = {name: 1 for name, field in Costs.model_fields.items() if field.is_required()}
            values = {"params": next(measurement_numbers), "timed_passes": 20 if limits_time else 200}
            return Costs(**required | values, cpu_utilization=cpu_utilization)

        monkeypatch.setattr(profiler, "measure_costs", measure_costs)
        store = RunStore(tmp_path / str(next(directory_numbers)))
        stage = replace(Profiler(store, WorkerPool(), CPU, limits_time=True, reads_cache=True), **options)
        stage.record_costs({"baseline": get_model(model)}, build_cost_setup(3, image_size, CPU))
        return store.read_costs("baseline", "eager").costs.params

    return profile


@pytest.mark.parametrize(
    "change", [{"model": "resnet50"}, {"image_size": 64}, {"limits_time": False}, {"reads_cache": False}]
)
def test_profiler_shares_costs_only_for_equal_setup(get_measurement_number, change):
    assert [get_measurement_number(), get_measurement_number(), get_measurement_number(**change)] == [1, 1, 2]


def test_profiler_does_not_share_preempted_measurement(get_measurement_number):
    assert [get_measurement_number(cpu_utilization=0.5), get_measurement_number()] == [1, 2]


@pytest.mark.parametrize(
    ("pass_seconds", "limits_time", "expected"),
    [(1, False, 200), (1, True, 20), (1 / 128, True, 64), (1e-4, True, 200)],
)
def test_measure_latency_limits_passes_of_slow_model(pass_seconds, limits_time, expected, monkeypatch):
    monkeypatch.setattr(timing, "measure_seconds", lambda *_: pass_seconds)
    assert timing.measure_latency(lambda: None, CPU, limits_time=limits_time).timed_passes == expected


@pytest.mark.parametrize(
    ("outlier_seconds_by_attempt", "expected_mean_ms"),
    [([1], 1000), ([2], 1050), ([11, 1], 1000), ([11, 21, 1], 1000), ([21, 11, 41], 1500)],
)
def test_measure_latency_repeats_attempt_with_outlier(outlier_seconds_by_attempt, expected_mean_ms, monkeypatch):
    warmup_durations = [1] * 3
    timed_durations = [seconds for outlier in outlier_seconds_by_attempt for seconds in [outlier, *[1] * 19]]
    durations = iter(warmup_durations + timed_durations)
    monkeypatch.setattr(timing, "measure_seconds", lambda *_: next(durations))
    assert timing.measure_latency(lambda: None, CPU, limits_time=True).mean_ms == pytest.approx(expected_mean_ms)
    assert not list(durations)
