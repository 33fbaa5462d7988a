import math

from hypothesis import given
from hypothesis import strategies as st

from leafbench.tuning.learning_rate_search import propose_learning_rate


def search(optimum, trial_count, low=1e-5, high=1e-1):
    scores = {}
    for _ in range(trial_count):
        rate = propose_learning_rate(scores, 1e-3, low, high)
        scores[rate] = -abs(math.log(rate / optimum))
    return scores


@given(st.floats(-math.log(30), math.log(30)))
def test_six_trials_come_within_factor_two_of_optimum(log_factor):
    assert max(search(1e-3 * math.exp(log_factor), 6).values()) > -math.log(2)


@given(st.floats(1e-7, 10), st.integers(2, 8), st.sampled_from([(1e-5, 1e-1), (1e-3, 5e-3), (2e-2, 1.0)]))
def test_proposals_are_distinct_and_within_range(optimum, trial_count, bounds):
    rates = search(optimum, trial_count, *bounds)
    assert len(rates) == trial_count and all(bounds[0] <= rate <= bounds[1] for rate in rates)


def test_search_moves_down_if_all_trials_diverge():
    assert propose_learning_rate({1.0: -1, 0.1: -1, 10.0: -1}, 1.0, 0.01, 100) == 0.0316
