import numpy as np

from leafbench.analysis.loading import combine_by_majority_vote

MEMBER_PROBABILITIES = list(np.array([[[0.51, 0.49]], [[0.52, 0.48]], [[0.0, 1.0]]]))


def test_majority_vote_outweighs_mean_probability():
    assert combine_by_majority_vote(MEMBER_PROBABILITIES).argmax() == 0


def test_majority_vote_breaks_ties_by_mean_probability():
    assert combine_by_majority_vote(MEMBER_PROBABILITIES[1:]).argmax() == 1
