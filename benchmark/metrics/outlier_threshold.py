"""Chooses the score above which an image is flagged as out of distribution."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import stats

# The expected false-positive rate is at most the first value. With probability CONFIDENCE, so is the actual rate at
# most the second.
FALSE_POSITIVE_RATE, MAX_FALSE_POSITIVE_RATE = 0.05, 0.07
CONFIDENCE = 0.9
MIN_SCORE_COUNT = 2


def compute_outlier_threshold(scores: NDArray[Any]) -> float:
    """Return a threshold that new samples from the distribution of `scores` rarely exceed.

    For any distribution, the k-th largest of n scores has a false-positive rate of Beta(k, n + 1 - k). Below 32 scores,
    not even the largest reaches CONFIDENCE, so the threshold is also at least a normal distribution's tolerance bound.
    """
    ordered, count = np.sort(scores.astype(np.float64)), len(scores)
    assert count >= MIN_SCORE_COUNT
    rank = min(
        math.floor(FALSE_POSITIVE_RATE * (count + 1)),
        int(stats.binom.ppf(1 - CONFIDENCE, count, MAX_FALSE_POSITIVE_RATE)),
    )
    if rank:
        return float(ordered[-rank])
    noncentrality = stats.norm.isf(MAX_FALSE_POSITIVE_RATE) * math.sqrt(count)
    factor = stats.nct.ppf(CONFIDENCE, count - 1, noncentrality) / math.sqrt(count)
    return float(max(ordered[-1], ordered.mean() + factor * ordered.std(ddof=1)))
