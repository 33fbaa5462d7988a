"""Finds the image pairs that are worth verifying, in O(n log n) time for n keypoints.

Keypoint codes are sorted under several bit permutations, and only neighbors in each order are compared. Two similar
codes are one vote for their image pair. All arithmetic is on integers, so the result is reproducible.
"""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from ...utils.bits import permute_bits
from .keypoints import ANGLE_STEP_COUNT

_MIN_VOTE_COUNT = 2
_PERMUTATION_COUNT = 6
_ROTATIONS = (1, 22, 43)
_NEIGHBOR_COUNT = 16
_BLOCK_LENGTH = 2**15
_MAX_HAMMING_DISTANCE = 12
_ROTATION_BIN_COUNT = 8
_IMAGES_PER_CHUNK = 1024


def find_candidate_pairs(
    codes: NDArray[np.void], code_counts: NDArray[np.int64]
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Return pairs of image indices (lower index first) and their vote counts, in descending order of votes.

    `codes` holds `code_counts[0]` codes of image 0, then those of image 1, and so on.
    """
    if not len(codes):
        return np.empty((0, 2), np.int64), np.empty(0, np.int64)
    image_count = len(code_counts)
    image_indices = np.repeat(np.arange(image_count, dtype=np.int32), code_counts)
    offsets = np.concatenate([[0], np.cumsum(code_counts)])
    boundaries = np.append(offsets[:-1:_IMAGES_PER_CHUNK], len(codes)) * len(codes)
    chunks = [np.empty(0, np.int64) for _ in boundaries[1:]]
    for matches in _match_codes(np.ascontiguousarray(codes["bits"]), image_indices):
        for index, (start, stop) in enumerate(pairwise(np.searchsorted(matches, boundaries))):
            chunks[index] = _merge_sorted(chunks[index], matches[start:stop])
    counted = [_count_votes(chunk, codes, image_indices, image_count) for chunk in chunks]
    pair_keys, vote_counts = np.concatenate(counted, axis=1)
    order = np.lexsort((pair_keys, -vote_counts))
    return np.stack(np.divmod(pair_keys[order], image_count), axis=1), vote_counts[order]


def _match_codes(bits: NDArray[np.uint64], image_indices: NDArray[np.int32]) -> Iterator[NDArray[np.int64]]:
    """Yield, for each permutation, the sorted keys `lower * len(bits) + higher` of similar codes of two images."""
    generator = np.random.default_rng(0)
    for _ in range(_PERMUTATION_COUNT):
        permuted = permute_bits(bits, generator.permutation(64))
        # One permutation serves several sort orders, since a rotation is much cheaper.
        matches = np.concatenate([keys for shift in _ROTATIONS for keys in _match_neighbors(permuted, shift)])
        first, second = np.divmod(matches, len(bits))
        yield np.sort(matches[image_indices[first] != image_indices[second]])


def _match_neighbors(bits: NDArray[np.uint64], shift: int) -> Iterator[NDArray[np.int64]]:
    """Yield the keys of similar codes that are adjacent once `bits` is rotated left by `shift` and sorted."""
    index_mask = np.uint64(2**32 - 1)
    # Sorting 32-bit prefixes that carry their own index is several times faster than argsort.
    keys = (bits << np.uint64(shift) | bits >> np.uint64(64 - shift)) & ~index_mask
    keys |= np.arange(len(bits), dtype=np.uint64)
    keys.sort()
    keys &= index_mask
    order = keys.view(np.int64)
    # Blocks that fit the processor's cache overlap by the neighbor count. The caller removes repeated keys.
    for start in range(0, len(order), _BLOCK_LENGTH):
        indices = order[start : start + _BLOCK_LENGTH + _NEIGHBOR_COUNT]
        block = bits[indices]
        for step in range(1, _NEIGHBOR_COUNT + 1):
            close = np.flatnonzero(np.bitwise_count(block[:-step] ^ block[step:]) <= _MAX_HAMMING_DISTANCE)
            first, second = indices[close], indices[close + step]
            yield np.minimum(first, second) * len(bits) + np.maximum(first, second)


def _merge_sorted(first: NDArray[np.int64], second: NDArray[np.int64]) -> NDArray[np.int64]:
    merged = np.sort(np.concatenate([first, second]), kind="stable")
    return np.asarray(merged[np.diff(merged, prepend=-1) != 0])


def _count_votes(
    matches: NDArray[np.int64], codes: NDArray[np.void], image_indices: NDArray[np.int32], image_count: int
) -> NDArray[np.int64]:
    """Return a row of pair keys and a row of their largest counts of matches that agree on rotation and mirroring."""
    first, second = np.divmod(matches, len(codes))
    pair_keys, pair_indices, match_counts = np.unique(
        image_indices[first].astype(np.int64) * image_count + image_indices[second],
        return_inverse=True,
        return_counts=True,
    )
    is_frequent = match_counts >= _MIN_VOTE_COUNT
    is_kept = is_frequent[pair_indices]
    first_codes, second_codes = codes[first[is_kept]], codes[second[is_kept]]
    is_mirrored = first_codes["is_mirrored"] ^ second_codes["is_mirrored"]
    rotations = (first_codes["angle"] + np.where(is_mirrored, 1, -1) * second_codes["angle"]) % ANGLE_STEP_COUNT
    histograms = np.zeros((is_frequent.sum(), 2, 2 * _ROTATION_BIN_COUNT), np.int32)
    rows = (np.cumsum(is_frequent) - 1)[pair_indices[is_kept]]
    np.add.at(
        histograms, (rows, is_mirrored.astype(np.int64), rotations * 2 * _ROTATION_BIN_COUNT // ANGLE_STEP_COUNT), 1
    )
    # Bins overlap by half, so that a rotation on a bin boundary keeps its votes.
    vote_counts = (histograms + np.roll(histograms, 1, axis=2)).max(axis=(1, 2), initial=0)
    return np.stack([pair_keys[is_frequent], vote_counts])[:, vote_counts >= _MIN_VOTE_COUNT]
