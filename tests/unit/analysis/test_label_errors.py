import numpy as np

from leafbench.analysis.label_errors import rank_label_errors
from leafbench.data.dataset import Dataset


def rank(features, labels, group_ids):
    paths = [str(index) for index in range(len(labels))]
    return rank_label_errors(
        Dataset(list("abcd"), [], paths, labels, [p.encode() for p in paths], group_ids, None, None), features
    )


def create_clusters():
    labels = np.arange(150) % 3
    return np.eye(3)[labels].repeat(8, 1) * 3 + np.random.default_rng(0).normal(size=(150, 24)), labels


def test_flipped_labels_rank_first_with_true_label_suggested():
    features, labels = create_clusters()
    labels[[4, 20]] = [0, 1]
    ranking = rank(features, labels, np.arange(150))
    assert list(ranking) == ["image", "label", "suggested_label", "score"] and len(ranking) == 150
    assert set(map(tuple, ranking.to_numpy()[:2, :3])) == {("4", "a", "b"), ("20", "b", "c")}
    assert (ranking["score"] > 0.5).sum() == 2


def test_class_with_one_group_ranks_last():
    features, labels = create_clusters()
    group_ids = np.arange(150)
    labels[:2], group_ids[:2] = 3, 0
    assert rank(features, labels, group_ids).tail(2)[["label", "score"]].to_numpy().tolist() == [["d", 0], ["d", 0]]
