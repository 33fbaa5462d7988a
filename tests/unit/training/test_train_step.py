import copy
from dataclasses import replace

import pytest
import torch
from model_factories import build_model
from torch import nn
from torch.nn import functional as F
from training_helpers import CPU, compute_relative_error, load_dataset, load_first_batch

from leafbench.config.recipe_loader import disable_augmentation
from leafbench.config.recipe_presets import FAF_NET_PAPER, QUICK
from leafbench.models.catalog import DEFAULT_MODELS
from leafbench.models.classifier import ModuleAdapter
from leafbench.training.train_step import TrainStep

IMAGE_SIZE = 80
UNAUGMENTED_RECIPE = replace(disable_augmentation(QUICK), image_size=IMAGE_SIZE, epochs=1)


@pytest.fixture(scope="module")
def dataset(dataset_directory):
    return load_dataset(dataset_directory, IMAGE_SIZE)


@pytest.mark.parametrize("name", DEFAULT_MODELS)
def test_train_step_gradients_match_unoptimized_model(name, dataset, monkeypatch):
    monkeypatch.setattr("leafbench.training.train_step.select_autocast_dtype", lambda _: torch.float32)
    reference = build_model(name, image_size=IMAGE_SIZE)
    images, labels = load_first_batch(dataset, dataset.split.val, 6)
    batch_norms = [layer for layer in reference.modules() if isinstance(layer, nn.BatchNorm2d)]
    for batch_norm in batch_norms:
        batch_norm.momentum = 0.5
    reference(images)
    # With pretrained=True, the quick recipe freezes layers and BatchNorm statistics, which enables fusion.
    recipe = replace(UNAUGMENTED_RECIPE, label_smoothing=0.0, auxiliary_weight=0.0)
    step = TrainStep(copy.deepcopy(reference), recipe, dataset, CPU, pretrained=True, use_cutmix=False)
    with step.enter_train_mode():
        loss = step.accumulate_gradients(images, labels, IMAGE_SIZE) / len(labels)
    for reference_layer, layer in zip(reference.modules(), step.model.modules(), strict=True):
        reference_layer.training = layer.training
    expected_loss = F.cross_entropy(reference(images.contiguous()), labels)
    expected_loss.backward()
    parameter_pairs = zip(step.model.parameters(), reference.parameters(), strict=True)
    gradient_pairs = [(actual.grad, expected.grad) for actual, expected in parameter_pairs if actual.grad is not None]
    assert loss == pytest.approx(expected_loss.item(), rel=1e-4)
    assert compute_relative_error(*zip(*gradient_pairs, strict=True)) < 0.02
    assert 0 < len(gradient_pairs) < len(list(reference.parameters()))
    assert bool(step.session.fusable_pairs) == bool(batch_norms)
    reference.load_state_dict(step.model.state_dict())


def test_train_step_micro_batch_gradients_match_full_batch(dataset):
    model = ModuleAdapter(nn.Sequential(nn.AdaptiveAvgPool2d(2), nn.Flatten(), nn.Linear(12, 3)))
    images, labels = load_first_batch(dataset, dataset.split.test, 13)

    def compute_gradients(micro_batch_size):
        recipe = replace(FAF_NET_PAPER, image_size=IMAGE_SIZE, micro_batch=micro_batch_size, class_weighting="inverse")
        step = TrainStep(copy.deepcopy(model), recipe, dataset, CPU, pretrained=False, use_cutmix=True)
        torch.manual_seed(0)
        step.accumulate_gradients(images, labels, IMAGE_SIZE)
        return [parameter.grad for parameter in step.model.parameters()]

    assert compute_relative_error(compute_gradients(4), compute_gradients(13)) < 0.01


def test_train_step_splits_paper_batch_with_8_gib_of_memory(dataset, monkeypatch):
    monkeypatch.setattr("leafbench.training.micro_batching.get_total_memory", lambda _: 8 * 2**30)
    model = build_model("faf_net", image_size=300)
    assert 6 <= TrainStep(model, FAF_NET_PAPER, dataset, CPU, pretrained=False, use_cutmix=True).micro_batch_size <= 32


@pytest.mark.parametrize("name", ["faf_net", "fa_unet"])
def test_train_step_bf16_loss_approximates_fp32_loss(name, dataset):
    model = build_model(name, image_size=IMAGE_SIZE)
    step = TrainStep(model, UNAUGMENTED_RECIPE, dataset, CPU, pretrained=False, use_cutmix=False)

    def compute_loss(dtype):
        step.autocast_dtype = dtype
        with step.enter_train_mode():
            return step.accumulate_gradients(*load_first_batch(dataset, dataset.split.val, 4), IMAGE_SIZE).item()

    expected = compute_loss(torch.float32)
    assert compute_loss(torch.bfloat16) == pytest.approx(expected, rel=0.1)
    assert all(parameter.grad.isfinite().all() for parameter in model.parameters())


def test_train_step_passes_unmixed_images_to_frequency_branch(dataset_32px):
    recipe = replace(disable_augmentation(FAF_NET_PAPER), image_size=32, cutmix_probability=1.0)
    model = build_model("faf_net", image_size=32)
    step = TrainStep(model, recipe, dataset_32px, CPU, pretrained=False, use_cutmix=True)
    images, labels = load_first_batch(dataset_32px, dataset_32px.split.val, 6)
    branch_inputs = {}
    model.frequency.register_forward_pre_hook(lambda _, inputs: branch_inputs.update(frequency=inputs[0]))
    model.backbone.register_forward_pre_hook(lambda _, inputs: branch_inputs.update(rgb=inputs[0]))
    step.accumulate_gradients(images, labels, 32)
    assert torch.equal(branch_inputs["frequency"], images)
    assert not torch.equal(branch_inputs["rgb"], model.normalize(images))
