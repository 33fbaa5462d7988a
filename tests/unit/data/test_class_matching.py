import pytest
from hypothesis import given
from hypothesis import strategies as st

from leafbench import LeafbenchError
from leafbench.data.class_matching import match_model_classes, match_names, merge_dataset_classes
from leafbench.data.domain_mix import PLANTDOC_TO_PLANTVILLAGE_CLASS


@pytest.mark.parametrize(
    ("name", "classes", "expected"),
    [
        ("Early_Blight", ["early blight", "late blight"], "early blight"),
        ("1.0", ["1", "10"], "1"),
        ("race 1", ["race 2", "healthy"], None),
        ("锈病", ["健康", "锈病"], "锈病"),
        ("कील", ["कुल", "healthy"], None),
        ("grade_a", ["grade A+", "grade A-"], None),
        ("Apple leaf 2", ["Apple___healthy"], None),
        ("Tomato__Tomato_mosaic_virus", ["Tomato leaf mosaic virus", "Tomato leaf"], "Tomato leaf mosaic virus"),
        ("Apple___Black_rot", ["grape leaf black rot", "Apple leaf"], None),
    ],
)
def test_match_names_accepts_only_other_spellings(name, classes, expected):
    assert match_names([name], classes).get(name) == expected


def test_match_model_classes_maps_plantdoc_and_plantvillage_in_both_directions():
    field, laboratory = map(list, zip(*PLANTDOC_TO_PLANTVILLAGE_CLASS.items(), strict=True))
    assert match_model_classes(field, laboratory, {}) == {a: [b] for a, b in zip(field, laboratory, strict=True)}
    assert match_model_classes(laboratory, field, {}) == {b: [a] for a, b in zip(field, laboratory, strict=True)}


@given(
    *[st.lists(st.text("ab+_ ", min_size=1, max_size=3).filter(str.strip), unique_by=lambda s: tuple(s.split()))] * 2
)
def test_match_model_classes_is_one_to_one_without_class_map(model_classes, dataset_classes):
    matches = match_model_classes(model_classes, dataset_classes, {})
    assert len({name for (name,) in matches.values()}) == len(matches)
    assert all(matches[name] == [name] for name in set(model_classes) & set(dataset_classes))


def test_match_model_classes_prefers_class_map_to_name():
    class_map = {"rust": ["cedar rust"], "scab": []}
    matches = match_model_classes(["rust", "cedar rust", "scab", "healthy"], ["rust", "scab", "healthy"], class_map)
    assert matches == {"cedar rust": ["rust"], "healthy": ["healthy"]}


def test_match_model_classes_uses_name_if_model_lacks_mapped_class():
    assert match_model_classes(["rust"], ["rust"], {"rust": ["cedar rust"]}) == {"rust": ["rust"]}


def test_merge_dataset_classes_joins_classes_of_one_model_class():
    assert merge_dataset_classes(["a", "b", "c"], [{"x": ["b", "a"], "c": ["c"]}]) == {
        "a": "a + b",
        "b": "a + b",
        "c": "c",
    }


def test_merge_dataset_classes_rejects_partial_overlap():
    with pytest.raises(LeafbenchError, match="'b' with other classes"):
        merge_dataset_classes(["a", "b"], [{"x": ["a", "b"], "y": ["b"]}])
