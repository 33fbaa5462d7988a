"""The interface between model architectures and the training and inference code."""

import inspect
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)


class Classifier(nn.Module):
    """Maps RGB images in [0, 1] to class logits. The normalization constants are part of the `state_dict`."""

    mean: Tensor
    std: Tensor
    has_auxiliary_head = False
    # True if the forward pass is known to have no dynamic Python control flow. Other models are traced to find out.
    supports_cuda_graph = False
    # Identifies the code that computes cached features.
    feature_cache_key = ""

    def __init__(self, mean: Sequence[float] = IMAGENET_MEAN, std: Sequence[float] = IMAGENET_STD) -> None:
        super().__init__()
        self.register_buffer("mean", torch.tensor(mean).view(1, 3, 1, 1))
        self.register_buffer("std", torch.tensor(std).view(1, 3, 1, 1))

    def normalize(self, images: Tensor) -> Tensor:
        return (images - self.mean) / self.std

    def forward_training(
        self, images: Tensor, unmixed: Tensor, targets: Tensor | None = None
    ) -> tuple[Tensor, Tensor | None]:
        """Return the class logits, and an auxiliary output: diseased/healthy logits, a scalar loss, or None.

        `unmixed` is the batch `images` before CutMix, and `targets` has each image's class probabilities.
        """
        return self(images), None

    def get_pretrained_backbone(self) -> nn.Module | None:
        """Return the submodule that has all pretrained weights and reads the images, if there is one."""
        return None

    def get_pretrained_layers(self) -> list[nn.Module]:
        """Return the layers to whose direct parameters a recipe's fine-tuning settings apply, from the input on."""
        backbone = self.get_pretrained_backbone()
        return [] if backbone is None else list(backbone.modules())

    def reset_head(self) -> None:
        """Draw new weights for the linear layer on top of the pretrained layers, if there is one."""

    def get_spatial_module(self) -> nn.Module:
        """Return the submodule whose feature maps are spatially aligned with the input image."""
        return self

    def get_attention_layers(self) -> list[nn.Module]:
        """Return the layers whose outputs are visualized as attention maps."""
        return []


class ModuleAdapter(Classifier):
    """Adapts a module that takes normalized images to the `Classifier` interface."""

    def __init__(
        self, module: nn.Module, mean: Sequence[float] = IMAGENET_MEAN, std: Sequence[float] = IMAGENET_STD
    ) -> None:
        super().__init__(mean, std)
        self.module = module
        # A TorchScript module has no Python signature.
        self._takes_targets = (
            inspect.ismethod(module.forward) and "target_probabilities" in inspect.signature(module.forward).parameters
        )

    def call_module(self, normalized_images: Tensor, targets: Tensor | None) -> Any:
        return (
            self.module(normalized_images, target_probabilities=targets)
            if self._takes_targets
            else self.module(normalized_images)
        )

    def forward(self, images: Tensor) -> Tensor:
        return self.forward_training(images, images)[0]

    def forward_training(
        self, images: Tensor, unmixed: Tensor, targets: Tensor | None = None
    ) -> tuple[Tensor, Tensor | None]:
        output = self.call_module(self.normalize(images), targets)
        if isinstance(output, tuple) and len(output) == 2 and (output[1] is None or _is_scalar(output[1])):
            return output[0], output[1]
        return output, None

    def _get_name(self) -> str:
        # `repr(model)` is hashed into the `code_digest` of format version 1, so this name must not change.
        return "Wrapped"


def to_classifier(module: nn.Module) -> Classifier:
    """Return `module` if it is a `Classifier`, otherwise wrap it in a `ModuleAdapter`."""
    return module if isinstance(module, Classifier) else ModuleAdapter(module)


def _is_scalar(value: object) -> bool:
    return isinstance(value, Tensor) and value.ndim == 0
