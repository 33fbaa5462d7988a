"""Gives the pretrained layers and the head of a custom model the treatment that a built-in model's get."""

from typing import Any

from torch import Tensor, nn

from .classifier import Classifier, ModuleAdapter
from .layers import initialize_head
from .pretrained_layers import FineTuningLayout


def adapt_for_fine_tuning(module: nn.Module, layout: FineTuningLayout, pretrained: bool) -> Classifier:
    """Wrap `module`. If `pretrained` is false, the weights that it loaded are replaced by random ones."""
    if not pretrained:
        for name in layout.pretrained_layers:
            _reset_parameters(module.get_submodule(name))
    return (LinearProbeAdapter if layout.is_linear_probe else FineTuningAdapter)(module, layout)


class FineTuningAdapter(ModuleAdapter):
    def __init__(self, module: nn.Module, layout: FineTuningLayout) -> None:
        super().__init__(module, layout.mean, layout.std)
        self.layout = layout

    def get_pretrained_layers(self) -> list[nn.Module]:
        return [self.module.get_submodule(name) for name in self.layout.pretrained_layers]

    def get_pretrained_backbone(self) -> nn.Module | None:
        return None if self.layout.backbone is None else self.module.get_submodule(self.layout.backbone)

    def reset_head(self) -> None:
        if self.layout.head is not None:
            initialize_head(self.module.get_submodule(self.layout.head))


class LinearProbeAdapter(FineTuningAdapter):
    """Detaches the head, so that the rest is a backbone whose output can be cached. `state_dict` keys do not change."""

    def __init__(self, module: nn.Module, layout: FineTuningLayout) -> None:
        super().__init__(module, layout)
        assert layout.head is not None
        self.head = module.get_submodule(layout.head)
        module.set_submodule(layout.head, nn.Identity())
        self.register_state_dict_post_hook(_restore_head_keys)  # type: ignore[no-untyped-call]
        self.register_load_state_dict_pre_hook(_detach_head_keys)  # type: ignore[no-untyped-call]

    def call_module(self, normalized_images: Tensor, targets: Tensor | None) -> Any:
        return self.head(super().call_module(normalized_images, targets))

    def get_pretrained_backbone(self) -> nn.Module:
        return self.module

    def reset_head(self) -> None:
        initialize_head(self.head)


def _restore_head_keys(adapter: LinearProbeAdapter, state_dict: dict[str, Tensor], prefix: str, *_: object) -> None:
    _rename_keys(state_dict, f"{prefix}head.", f"{prefix}module.{adapter.layout.head}.")


def _detach_head_keys(adapter: LinearProbeAdapter, state_dict: dict[str, Tensor], prefix: str, *_: object) -> None:
    _rename_keys(state_dict, f"{prefix}module.{adapter.layout.head}.", f"{prefix}head.")


def _rename_keys(state_dict: dict[str, Tensor], old_prefix: str, new_prefix: str) -> None:
    for key in [key for key in state_dict if key.startswith(old_prefix)]:
        state_dict[new_prefix + key.removeprefix(old_prefix)] = state_dict.pop(key)


def _reset_parameters(layer: nn.Module) -> None:
    # Random weights that the function froze would never be trained.
    for parameter in layer.parameters(recurse=False):
        parameter.requires_grad_(True)
    if callable(reset := getattr(layer, "reset_parameters", None)):
        reset()
    else:
        # Embeddings and tokens that a container holds directly.
        for parameter in layer.parameters(recurse=False):
            nn.init.trunc_normal_(parameter, std=0.02)
