from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from leafbench.metrics.comparisons import PairedScores, apply_holm_correction, compute_paired_difference

IMAGE_COUNT = 5000
SINGLETON_GROUPS = np.arange(IMAGE_COUNT)


def sample_scores(accuracies, rng, image_count=IMAGE_COUNT):
    return [(rng.random((1, image_count)) < accuracy) * 1.0 for accuracy in accuracies]


def get_critical_value(difference):
    """Return the interval's half-width in standard errors."""
    value, _, high = difference.interval
    return (high - value) / abs(value) * stats.norm.isf(difference.p_value / 2)


def test_paired_difference_matches_paired_t_test():
    first, second = sample_scores([0.75, 0.73], np.random.default_rng(0))
    expected, difference = (
        stats.ttest_rel(first[0], second[0]),
        compute_paired_difference(first, second, SINGLETON_GROUPS),
    )
    assert difference.interval[1:] == pytest.approx(expected.confidence_interval(), abs=1e-5)
    assert (difference.p_value, difference.adjusted_p_value) == pytest.approx([expected.pvalue] * 2, rel=0.01)


def test_paired_difference_of_identical_predictions_allows_for_an_unobserved_group():
    scores = np.ones((1, 1000))
    # The rule of three bounds the frequency of an event that none of 20 groups shows.
    assert compute_paired_difference(scores, scores, np.arange(1000) // 50).interval.high == pytest.approx(
        3 / 20, rel=0.1
    )


@pytest.mark.parametrize("group_count", [1, 2])
def test_paired_difference_is_not_significant_on_too_few_groups(group_count):
    assert not compute_paired_difference(
        np.ones((1, 60)), np.zeros((1, 60)), np.arange(60) % group_count
    ).is_significant


def test_compare_with_best_matches_tukey_when_no_model_leads():
    scores = sample_scores([0.5] * 5, np.random.default_rng(1))
    differences = PairedScores(scores, SINGLETON_GROUPS).compare_with_best(int(np.mean(scores, axis=(1, 2)).argmax()))
    expected = stats.studentized_range.ppf(0.95, 5, np.inf) / np.sqrt(2)
    assert [get_critical_value(item) for item in differences.values()] == pytest.approx([expected] * 4, abs=0.04)


def test_compare_with_best_matches_dunnett_when_one_model_leads():
    scores = sample_scores([0.54] + [0.46] * 4, np.random.default_rng(1))
    differences = PairedScores(scores, SINGLETON_GROUPS).compare_with_best(0)
    # Dunnett's two-sided critical value for four treatments.
    assert [get_critical_value(item) for item in differences.values()] == pytest.approx([2.44] * 4, abs=0.04)


def test_compare_pairs_does_not_widen_for_perfectly_correlated_differences():
    first, second = sample_scores([0.75, 0.73], np.random.default_rng(0))
    differences = PairedScores([first, second, second, second], SINGLETON_GROUPS).compare_pairs(
        [(0, 1), (0, 2), (0, 3)]
    )
    assert get_critical_value(differences[0]) == pytest.approx(1.96, abs=0.05)


@given(st.integers(0, 999), st.lists(st.integers(1, 4), min_size=2, max_size=6), st.integers(1, 80))
def test_intervals_agree_with_adjusted_p_values(seed, seed_counts, group_count):
    rng = np.random.default_rng(seed)
    scores = [(rng.random((count, 80)) < rng.uniform(0.3, 1.1)) * 1.0 for count in seed_counts]
    paired_scores = PairedScores(scores, rng.integers(0, group_count, 80))
    pairs = list(combinations(range(len(scores)), 2))
    for difference in [*paired_scores.compare_pairs(pairs), *paired_scores.compare_with_best(0).values()]:
        value, low, high = difference.interval
        assert -1 <= low <= value <= high <= 1
        assert (difference.adjusted_p_value < 0.05) == (not low <= 0 <= high) == difference.is_significant


def test_detectable_effect_has_nominal_power():
    rng, group_ids = np.random.default_rng(2), np.arange(400)
    effect = compute_paired_difference(*sample_scores([0.55, 0.45], rng, 400), group_ids).detectable_effect
    accuracies = [0.5 + effect / 2, 0.5 - effect / 2]
    verdicts = [
        compute_paired_difference(*sample_scores(accuracies, rng, 400), group_ids).is_significant for _ in range(500)
    ]
    assert np.mean(verdicts) == pytest.approx(0.8, abs=0.06)


def test_holm_correction_matches_manual_calculation():
    np.testing.assert_allclose(apply_holm_correction([0.04, 0.01, 0.03, 0.5]), [0.09, 0.04, 0.09, 0.5])
