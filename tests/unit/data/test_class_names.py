import pytest
from dataset_helpers import prepare_custom_dataset
from factories import create_class_files, write_files

from leafbench import LeafbenchError
from leafbench.data.class_names import select_healthy_classes


@pytest.mark.parametrize(
    ("requested", "expected"),
    [
        ([], ["Pepper,_healthy"]),
        (["Pepper,_healthy", "ok"], ["Pepper,_healthy", "ok"]),
        (["OK, unhealthy"], ["ok", "unhealthy"]),
    ],
)
def test_select_healthy_classes_parses_and_validates_names(tmp_path, requested, expected):
    write_files(tmp_path, create_class_files(count=3, classes=["Pepper,_healthy", "ok", "unhealthy", "not healthy"]))
    assert prepare_custom_dataset(tmp_path, healthy=requested).dataset.healthy == expected
    with pytest.raises(LeafbenchError, match="--healthy names 'fine'"):
        prepare_custom_dataset(tmp_path, healthy=["fine"])


@pytest.mark.parametrize(
    ("healthy", "diseased"),
    [
        (["Healthy", "TomatoHealthy", "Pinot healthy"], ["NotHealthy", "Un_healthy", "un-healthy", "non__healthy"]),
        (["normal", "Rice___Normal", "no_disease"], ["abnormal", "Not normal", "blast", "unhealthy"]),
        (["healthy"], ["normal rust", "severe rust"]),
    ],
)
def test_select_healthy_classes_recognizes_negations_and_synonyms(healthy, diseased):
    assert select_healthy_classes([*healthy, *diseased], (), ()) == healthy
