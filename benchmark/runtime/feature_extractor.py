"""Exposes a classifier's features at its head and at an intermediate convolution."""

import math
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

from torch import Tensor, nn

# Bounds the cost of a head that reads a flattened feature map.
MAX_FEATURE_COUNT = 4096
# The ratio of the image's width to that of the intermediate feature map.
PREFERRED_STRIDE, MIN_STRIDE = 16, 4
# Narrower maps are side inputs, such as a spatial attention mask.
MIN_CHANNEL_COUNT = 8


class Features(NamedTuple):
    """N x D matrices in fp32."""

    head: Tensor
    # Equal to `head` without an intermediate layer.
    intermediate: Tensor


class FeatureExtractor(nn.Module):
    """Returns the logits of `model` and its features from one forward pass.

    The head is the last linear or convolutional layer to run that has one output per class. The features of a model
    without such a layer, such as a TorchScript module, are its logits.
    """

    def __init__(self, model: nn.Module, num_classes: int, intermediate_layer: str | None) -> None:
        """`intermediate_layer` is a name from `select_intermediate_layer`."""
        super().__init__()
        self.model = model
        self._intermediate_layers = [] if intermediate_layer is None else [model.get_submodule(intermediate_layer)]
        self._candidate_heads = [
            layer
            for layer in model.modules()
            if (isinstance(layer, nn.Linear) and layer.out_features == num_classes)
            or (isinstance(layer, nn.Conv2d) and layer.out_channels == num_classes)
        ]

    def forward(self, images: Tensor) -> tuple[Tensor, Features]:
        with (
            _capture_inputs(self._candidate_heads, images) as head_calls,
            _capture_inputs(self._intermediate_layers, images) as intermediate_calls,
        ):
            logits = self.model(images).float()
        head = _pool_features(*head_calls[-1]) if head_calls else logits
        return logits, Features(head, _pool_features(*intermediate_calls[-1]) if self._intermediate_layers else head)


def select_intermediate_layer(model: nn.Module, images: Tensor) -> str | None:
    """Return the name of the convolution whose input is nearest to PREFERRED_STRIDE, or None, as for a transformer.

    Among equal strides it takes the fewest channels, which are the cheapest to pool and to model.
    """
    names: dict[nn.Module, str] = {x: name for name, x in model.named_modules() if isinstance(x, nn.Conv2d)}
    with _capture_inputs(names, images) as calls:
        model(images)
    candidates = [
        (abs(math.log(images.shape[3] / x.shape[3] / PREFERRED_STRIDE)), x.shape[1], names[layer])
        for layer, x in calls
        # Attention layers have convolutions on maps that are pooled along one or both axes.
        if 1 < x.shape[2] == x.shape[3] <= images.shape[3] / MIN_STRIDE and x.shape[1] >= MIN_CHANNEL_COUNT
    ]
    return min(candidates)[-1] if candidates else None


@contextmanager
def _capture_inputs(layers: Iterable[nn.Module], images: Tensor) -> Iterator[list[tuple[nn.Module, Tensor]]]:
    """Yield a list that collects each call of `layers` whose input has one row per image."""
    calls: list[tuple[nn.Module, Tensor]] = []

    def record_call(layer: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        if inputs and inputs[0].shape[0] == images.shape[0]:
            calls.append((layer, inputs[0]))

    with ExitStack() as stack:
        for layer in layers:
            stack.enter_context(layer.register_forward_pre_hook(record_call))
        yield calls


def _pool_features(layer: nn.Module, layer_input: Tensor) -> Tensor:
    """Return N x D features, averaged over the pixels or tokens to which `layer` is applied."""
    features = layer_input.float()
    if features.ndim > 2:
        features = features.mean((2, 3)) if isinstance(layer, nn.Conv2d) else features.flatten(1, -2).mean(1)
    stride = math.ceil(features.shape[1] / MAX_FEATURE_COUNT)
    return features if stride == 1 else features[:, ::stride]
