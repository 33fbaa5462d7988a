import numpy as np
import pytest
from scipy import stats

from leafbench.metrics.outlier_threshold import compute_outlier_threshold


@pytest.mark.parametrize(
    ("distribution", "count"),
    [(stats.norm(), 2), (stats.norm(), 10), (stats.expon(), 31), (stats.cauchy(), 32), (stats.lognorm(1), 100)],
)
def test_threshold_bounds_false_positive_rate(distribution, count):
    samples = distribution.rvs((500, count), random_state=0)
    rates = distribution.sf([compute_outlier_threshold(scores) for scores in samples])
    assert rates.mean() <= 0.05 and np.mean(rates <= 0.07) >= 0.87


def test_threshold_approaches_95th_percentile():
    assert compute_outlier_threshold(np.arange(1, 1000)) == 950


def test_threshold_of_equal_scores_flags_none_of_them():
    assert compute_outlier_threshold(np.full(3, 0.5, np.float32)) == 0.5
