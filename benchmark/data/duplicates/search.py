"""Runs the duplicate search: perceptual hashes, file names, then rounds of keypoint verification.

Images are processed in digest order and every verdict depends on its two images alone, so the groups are the same for
any file order and any state of the cache.
"""

from collections.abc import Sequence
from contextlib import closing
from functools import partial
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from ...utils.concurrency import map_in_threads
from ...utils.hashing import hash_bytes
from ...utils.logging import track_progress
from ..decoding import Pixels
from ..perceptual_hash import find_near_duplicate_pairs
from ..splits import Indices
from .candidate_search import find_candidate_pairs
from .clustering import DuplicateGroups, cluster_images
from .file_names import find_name_pairs
from .geometric_verification import Verdict, verify_pair
from .keypoint_cache import KeypointCache
from .keypoints import CODE_DTYPE

_ROUND_COUNT = 3
_CANDIDATES_PER_IMAGE = 3
# Below this count, nearly all candidates are chance matches, which only an image's first round can afford to verify.
_MIN_VOTE_COUNT_AFTER_FIRST_ROUND = 3


class SearchableImages(Protocol):
    """The part of `ImageCache` that the search reads."""

    names: list[str]
    digests: list[bytes]
    signatures: NDArray[Any]

    def decode_gray(self, index: int) -> Pixels: ...


def find_duplicates(images: SearchableImages) -> DuplicateGroups:
    """Return the groups of copies and of repeated shots, with one ID per image of `images`."""
    digests, image_indices, content_ids = np.unique(
        np.array(images.digests, "S16"), return_index=True, return_inverse=True
    )
    proven_pairs, suggested_pairs = find_name_pairs(images.names, content_ids)
    key = b"groups" + b"".join(hash_bytes(array.tobytes()) for array in (digests, proven_pairs, suggested_pairs))
    with closing(KeypointCache()) as cache:
        if (content := cache.read(key)) is None:
            # Each worker thread multiplies small matrices, for which BLAS threads only add contention.
            with threadpool_limits(1, "blas"):
                groups = _DuplicateSearch(images, image_indices, cache).find_groups(proven_pairs, suggested_pairs)
            cache.write(key, content := np.array(groups, "<i8").tobytes())
    copy_ids, subject_ids = np.frombuffer(content, "<i8").reshape(2, -1)
    return DuplicateGroups(copy_ids[content_ids], subject_ids[content_ids])


class _DuplicateSearch:
    """The search among `image_indices`, which have distinct digests. Pairs hold positions in that array."""

    def __init__(self, images: SearchableImages, image_indices: Indices, cache: KeypointCache) -> None:
        self._images, self._image_indices, self._cache = images, image_indices, cache
        self._digests = [images.digests[index] for index in image_indices]
        self._decoders = [partial(images.decode_gray, index) for index in image_indices.tolist()]

    def find_groups(self, proven_pairs: Indices, suggested_pairs: Indices) -> DuplicateGroups:
        known_pairs, known_verdicts = self._check_known_pairs(proven_pairs, suggested_pairs)
        candidates, vote_counts = self._find_candidates()
        pairs = np.concatenate([known_pairs, candidates])
        verdicts = np.concatenate([known_verdicts, np.full(len(candidates), Verdict.DISTINCT)])
        candidate_verdicts = verdicts[len(known_pairs) :]
        groups = cluster_images(len(self._digests), pairs, verdicts)

        # An image's best candidates may all be its own copies, so later rounds link the groups to each other.
        is_pending = np.ones(len(candidates), bool)
        for _ in range(_ROUND_COUNT):
            is_pending &= np.not_equal(*groups.subject_ids[candidates].T)
            selected = np.flatnonzero(is_pending)[_rank_candidates(candidates[is_pending]) < _CANDIDATES_PER_IMAGE]
            candidate_verdicts[selected] = self._verify_pairs(candidates[selected])
            groups = cluster_images(len(self._digests), pairs, verdicts)
            is_grouped = np.bincount(groups.subject_ids)[groups.subject_ids] > 1
            is_pending[selected] = False
            is_pending &= (vote_counts >= _MIN_VOTE_COUNT_AFTER_FIRST_ROUND) & is_grouped[candidates].any(axis=1)
        return groups

    def _check_known_pairs(self, proven_pairs: Indices, suggested_pairs: Indices) -> tuple[Indices, Indices]:
        """Return the pairs from file names and perceptual hashes, with their verdicts."""
        name_verdicts = self._verify_pairs(suggested_pairs)
        name_verdicts[np.isin(name_verdicts, [Verdict.POSSIBLE, Verdict.SAME_SUBJECT])] = Verdict.COPY
        # A shared backdrop can dominate the hash. A hash match is a copy unless the keypoints show such a backdrop.
        hash_pairs = find_near_duplicate_pairs(self._images.signatures, self._image_indices)
        hash_verdicts = self._verify_pairs(hash_pairs)
        hash_verdicts[~np.isin(hash_verdicts, [Verdict.SHARED_BACKGROUND, Verdict.OCCLUDED])] = Verdict.COPY
        return (
            np.concatenate([proven_pairs, suggested_pairs, hash_pairs]),
            np.concatenate([np.full(len(proven_pairs), Verdict.COPY), name_verdicts, hash_verdicts]),
        )

    def _find_candidates(self) -> tuple[Indices, Indices]:
        codes = []
        with track_progress("Loading keypoints", len(self._digests)) as advance_progress:
            for image_codes in map_in_threads(
                lambda index: self._cache.load_codes(self._digests[index], self._decoders[index]),
                range(len(self._digests)),
            ):
                codes.append(image_codes)
                advance_progress(1)
        return find_candidate_pairs(np.concatenate(codes, dtype=CODE_DTYPE), np.array(list(map(len, codes))))

    def _verify_pairs(self, pairs: Indices) -> Indices:
        verdicts = []
        with track_progress("Comparing similar images", len(pairs)) as advance_progress:
            for verdict in map_in_threads(self._load_verdict, pairs.tolist()):
                verdicts.append(verdict)
                advance_progress(1)
        return np.array(verdicts, np.int64)

    def _load_verdict(self, pair: Sequence[int]) -> Verdict:
        first_digest, second_digest = (self._digests[index] for index in pair)
        if (verdict := self._cache.read_verdict(first_digest, second_digest)) is None:
            features = [self._cache.load_features(self._digests[index], self._decoders[index]) for index in pair]
            verdict = verify_pair(*features)
            self._cache.write_verdict(first_digest, second_digest, verdict)
        return verdict


def _rank_candidates(pairs: Indices) -> Indices:
    """Return, for each of the ordered `pairs`, the smaller of its two images' counts of earlier pairs."""
    endpoints = pairs.ravel()
    order = np.argsort(endpoints, kind="stable")
    ranks = np.empty_like(order)
    ranks[order] = np.arange(len(order)) - np.searchsorted(endpoints[order], endpoints[order])
    return np.asarray(ranks.reshape(-1, 2).min(axis=1))
