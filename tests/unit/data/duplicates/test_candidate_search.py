import numpy as np

from leafbench.data.duplicates.candidate_search import find_candidate_pairs
from leafbench.data.duplicates.keypoints import CODE_DTYPE


def test_find_candidate_pairs_ranks_images_with_similar_codes_first():
    rng = np.random.default_rng(0)
    codes = np.zeros((3000, 20), CODE_DTYPE)
    codes["bits"] = rng.integers(2**64, size=codes.shape, dtype=np.uint64)
    for source, copy, shared_count in ((5, 2999, 8), (1024, 2048, 15)):
        bit_errors = np.uint64(1) << rng.integers(64, size=shared_count, dtype=np.uint64)
        codes["bits"][copy, :shared_count] = codes["bits"][source, :shared_count] ^ bit_errors
    pairs, vote_counts = find_candidate_pairs(codes.ravel(), np.full(3000, 20))
    assert (pairs.tolist(), vote_counts.tolist()) == ([[1024, 2048], [5, 2999]], [15, 8])


def test_find_candidate_pairs_returns_linear_pair_count_for_identical_codes():
    assert len(find_candidate_pairs(np.zeros(2000 * 5, CODE_DTYPE), np.full(2000, 5))[0]) < 10 * 2000
