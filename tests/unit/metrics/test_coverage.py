"""A subset of the scenarios of tests/perf/simulate_coverage.py."""

import runpy
from pathlib import Path

import numpy as np
import pytest

SIMULATION = runpy.run_path(Path(__file__).parents[2] / "perf" / "simulate_coverage.py")
Scenario = SIMULATION["Scenario"]
TRIAL_COUNT = 500
# Two standard errors of a coverage of 95%.
MARGIN = 2 * np.sqrt(0.95 * 0.05 / TRIAL_COUNT)


@pytest.mark.parametrize(
    ("scenario", "max_coverage"),
    [
        (Scenario(3, 1), 1),
        (Scenario(5, 1), 0.97),
        (Scenario(10, 1, unequal_sizes=True), 0.97),
        (Scenario(30, 3, unequal_sizes=True, ranking="leader"), 0.97),
        (Scenario(500, 1, ranking="tied"), 0.97),
        (Scenario(500, 2, ranking="tied"), 0.97),
    ],
    ids=str,
)
def test_intervals_have_nominal_coverage(scenario, max_coverage):
    coverages = SIMULATION["measure_coverage"](scenario, TRIAL_COUNT, np.random.default_rng(0))
    assert all(0.93 - MARGIN < coverage < max_coverage + MARGIN for coverage in coverages.values()), coverages
