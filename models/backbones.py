"""timm and torchvision backbones with a new linear head."""

from typing import Any

import timm
import torchvision
from timm.models._factory import parse_model_name
from timm.models._hub import load_model_config_from_hf, load_model_config_from_path
from timm.models._pretrained import PretrainedCfg
from torch import Tensor, nn

from .classifier import IMAGENET_MEAN, IMAGENET_STD, Classifier
from .layers import create_head, initialize_head
from .pretrained_weights import build_weights_overlay, translate_weight_errors


class BackboneClassifier(Classifier):
    """A `backbone` with `num_features` outputs, followed by a linear head."""

    def __init__(self, backbone: nn.Module, num_features: int, num_classes: int) -> None:
        config = getattr(backbone, "pretrained_cfg", {})
        super().__init__(config.get("mean", IMAGENET_MEAN), config.get("std", IMAGENET_STD))
        self.backbone = backbone
        self.head = create_head(num_features, num_classes)

    def forward(self, images: Tensor) -> Tensor:
        logits: Tensor = self.head(self.backbone(self.normalize(images)))
        return logits

    def get_pretrained_backbone(self) -> nn.Module:
        return self.backbone

    def reset_head(self) -> None:
        initialize_head(self.head)

    def get_spatial_module(self) -> nn.Module:
        return self.backbone


def load_timm_config(tag: str) -> dict[str, Any]:
    """Return timm's pretrained configuration for a registered name, `hf-hub:REPOSITORY` or `local-dir:DIRECTORY`."""
    source, location = parse_model_name(tag)
    if source is None:
        return dict((timm.get_pretrained_cfg(tag) or PretrainedCfg()).to_dict())
    config, _, _ = load_model_config_from_hf(location) if source == "hf-hub" else load_model_config_from_path(location)
    return {**PretrainedCfg().to_dict(), **config}


def create_timm_backbone(tag: str, *, pretrained: bool, **options: Any) -> Any:
    """Return the timm model `tag` without its classifier. `options` are passed to `timm.create_model`."""
    with translate_weight_errors(tag, pretrained):
        overlay = build_weights_overlay(load_timm_config(tag)) if pretrained else None
        return timm.create_model(tag, pretrained=pretrained, num_classes=0, pretrained_cfg_overlay=overlay, **options)


def build_timm_classifier(*, tag: str, num_classes: int, image_size: int, pretrained: bool) -> Classifier:
    """Return the timm model `tag` with a new head. `image_size` affects only models with a fixed input size."""
    options = {"img_size": image_size} if load_timm_config(tag)["fixed_input_size"] else {}
    backbone = create_timm_backbone(tag, pretrained=pretrained, **options)
    return BackboneClassifier(backbone, backbone.head_hidden_size, num_classes)


def build_torchvision_classifier(*, name: str, num_classes: int, image_size: int, pretrained: bool) -> Classifier:
    """Return torchvision's AlexNet or GoogLeNet, which timm does not provide, with a new head."""
    options = {"transform_input": True, "init_weights": False} if name == "googlenet" else {}
    # With weights, torchvision rejects aux_logits=False, and removes the auxiliary heads after loading.
    if name == "googlenet" and not pretrained:
        options["aux_logits"] = False
    with translate_weight_errors(name, pretrained):
        backbone = torchvision.models.get_model(name, weights="IMAGENET1K_V1" if pretrained else None, **options)
    linear_layers = [(path, layer) for path, layer in backbone.named_modules() if isinstance(layer, nn.Linear)]
    classifier_path, classifier = linear_layers[-1]
    backbone.set_submodule(classifier_path, nn.Identity())
    return BackboneClassifier(backbone, classifier.in_features, num_classes)
