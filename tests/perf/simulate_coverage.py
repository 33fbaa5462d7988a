"""Measures the coverage of the 95% intervals on simulated test sets: python tests/perf/simulate_coverage.py

A model classifies an image correctly if a sum of normal effects is positive, so its true accuracy is known.
"""

import argparse
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from leafbench.metrics.comparisons import PairedScores
from leafbench.metrics.statistics import compute_confidence_interval

MODEL_COUNT = 5
# The standard deviations of the effects that all models share, that a model's seeds share, and that are independent.
IMAGE_STD, MODEL_GROUP_STD, MODEL_IMAGE_STD, RESIDUAL_STD = 1.2, 0.3, 0.4, 0.6
# Each model's true accuracy below the best, on the probit scale. At 75% accuracy, 0.1 is about 3 points.
DEFICITS = {"tied": [0, 0, 0, 0, 0], "graded": [0, 0.05, 0.1, 0.2, 0.3], "leader": [0, 0.6, 0.6, 0.6, 0.6]}


class Scenario(NamedTuple):
    group_count: int
    seed_count: int
    unequal_sizes: bool = False
    ranking: str = "graded"
    # At 75% accuracy, 0.1 is a standard deviation of about 2 points between seeds.
    seed_std: float = 0.1
    group_std: float = 0.8
    accuracy: float = 0.75


def create_group_ids(scenario):
    """Return each image's group. Unequal sizes are the quantiles of a log-normal distribution."""
    mean_size = 20 if scenario.group_count <= 10 else 6 if scenario.group_count <= 100 else 2
    quantiles = special.ndtri((np.arange(scenario.group_count) + 0.5) / scenario.group_count)
    factors = np.exp(0.8 * quantiles - 0.32) if scenario.unequal_sizes else np.ones(scenario.group_count)
    return np.repeat(np.arange(scenario.group_count), np.maximum(1, np.round(mean_size * factors)).astype(int))


def simulate_scores(rng, scenario, group_ids):
    """Return scores of shape (model, seed, image), and each model's true accuracy."""
    # With one seed the estimand is the trained network, so its seed effect is part of its true accuracy.
    seed_std = scenario.seed_std if scenario.seed_count > 1 else 0
    effects = [
        rng.normal(0, scenario.group_std, scenario.group_count)[group_ids],
        rng.normal(0, IMAGE_STD, len(group_ids)),
        rng.normal(0, MODEL_GROUP_STD, (MODEL_COUNT, 1, scenario.group_count))[..., group_ids],
        rng.normal(0, MODEL_IMAGE_STD, (MODEL_COUNT, 1, len(group_ids))),
        rng.normal(0, seed_std, (MODEL_COUNT, scenario.seed_count, 1)),
        rng.normal(0, RESIDUAL_STD, (MODEL_COUNT, scenario.seed_count, len(group_ids))),
    ]
    total_std = np.linalg.norm(
        [scenario.group_std, IMAGE_STD, MODEL_GROUP_STD, MODEL_IMAGE_STD, seed_std, RESIDUAL_STD]
    )
    probits = special.ndtri(scenario.accuracy) - np.array(DEFICITS[scenario.ranking])
    return (sum(effects) / total_std + probits[:, None, None] > 0) * 1.0, special.ndtr(probits)


def measure_coverage(scenario, trial_count, rng):
    """Return the fraction of trials in which each kind of interval contains the true value."""
    group_ids, rows = create_group_ids(scenario), []
    for _ in range(trial_count):
        scores, accuracies = simulate_scores(rng, scenario, group_ids)
        paired_scores, best_index = PairedScores(scores, group_ids), int(scores.mean((1, 2)).argmax())
        accuracy = compute_confidence_interval(scores[0], group_ids)
        difference = paired_scores.compare_pairs([(0, 1)])[0].interval
        rows.append(
            (
                accuracy.low <= accuracies[0] <= accuracy.high,
                difference.low <= accuracies[0] - accuracies[1] <= difference.high,
                all(
                    item.interval.low <= accuracies[index] - accuracies[best_index] <= item.interval.high
                    for index, item in paired_scores.compare_with_best(best_index).items()
                ),
            )
        )
    return dict(zip(("accuracy_interval", "paired", "simultaneous"), np.mean(rows, axis=0), strict=True))


def list_scenarios():
    """Return the scenarios of each part of the simulation."""
    sizes = (False, True)
    return {
        "main": [Scenario(*values) for values in product((3, 5, 10, 30, 100, 500), (1, 2, 3, 5), sizes)],
        "tied models": [Scenario(*values, True, "tied") for values in product((5, 30, 500), (1, 2, 3))],
        "one clear leader": [Scenario(*values, True, "leader") for values in product((5, 30, 500), (1, 3))],
        "no seed effect": [Scenario(*values, True, seed_std=0) for values in product((30, 500), (2, 3))],
        "large seed effect": [Scenario(*values, True, seed_std=0.2) for values in product((30, 500), (2, 3))],
        "no group effect": [Scenario(count, 1, True, group_std=0) for count in (5, 10, 30)],
        "large group effect": [Scenario(count, 1, True, group_std=2) for count in (3, 5, 10, 30)],
        "95% accuracy": [Scenario(count, 1, True, accuracy=0.95) for count in (5, 30, 500)],
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=1500, help="simulated test sets for each scenario")
    trial_count, rng = parser.parse_args().trials, np.random.default_rng(0)
    for name, scenarios in list_scenarios().items():
        coverage = 100 * pd.DataFrame([measure_coverage(scenario, trial_count, rng) for scenario in scenarios])
        frame = pd.DataFrame(scenarios)[["group_count", "seed_count", "unequal_sizes"]].join(coverage)
        print(f"{name}\n{frame.to_string(index=False, float_format='{:.1f}'.format)}\n", flush=True)


if __name__ == "__main__":
    main()
