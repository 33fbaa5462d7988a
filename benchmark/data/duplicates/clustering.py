"""Turns verified pairs into groups, without letting one wrong pair or a shared backdrop merge many images."""

from collections import Counter
from typing import NamedTuple

import numpy as np
from scipy.cluster.hierarchy import DisjointSet
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from ..splits import Indices
from .geometric_verification import Verdict

MAX_OCCLUDED_COPY_COUNT = 32
_MIN_SHOT_COUNT_FOR_SECOND_LINK = 3


class DuplicateGroups(NamedTuple):
    """Two partitions of the images, each with one ID per image. The second is coarser."""

    # Equal for copies of one photo.
    copy_ids: Indices
    # Also equal for repeated shots of one subject, and for copies that are too heavily edited to be proven copies.
    subject_ids: Indices


def cluster_images(image_count: int, pairs: Indices, verdicts: Indices) -> DuplicateGroups:
    """Return the groups that `pairs` and their `verdicts` imply. List the most reliable pairs first."""
    copy_ids = find_connected_components(image_count, pairs[verdicts == Verdict.COPY])
    shot_ids = _merge_occluded_copies(copy_ids, pairs[verdicts == Verdict.OCCLUDED])
    return DuplicateGroups(copy_ids, _merge_repeated_shots(shot_ids, pairs[verdicts == Verdict.SAME_SUBJECT]))


def find_connected_components(node_count: int, edges: Indices) -> Indices:
    """Return the component ID of each node of the undirected graph with `edges` of shape (edge_count, 2)."""
    graph = coo_array((np.ones(len(edges), bool), (edges[:, 0], edges[:, 1])), shape=(node_count, node_count))
    return np.asarray(connected_components(graph, directed=False)[1], dtype=np.int64)


def _merge_occluded_copies(copy_ids: Indices, pairs: Indices) -> Indices:
    """Merge along `pairs`, except in components so large that they are different leaves on one backdrop."""
    node_count, edges = int(copy_ids.max()) + 1, copy_ids[pairs]
    component_ids = find_connected_components(node_count, edges)
    is_small = np.bincount(component_ids)[component_ids[edges[:, 0]]] <= MAX_OCCLUDED_COPY_COUNT
    return find_connected_components(node_count, edges[is_small])[copy_ids]


def _merge_repeated_shots(shot_ids: Indices, pairs: Indices) -> Indices:
    """Merge along `pairs` in order. Two groups that each have several shots need two links between them."""
    node_count = int(shot_ids.max()) + 1
    groups = DisjointSet(range(node_count))
    edges = list(dict.fromkeys(map(tuple, np.sort(shot_ids[pairs], axis=1).tolist())))
    for first, second in edges:
        if min(groups.subset_size(first), groups.subset_size(second)) < _MIN_SHOT_COUNT_FOR_SECOND_LINK:
            groups.merge(first, second)
    link_counts = Counter(tuple(sorted((groups[first], groups[second]))) for first, second in edges)
    for (first, second), link_count in link_counts.items():
        if link_count > 1:
            groups.merge(first, second)
    root_ids = np.array([groups[node] for node in range(node_count)])
    return np.asarray(np.unique(root_ids, return_inverse=True)[1][shot_ids], np.int64)
