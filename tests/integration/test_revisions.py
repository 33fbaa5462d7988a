"""Golden losses for each revision. If one fails, increment the revision that the change affects, and update it here."""

import pytest
import torch
from training_helpers import CPU, load_dataset

from leafbench.config.recipe_loader import load_recipe
from leafbench.models.registry import get_model
from leafbench.runtime.inference import create_dummy_batch
from leafbench.training.train_step import TrainStep
from leafbench.training.trainer import TRAINING_REVISION, fit, set_seed

# The validation loss after two epochs, by recipe and training revision.
GOLDEN_LOSSES = {("quick", 1): 0.7226, ("paper", 1): 0.9975}
# The first logit of a seeded model, by model and revision.
GOLDEN_LOGITS = {
    ("faf_net", 1): 0.01353,
    ("fa_unet", 1): -0.06126,
    ("dinov2_small", 1): -0.1870,
    ("dinov2_small_pool", 1): -0.1068,
    ("hssnet", 1): 0.1074,
    ("yolov5_ca", 1): -0.01565,
}


@pytest.mark.parametrize("recipe_name", ["quick", "paper"])
def test_training_matches_its_revision(recipe_name, dataset_directory, custom_model_file, tmp_path, monkeypatch):
    monkeypatch.setattr("leafbench.training.train_step.select_autocast_dtype", lambda _: torch.float32)
    dataset, recipe = (
        load_dataset(dataset_directory, 32),
        load_recipe(recipe_name, epochs=2, image_size=32, batch_size=8),
    )
    set_seed(0)
    model = get_model(f"{custom_model_file}:tiny").build(3, 32, pretrained=False)
    step = TrainStep(model, recipe, dataset, CPU, pretrained=False, use_cutmix=True)
    loss = fit(step, dataset, 0, tmp_path / "checkpoint").history[-1].val_loss
    assert loss == pytest.approx(GOLDEN_LOSSES[recipe_name, TRAINING_REVISION], rel=1e-3)


@pytest.mark.parametrize("name", [name for name, _ in GOLDEN_LOGITS])
def test_architecture_matches_its_revision(name):
    spec = get_model(name)
    set_seed(0)
    model = spec.build(3, 64, pretrained=False).train()
    set_seed(0)
    with torch.no_grad():
        logit = model(create_dummy_batch(4, 64, CPU) ** torch.arange(1, 5).view(4, 1, 1, 1))[0, 0].item()
    assert logit == pytest.approx(GOLDEN_LOGITS[name, spec.revision], rel=0.01)
