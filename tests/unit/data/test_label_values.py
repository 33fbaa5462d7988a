import pytest

from leafbench import LeafbenchError
from leafbench.data.layouts.label_values import normalize_label_cells, resolve_multi_label_cells
from leafbench.data.layouts.manifest import Sample


def resolve_labels(labels, mode=None):
    samples = normalize_label_cells([Sample(str(index), label) for index, label in enumerate(labels)])
    samples, notes = resolve_multi_label_cells(samples, mode, "labels.csv")
    return [sample.label for sample in samples], notes


def test_normalize_label_cells_merges_integer_and_float_notation():
    assert resolve_labels(["1", "1.0", "1,00", "1.5", "01", "2.0"])[0] == ["1", "1", "1", "1.5", "01", "2.0"]


@pytest.mark.parametrize("template", ["{} {}", "{};{}", "{}|{}", "{}, {}", "{} + {}", "['{}', '{}']"])
def test_resolve_multi_label_cells_names_counts_drops_or_keeps(template):
    single_labels = ["scab", "frog_eye_leaf_spot"]
    labels = [*single_labels, template.format(*single_labels), template.format(*single_labels[::-1])]
    with pytest.raises(LeafbenchError, match=r"2 of 4 images .*'scab.*--multi-label drop.*--multi-label classes"):
        resolve_labels(labels)
    kept_labels, (note,) = resolve_labels(labels, "drop")
    assert kept_labels == single_labels and note.startswith("2 of 4 images have several labels and are excluded")
    class_names, _ = resolve_labels(labels, "classes")
    assert class_names[2] == class_names[3] not in single_labels


def test_resolve_multi_label_cells_keeps_names_with_separators():
    labels = ["Apple leaf", "Apple rust leaf", "rust", "leaf rust", "Pepper, bell", "a|b"]
    assert resolve_labels(labels) == (labels, [])
