"""The training loss."""

import torch
from torch import Tensor
from torch.nn import functional as F

from ..config.recipe import Recipe
from ..data.dataset import Dataset
from .augmentation import CutMixBatch


class ClassificationLoss:
    """Class-weighted cross-entropy, plus the diseased/healthy cross-entropy for models with an auxiliary head.

    With a teacher, the class loss is interpolated by `teacher_weight` toward the KL divergence between the
    temperature-scaled teacher and student distributions (Hinton et al.).
    """

    def __init__(self, recipe: Recipe, dataset: Dataset, device: torch.device) -> None:
        self.label_smoothing = recipe.label_smoothing
        self.teacher_weight, self.temperature = recipe.teacher_weight, recipe.teacher_temperature
        is_healthy = torch.tensor(dataset.class_is_healthy)
        # The auxiliary loss is disabled if all classes are healthy or all are diseased.
        self.auxiliary_weight = recipe.auxiliary_weight if 0 < is_healthy.sum() < len(is_healthy) else 0.0
        self.class_to_health = F.one_hot(is_healthy.long(), 2).float().to(device)
        train_labels = torch.from_numpy(dataset.labels[dataset.split.train])
        counts = train_labels.bincount(minlength=len(is_healthy)).clamp_min(1)
        weights = counts ** -{"none": 0.0, "sqrt": 0.5, "inverse": 1.0}[recipe.class_weighting]
        # Normalize to a mean weight of 1 per training image, so class weighting does not rescale the learning rate.
        self.class_weights = (weights * counts.sum() / (weights * counts).sum()).to(device)

    def build_targets(self, labels: Tensor, mixed: CutMixBatch | None, teacher_logits: Tensor | None = None) -> Tensor:
        """Return target distributions of shape (batch, source, class), interpolated according to `mixed`.

        Source 0 is the one-hot label. Source 1, present only with `teacher_logits`, is the teacher's distribution.
        """
        sources = [(labels[:, None] == torch.arange(len(self.class_weights), device=labels.device)).float()]
        if teacher_logits is not None:
            sources.append((teacher_logits / self.temperature).softmax(1))
        targets = torch.stack(sources, dim=1)
        if mixed is None:
            return targets
        return torch.lerp(targets[mixed.partner_indices], targets, mixed.mix_ratio[:, None, None])

    def __call__(self, logits: Tensor, auxiliary_output: Tensor | None, targets: Tensor) -> Tensor:
        """Return the loss summed over images, so that micro-batch losses add up to the batch loss."""
        logits = logits.float()
        label_targets, *teacher_targets = targets.unbind(1)
        image_losses = F.cross_entropy(logits, label_targets, reduction="none", label_smoothing=self.label_smoothing)
        loss = image_losses @ (label_targets @ self.class_weights)
        if teacher_targets:
            log_probabilities = (logits / self.temperature).log_softmax(1)
            divergence = F.kl_div(log_probabilities, teacher_targets[0], reduction="sum")
            loss = torch.lerp(loss, self.temperature**2 * divergence, self.teacher_weight)
        if auxiliary_output is not None and auxiliary_output.ndim == 0:
            # A custom model's loss is already weighted, and is a mean over the images.
            loss = loss + len(logits) * auxiliary_output.float()
        elif auxiliary_output is not None and self.auxiliary_weight:
            health_targets = label_targets @ self.class_to_health
            auxiliary_loss = F.cross_entropy(auxiliary_output.float(), health_targets, reduction="sum")
            loss = loss + self.auxiliary_weight * auxiliary_loss
        return loss
