import pytest
from factories import write_file

from leafbench import LeafbenchError
from leafbench.config.recipe_loader import parse_assignments
from leafbench.config.study import load_study
from leafbench.models.catalog import DEFAULT_MODELS

VARIANT = '\n[[variants]]\nmodel = "vgg16"\n'


def test_comparison_study_has_default_models():
    assert tuple(variant.model for variant in load_study("comparison").variants) == DEFAULT_MODELS


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("image_size = [64]" + VARIANT, "image_size is not a valid key. Did you mean image_sizes"),
        (VARIANT + "titel = 'x'", "variants #1 titel is not a valid key. Did you mean title"),
        ("[[variants]]\nname = 'x'", "variants #1 model is missing"),
        ("train_fractions = [0.5, 10]" + VARIANT, "train_fractions #2 is 10"),
        ("train_fractions = [0.5]\nshots = [1]" + VARIANT, "keep one"),
        ("shots = [1, 1]" + VARIANT, "shots has '1' more than once"),
        (VARIANT * 2, "variants has 'vgg16' more than once"),
        (VARIANT + "[[contrasts]]\nname = 'c'\ntreatment = 'vgg'\nbaseline = 'vgg16'", "names 'vgg'"),
        ("name = 'x'", "variants is missing"),
    ],
)
def test_load_study_names_the_mistake(tmp_path, text, message):
    with pytest.raises(LeafbenchError, match=message):
        load_study(write_file(tmp_path / "study.toml", text.encode()))


def test_parse_assignments_reads_literals_and_bare_strings():
    values = parse_assignments(["epochs=3", "learning_rate = 1e-3", "keep=last", "freeze_batch_norm=False"])
    assert values == {"epochs": 3, "learning_rate": 1e-3, "keep": "last", "freeze_batch_norm": False}
