from itertools import pairwise

import numpy as np
from duplicate_helpers import list_groups

from leafbench.data.duplicates.clustering import MAX_OCCLUDED_COPY_COUNT, cluster_images
from leafbench.data.duplicates.geometric_verification import Verdict


def find_subjects(image_count, pairs, verdict):
    groups = cluster_images(image_count, np.array(pairs), np.full(len(pairs), verdict))
    return list_groups(range(image_count), groups.subject_ids)


def test_cluster_images_needs_two_links_between_groups_of_several_shots():
    pairs = [(0, 1), (1, 2), (3, 4), (4, 5), (2, 3)]
    assert find_subjects(6, pairs, Verdict.SAME_SUBJECT) == [[0, 1, 2], [3, 4, 5]]
    assert find_subjects(6, [*pairs, (0, 5)], Verdict.SAME_SUBJECT) == [[0, 1, 2, 3, 4, 5]]


def test_cluster_images_rejects_large_components_of_occluded_matches():
    limit = MAX_OCCLUDED_COPY_COUNT
    assert len(find_subjects(limit, list(pairwise(range(limit))), Verdict.OCCLUDED)) == 1
    assert len(find_subjects(limit + 1, list(pairwise(range(limit + 1))), Verdict.OCCLUDED)) == limit + 1
