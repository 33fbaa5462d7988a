import numpy as np
import pytest

from leafbench.data.duplicates.file_names import find_name_pairs

UUID = "a37f34f7-022d-461a-8a3d-95f5cd774e35"
HASH = "0123456789abcdef" * 2


@pytest.mark.parametrize(
    ("first", "second", "expected_counts"),
    [
        (f"train/{UUID}___Leaf 1.JPG", f"valid/{UUID}___Leaf 1_new30degFlipLR.JPG", [1, 0]),
        (f"{UUID}_270deg.JPG", f"{UUID}_flipTB.JPG", [1, 0]),
        (f"{UUID}_1_flipLR.JPG", f"{UUID}_2_flipLR.JPG", [0, 0]),
        (f"1_jpg.rf.{HASH}.jpg", f"1_JPG.rf.{HASH[::-1]}.jpg", [0, 1]),
        (f"1_jpg.rf.{HASH}.jpg", f"2_jpg.rf.{HASH}.jpg", [0, 0]),
        ("leaf.jpg", "leaf_aug_12.jpg", [0, 1]),
        ("rust/1.jpg", "scab/1.jpg", [0, 0]),
    ],
)
def test_find_name_pairs_separates_proof_from_suggestion(first, second, expected_counts):
    assert list(map(len, find_name_pairs([first, second], np.arange(2)))) == expected_counts


def test_find_name_pairs_returns_linear_pair_count_for_one_stem():
    names = [f"image_jpg.rf.{index:032x}.jpg" for index in range(2000)]
    assert len(find_name_pairs(names, np.arange(2000))[1]) < 10 * 2000
