import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from leafbench.metrics import statistics
from leafbench.metrics.comparisons import compute_paired_difference
from leafbench.metrics.variance import ClusterDesign

TRIAL_COUNT = 600
SINGLETON_GROUPS = np.arange(236)


@given(st.integers(0, 236))
def test_confidence_interval_matches_wilson_for_one_seed(correct_count):
    expected = stats.binomtest(correct_count, 236).proportion_ci(method="wilson")
    assert statistics.compute_confidence_interval((correct_count > SINGLETON_GROUPS)[None] * 1.0, SINGLETON_GROUPS)[
        1:
    ] == pytest.approx(expected, abs=1e-9)


def test_confidence_interval_ignores_duplicated_seeds():
    scores = (SINGLETON_GROUPS < 176)[None] * 1.0
    assert statistics.compute_confidence_interval(scores.repeat(5, 0), SINGLETON_GROUPS) == pytest.approx(
        statistics.compute_confidence_interval(scores, SINGLETON_GROUPS)
    )


@pytest.mark.parametrize("correct_count", [0, 1, 50, 100])
def test_confidence_interval_counts_one_group_as_one_image(correct_count):
    interval = statistics.compute_confidence_interval((np.arange(100) < correct_count)[None] * 1.0, np.zeros(100, int))
    assert interval.high - interval.low > 0.79


def test_confidence_interval_counts_groups_when_every_prediction_is_correct():
    interval = statistics.compute_confidence_interval(np.ones((3, 100)), np.arange(100) // 20)
    assert interval[1:] == pytest.approx(stats.binomtest(5, 5).proportion_ci(method="wilson"))


def test_cluster_design_matches_t_test_on_means_of_equal_groups():
    values, design = np.random.default_rng(0).normal(size=(7, 4)), ClusterDesign(np.arange(28) // 4)
    assert design.compute_covariance(values.reshape(1, -1)).item() == pytest.approx(stats.sem(values.mean(1)) ** 2)
    assert design.degrees_of_freedom == pytest.approx(6)


@pytest.mark.parametrize("num_classes", [4, 27])
def test_macro_f1_intervals_have_nominal_coverage(num_classes):
    rng = np.random.default_rng(3)

    def sample_predictions(labels, ability):
        is_correct = rng.random(len(labels)) < ability + 0.2 * np.cos(labels)
        return np.where(is_correct, labels, (labels + rng.integers(1, 4, len(labels))) % num_classes)[None]

    population_labels = rng.integers(0, num_classes, 400_000)
    true_values = [
        statistics.compute_macro_f1_scores(
            population_labels, sample_predictions(population_labels, ability), num_classes
        ).mean()
        for ability in (0.72, 0.66)
    ]
    covered = []
    for _ in range(TRIAL_COUNT):
        labels = rng.integers(0, num_classes, 236)
        first, second = (
            statistics.compute_macro_f1_scores(labels, sample_predictions(labels, ability), num_classes)
            for ability in (0.72, 0.66)
        )
        interval = statistics.compute_confidence_interval(first, SINGLETON_GROUPS)
        difference = compute_paired_difference(first, second, SINGLETON_GROUPS).interval
        covered.append(
            (
                interval.low <= true_values[0] <= interval.high,
                difference.low <= true_values[0] - true_values[1] <= difference.high,
            )
        )
    assert np.mean(covered, axis=0) == pytest.approx((0.95, 0.95), abs=0.035)
