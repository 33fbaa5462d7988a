from dataclasses import replace

import pytest
from factories import write_file

from leafbench import LeafbenchError
from leafbench.config.recipe_loader import load_recipe
from leafbench.config.recipe_presets import BEST, FA_UNET_PAPER, FAF_NET_PAPER
from leafbench.data.sources.registry import SOURCES


@pytest.mark.parametrize(("dataset_name", "expected"), [("plantdoc", FAF_NET_PAPER), ("plantpathology", FA_UNET_PAPER)])
def test_load_recipe_selects_paper_by_dataset(dataset_name, expected):
    assert load_recipe("paper", paper=SOURCES[dataset_name].paper) == expected


def test_load_recipe_applies_file_then_options_to_base(tmp_path):
    text = '\ufeffbase = "paper"\r\nclass_weighting = "sqrt"\nepochs = 5\nhue = 0'
    expected = replace(FAF_NET_PAPER, name="custom.toml", class_weighting="sqrt", epochs=2, hue=0.0)
    assert load_recipe(write_file(tmp_path / "custom.toml", text.encode()), epochs=2) == expected


def test_load_recipe_disables_augmentation_for_frozen_features(tmp_path):
    recipe = load_recipe(write_file(tmp_path / "custom.toml", b"frozen_features = true"))
    assert (recipe.flips, recipe.min_crop_area, recipe.start_scale, recipe.cutmix_probability) == ("none", 1, 1, 0)
    assert load_recipe("best") == BEST


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("learning_rat = 1", "unknown setting 'learning_rat'. Did you mean learning_rate"),
        ("epochs = 0", "epochs is 0"),
        ("epochs = true", "epochs is True"),
        ("learning_rate = nan", "learning_rate is nan"),
        ("schedule = 'step'", "schedule is 'step'"),
        ("base = 'slow'", "base is 'slow'"),
        ("epochs: 3", "not valid TOML"),
        ("", "contains no settings"),
    ],
)
def test_load_recipe_rejects_invalid_file(tmp_path, text, message):
    with pytest.raises(LeafbenchError, match=message):
        load_recipe(write_file(tmp_path / "custom.toml", text.encode()))
