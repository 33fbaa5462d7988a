from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from leafbench.analysis.training_time import exclude_timing_outliers


def create_seed(seconds, image_count=1000, frozen_features=False):
    """Return a seed of one run, with the fields of `RunRecord` that the outlier test reads."""
    training = SimpleNamespace(seconds=seconds, images_per_s=image_count / seconds)
    settings = SimpleNamespace(recipe=SimpleNamespace(frozen_features=frozen_features))
    return [SimpleNamespace(training=training, settings=settings)]


@pytest.mark.parametrize(
    ("seeds", "expected_indices"),
    [
        pytest.param([create_seed(735), create_seed(1600), create_seed(800)], [0, 2], id="loaded_host"),
        pytest.param([create_seed(1000), create_seed(1240), create_seed(1260)], [0, 1], id="factor_boundary"),
        pytest.param([create_seed(50), create_seed(2)], [0, 1], id="startup_margin"),
        pytest.param([create_seed(3000, image_count=3000), create_seed(1000)], [0, 1], id="equal_time_per_image"),
        pytest.param([create_seed(time, frozen_features=True) for time in (2000, 23)], [0, 1], id="cached_features"),
        pytest.param([], [], id="no_seeds"),
    ],
)
def test_exclude_timing_outliers_drops_only_slow_seeds(seeds, expected_indices):
    assert exclude_timing_outliers(seeds) == [seeds[index] for index in expected_indices]


@given(st.lists(st.floats(0.01, 1e6), min_size=1, max_size=6))
def test_exclude_timing_outliers_keeps_fastest_seed_in_any_order(durations):
    seeds = [create_seed(seconds) for seconds in durations]
    kept_seeds = exclude_timing_outliers(seeds)
    assert create_seed(min(durations)) in kept_seeds
    assert kept_seeds == exclude_timing_outliers(seeds[::-1])[::-1]
