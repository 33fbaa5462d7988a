"""Optimizer construction, layer freezing and per-parameter learning rate scales."""

import math
from collections import defaultdict
from typing import Any

import torch
from torch import nn
from torch.nn.modules.batchnorm import _BatchNorm

from ..config.recipe import Recipe
from ..models.classifier import Classifier

MIN_WEIGHT_RMS, MAX_WEIGHT_RMS = 2**-8, 2**-2


def create_optimizer(groups: list[dict[str, Any]], recipe: Recipe, *, sgd: bool = False) -> torch.optim.Optimizer:
    """Return a fused optimizer over copies of `groups`: SGD if `sgd` is true, else `recipe.optimizer`."""
    adam_type = torch.optim.AdamW if recipe.optimizer == "adamw" else torch.optim.Adam
    optimizer_type: Any = torch.optim.SGD if sgd else adam_type
    optimizer: torch.optim.Optimizer = optimizer_type(
        [dict(group) for group in groups], weight_decay=recipe.weight_decay, fused=True
    )
    return optimizer


def freeze_pretrained_layers(layers: list[nn.Module], recipe: Recipe) -> list[nn.Module]:
    """Freeze the leading pretrained `layers`, up to the fraction `recipe.frozen_share` of their parameters.

    These layers hold few parameters but account for much of the computation. `recipe.frozen_features` freezes all
    layers. Returns the BatchNorm layers whose running statistics must not be updated.
    """
    frozen_fraction = 1 if recipe.frozen_features else recipe.frozen_share
    remaining_frozen_count = frozen_fraction * sum(parameter.numel() for parameter in _collect_parameters(layers))
    frozen_norms: list[nn.Module] = []
    for layer in layers:
        layer_parameters = list(layer.parameters(recurse=False))
        remaining_frozen_count -= sum(parameter.numel() for parameter in layer_parameters)
        for parameter in layer_parameters if remaining_frozen_count >= 0 else []:
            parameter.requires_grad_(False)
        if isinstance(layer, _BatchNorm) and (remaining_frozen_count >= 0 or recipe.freeze_batch_norm):
            frozen_norms.append(layer)
    return frozen_norms


def build_parameter_groups(
    model: Classifier, pretrained_layers: list[nn.Module], recipe: Recipe
) -> list[dict[str, Any]]:
    """Group the trainable parameters by `lr_scale`, the multiplier of the scheduled learning rate."""
    pretrained_parameters = _collect_parameters(pretrained_layers)
    # Without BatchNorm, the base learning rate causes dead ReLUs in VGG and unstable training in transformers.
    has_batch_norm = any(isinstance(layer, _BatchNorm) for layer in pretrained_layers or model.modules())
    default_lr_scale = 1.0 if has_batch_norm else recipe.no_batch_norm_rate_factor
    groups = defaultdict(list)
    for parameter in model.parameters():
        if parameter.requires_grad:
            lr_scale = default_lr_scale
            if recipe.pretrained_relative_rate > 0 and parameter in pretrained_parameters:
                lr_scale = recipe.pretrained_relative_rate * _compute_rounded_rms(parameter)
            groups[lr_scale].append(parameter)
    return [{"params": parameters, "lr_scale": lr_scale} for lr_scale, parameters in groups.items()]


def _collect_parameters(layers: list[nn.Module]) -> set[nn.Parameter]:
    return {parameter for layer in layers for parameter in layer.parameters(recurse=False)}


def _compute_rounded_rms(parameter: nn.Parameter) -> float:
    """Return the clamped root mean square of `parameter`, rounded to a power of two to limit the number of groups.

    Adam's step size is independent of weight magnitude, and EfficientNet's weights are ten times larger than
    ResNet's, so no single absolute learning rate suits both.
    """
    rms = float(parameter.detach().cpu().square().mean().sqrt())
    return float(2 ** round(math.log2(min(max(rms, MIN_WEIGHT_RMS), MAX_WEIGHT_RMS))))
