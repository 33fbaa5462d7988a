"""Finds out which layers of a custom model hold pretrained weights, by comparing two builds with different seeds."""

from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from .classifier import IMAGENET_MEAN, IMAGENET_STD, ModuleAdapter

# A model with a smaller fraction of loaded parameters, such as a bank of fixed filters, is trained from scratch.
MIN_PRETRAINED_FRACTION = 0.02


@dataclass(frozen=True)
class FineTuningLayout:
    """Layers are named as in `named_modules`."""

    pretrained_layers: tuple[str, ...]
    # The last linear layer with random weights and one output per class.
    head: str | None
    # Whether the output is `head` applied to the output of the pretrained layers, with no other parameters.
    is_linear_probe: bool
    # The submodule that contains exactly the pretrained layers and maps the images to one tensor.
    backbone: str | None
    # The input normalization that the pretrained weights expect.
    mean: tuple[float, ...] = IMAGENET_MEAN
    std: tuple[float, ...] = IMAGENET_STD


def find_loaded_tensors(first: nn.Module, second: nn.Module) -> dict[str, Tensor]:
    """Return the non-constant parameters and buffers that are equal in both builds."""
    second_tensors = dict((*second.named_parameters(), *second.named_buffers()))
    return {
        name: tensor
        for name, tensor in (*first.named_parameters(), *first.named_buffers())
        if not nn.parameter.is_lazy(tensor)
        and name in second_tensors
        and torch.equal(tensor, second_tensors[name])
        and bool((tensor != tensor.flatten()[:1]).any())
    }


def analyze_layers(
    module: nn.Module, loaded_tensors: dict[str, Tensor], num_classes: int, image_size: int
) -> FineTuningLayout | None:
    """Return the layout of `module`, or None if it has no pretrained weights."""
    loaded_ids = set(map(id, loaded_tensors.values()))
    pretrained_layers, new_layers, loaded_count = {}, {}, 0
    for name, layer in module.named_modules():
        parameters = [p for p in layer.parameters(recurse=False) if not nn.parameter.is_lazy(p)]
        loaded_size = sum(p.numel() for p in parameters if id(p) in loaded_ids)
        # Constant tensors, such as a bias of zeros, count as neither loaded nor random.
        random_size = sum(p.numel() for p in parameters if id(p) not in loaded_ids and (p != p.flatten()[:1]).any())
        has_statistics = any(id(buffer) in loaded_ids for buffer in layer.buffers(recurse=False))
        loaded_count += loaded_size
        if loaded_size > random_size or (has_statistics and not random_size):
            pretrained_layers[name] = layer
        elif list(layer.parameters(recurse=False)):
            new_layers[name] = layer
    total_count = sum(p.numel() for p in module.parameters() if not nn.parameter.is_lazy(p))
    if not loaded_count or loaded_count < MIN_PRETRAINED_FRACTION * total_count:
        return None

    heads = [
        name for name, layer in new_layers.items() if type(layer) is nn.Linear and layer.out_features == num_classes
    ]
    trace = _ForwardTrace(module, image_size)
    head = heads[-1] if heads else None
    backbones = (
        name
        for name, candidate in module.named_modules()
        if name
        and set(pretrained_layers.values()) <= (layers := set(candidate.modules()))
        and layers.isdisjoint(new_layers.values())
        and trace.maps_images_to_tensor(candidate)
    )
    return FineTuningLayout(
        tuple(pretrained_layers),
        head,
        is_linear_probe=head is not None and list(new_layers) == [head] and trace.produces_output(new_layers[head]),
        backbone=next(backbones, None),
        **_find_normalization(module, set(pretrained_layers.values()), trace),
    )


def _find_normalization(module: nn.Module, pretrained_layers: set[nn.Module], trace: "_ForwardTrace") -> dict[str, Any]:
    """Return the mean and std of a timm backbone, unless the model transforms the images before that backbone."""
    for layer in module.modules():
        config = getattr(layer, "pretrained_cfg", None)
        if isinstance(config, dict) and any(
            part in pretrained_layers and part in trace.input_layers for part in layer.modules()
        ):
            return {key: tuple(config[key]) for key in ("mean", "std") if key in config}
    return {}


class _ForwardTrace:
    """Records each layer's calls during one forward pass in evaluation mode."""

    def __init__(self, module: nn.Module, image_size: int) -> None:
        self.call_counts: Counter[nn.Module] = Counter()
        self.input_layers: set[nn.Module] = set()
        self._outputs: dict[nn.Module, object] = {}
        self._images = torch.rand(2, image_size, image_size, 3).permute(0, 3, 1, 2)
        self._output: object = None
        adapter = ModuleAdapter(module)
        with ExitStack() as stack, torch.no_grad():
            for layer in module.modules():
                stack.enter_context(layer.register_forward_hook(self._record_call))
            try:
                # A model with an auxiliary loss returns a tuple in training mode, which is not the head's output.
                adapter.train()
                self._returns_tensor = isinstance(adapter.call_module(self._images, None), Tensor)
                self.call_counts.clear()
                self._output = adapter.eval().call_module(self._images, None)
            except Exception:
                # The check before training reports the cause.
                self.call_counts.clear()

    def maps_images_to_tensor(self, layer: nn.Module) -> bool:
        return self.call_counts[layer] == 1 and layer in self.input_layers and isinstance(self._outputs[layer], Tensor)

    def produces_output(self, layer: nn.Module) -> bool:
        return self.call_counts[layer] == 1 and self._returns_tensor and self._outputs[layer] is self._output

    def _record_call(self, layer: nn.Module, inputs: tuple[object, ...], output: object) -> None:
        self.call_counts[layer] += 1
        self._outputs[layer] = output
        if len(inputs) == 1 and inputs[0] is self._images:
            self.input_layers.add(layer)
