import numpy as np
import pytest

from leafbench.storage.migrations import migrate_scores


@pytest.mark.parametrize(
    ("dataset_name", "paths", "expected"),
    [
        ("plantdoc", ["plantdoc/test/rust/1.jpg", "plantvillage/rust/2.jpg"], [False, True]),
        ("leaves", ["orchard/1.jpg", "plantvillage/2.jpg"], [False, False]),
        ("leaves", ["plantvillage/rust/1.jpg", "plantvillage/scab/2.jpg"], [False, False]),
        ("plantvillage", ["plantvillage/rust/1.jpg", "plantvillage/scab/2.jpg"], [False, False]),
    ],
)
def test_migrate_scores_marks_laboratory_images_only_in_domain_mix(dataset_name, paths, expected):
    assert migrate_scores({"images": np.array(paths)}, dataset_name)["is_laboratory"].tolist() == expected
