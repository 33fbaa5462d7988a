from dataclasses import replace

import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional as F
from training_helpers import CPU

from leafbench.config.recipe_presets import FAF_NET_PAPER, QUICK
from leafbench.training.augmentation import CutMixBatch
from leafbench.training.loss import ClassificationLoss

LABELS = torch.tensor([0, 2])


def create_cutmix_pair(mix_ratio):
    return CutMixBatch(None, torch.tensor([1, 0]), torch.full((2,), mix_ratio))


def test_loss_applies_cutmix_to_class_and_health_targets(dataset_32px):
    logits, health_logits, is_healthy = torch.randn(2, 3), torch.randn(2, 2), torch.tensor([1, 0])

    def compute_mixed_loss(outputs, targets):
        return 0.7 * F.cross_entropy(outputs, targets) + 0.3 * F.cross_entropy(outputs, targets.flip(0))

    for healthy_classes, weight in ((["healthy"], 0.2), ([], 0), (dataset_32px.classes, 0)):
        loss = ClassificationLoss(FAF_NET_PAPER, replace(dataset_32px, healthy=healthy_classes), CPU)
        actual = loss(logits, health_logits, loss.build_targets(LABELS, create_cutmix_pair(0.7))) / 2
        expected = compute_mixed_loss(logits, LABELS) + weight * compute_mixed_loss(health_logits, is_healthy)
        torch.testing.assert_close(actual, expected)


def test_loss_inverse_weighting_equalizes_class_totals(dataset_32px):
    imbalanced = replace(dataset_32px, split=replace(dataset_32px.split, train=dataset_32px.split.train[12:]))
    weights = ClassificationLoss(replace(QUICK, class_weighting="inverse"), imbalanced, CPU).class_weights
    torch.testing.assert_close(weights * torch.tensor([6, 18, 18]), torch.full((3,), 14.0))


@given(weight=st.floats(0, 1), temperature=st.floats(0.5, 8), mix_ratio=st.floats(0, 1))
def test_loss_interpolates_label_and_distillation_terms(dataset_32px, weight, temperature, mix_ratio):
    torch.manual_seed(0)
    recipe = replace(FAF_NET_PAPER, teacher_weight=weight, teacher_temperature=temperature)
    loss, mixed = ClassificationLoss(recipe, dataset_32px, CPU), create_cutmix_pair(mix_ratio)
    logits, teacher_logits = torch.randn(2, 3), torch.randn(2, 3)
    soft_targets = F.softmax(teacher_logits / temperature, 1)
    soft_targets = mix_ratio * soft_targets + (1 - mix_ratio) * soft_targets.flip(0)
    divergence = (soft_targets * (soft_targets.log() - F.log_softmax(logits / temperature, 1))).sum()
    label_loss = loss(logits, None, loss.build_targets(LABELS, mixed))
    expected = (1 - weight) * label_loss + weight * temperature**2 * divergence
    actual = loss(logits, None, loss.build_targets(LABELS, mixed, teacher_logits))
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=0)
