"""A bracketing search for the learning rate, which needs far fewer trials than a general sampler."""

import math
from itertools import pairwise

# The default range is the recipe's learning rate, divided and multiplied by this factor.
RANGE_FACTOR = 100
STEP_FACTOR = 10
INITIAL_TRIAL_COUNT = 3
# Rates this close are equivalent, so further trials bisect the widest interval instead.
MIN_RATIO = 1.2


def propose_learning_rate(scores: dict[float, float], start: float, low: float, high: float) -> float:
    """Return the next learning rate in [`low`, `high`], given the score of each one tried.

    The first are `start` and its neighbors at `STEP_FACTOR`. If the best is the lowest or highest tried, the next lies
    beyond it. Otherwise it bisects, on a log scale, the wider interval beside the best.
    """
    start = min(max(start, low), high)
    for initial in (start, max(low, start / STEP_FACTOR), min(high, start * STEP_FACTOR)):
        if (rounded := _round_within(initial, low, high)) not in scores:
            return rounded
    # Of equal scores, such as those of diverged trials, the lowest rate counts as best.
    rates = sorted(scores)
    index = rates.index(best := max(rates, key=lambda rate: scores[rate]))
    if index == 0 and best > low:
        return _round_within(best / math.sqrt(STEP_FACTOR), low, high)
    if index == len(rates) - 1 and best < high:
        return _round_within(best * math.sqrt(STEP_FACTOR), low, high)
    neighbors = [rates[neighbor_index] for neighbor_index in (index - 1, index + 1) if 0 <= neighbor_index < len(rates)]
    # The wider gap first, then the better neighbor.
    neighbor = max(neighbors, key=lambda rate: (round(abs(math.log(rate / best)), 1), scores[rate]))
    if abs(math.log(neighbor / best)) < math.log(MIN_RATIO):
        best, neighbor = max(pairwise(rates), key=lambda pair: pair[1] / pair[0])
    return _round_within(math.sqrt(best * neighbor), low, high)


def _round_within(rate: float, low: float, high: float) -> float:
    """Round to three digits, or to a bound that is within 1% or exceeded."""
    if rate < 1.01 * low:
        return low
    return high if 1.01 * rate > high else float(f"{rate:.3g}")
