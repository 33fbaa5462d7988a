from dataclasses import replace

import pytest
import torch
from torch import nn
from training_helpers import CPU, load_first_batch

from leafbench.config.recipe_presets import FA_UNET_PAPER, FAF_NET_PAPER, QUICK
from leafbench.models.classifier import ModuleAdapter
from leafbench.training import trainer
from leafbench.training.train_step import TrainStep
from leafbench.training.trainer import ValidationMetrics


@pytest.fixture
def build_step(dataset_32px):
    def build(recipe, **overrides):
        torch.manual_seed(0)
        layers = nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(4, 3)
        model, recipe = (
            ModuleAdapter(nn.Sequential(*layers)),
            replace(recipe, image_size=32, batch_size=16, **overrides),
        )
        return TrainStep(model, recipe, dataset_32px, CPU, pretrained=False, use_cutmix=False)

    return build


def test_fit_selects_epoch_by_macro_f1_then_accuracy(build_step, dataset_32px, tmp_path, monkeypatch):
    scores, weights_by_epoch = iter([(0.5, 0.9), (0.7, 0.6), (0.7, 0.7), (0.6, 1.0)]), []

    def fake_validate(step, *_):
        weights_by_epoch.append(step.model.module[-1].weight.clone())
        macro_f1, accuracy = next(scores)
        return ValidationMetrics(val_loss=1.0, val_accuracy=accuracy, val_macro_f1=macro_f1)

    monkeypatch.setattr(trainer, "validate", fake_validate)
    step = build_step(FAF_NET_PAPER, epochs=4)
    assert trainer.fit(step, dataset_32px, 0, tmp_path / "checkpoint").kept_epoch == 3
    assert torch.equal(step.model.module[-1].weight, weights_by_epoch[2])


def test_fit_switches_to_sgd_on_plateau_and_resumes_exactly(build_step, dataset_32px, tmp_path, monkeypatch):
    def train(epochs, checkpoint_name):
        step = build_step(FA_UNET_PAPER, epochs=epochs, patience=1, keep="last")
        trainer.fit(step, dataset_32px, 0, tmp_path / checkpoint_name)
        return step

    monkeypatch.setattr(trainer, "validate", lambda *_: ValidationMetrics(1.0, 0.5, 0.5))
    uninterrupted = train(4, "uninterrupted")
    train(3, "resumed")
    resumed = train(4, "resumed")
    assert isinstance(resumed.optimizer, torch.optim.SGD) and resumed.optimizer.param_groups[0]["lr"] == 1e-4
    torch.testing.assert_close(resumed.model.state_dict(), uninterrupted.model.state_dict(), atol=0, rtol=0)


def test_fit_recalibrates_batch_norm_statistics(build_step, dataset_32px, tmp_path):
    step = build_step(QUICK, epochs=1, learning_rate=1e-9, micro_batch=16)
    trainer.fit(step, dataset_32px, 0, tmp_path / "checkpoint")
    conv, norm = step.model.module[:2]
    images, _ = load_first_batch(dataset_32px, dataset_32px.split.train, 99)
    torch.testing.assert_close(norm.running_var, conv(step.model.normalize(images)).var((0, 2, 3)), rtol=0.3, atol=0)
