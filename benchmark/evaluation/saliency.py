"""Saliency maps: Grad-CAM for any architecture, and the activations of a model's attention layers."""

import math
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..models.classifier import Classifier

MAP_SIZE = 56
# One class token and up to four register tokens precede a transformer's patch tokens.
_MAX_PREFIX_TOKENS = 5


@contextmanager
def capture_outputs(layers: Iterable[nn.Module]) -> Iterator[list[Tensor]]:
    """Yield a list that collects the tensor outputs of `layers` in order of completion."""
    outputs: list[Tensor] = []

    def record_output(_layer: nn.Module, _inputs: object, output: object) -> None:
        if isinstance(output, Tensor):
            outputs.append(output)

    with ExitStack() as stack:
        for layer in layers:
            stack.enter_context(layer.register_forward_hook(record_output))
        yield outputs


def _to_feature_map(x: Tensor) -> Tensor | None:
    """Return a square NCHW or NHWC feature map, or a token sequence, as NCHW. Return None for other shapes."""
    if x.ndim == 4 and x.shape[2] == x.shape[3]:
        return x
    if x.ndim == 4 and x.shape[1] == x.shape[2]:
        return x.permute(0, 3, 1, 2)
    if x.ndim == 3 and x.shape[1] - (side := math.isqrt(x.shape[1])) ** 2 <= _MAX_PREFIX_TOKENS:
        return x[:, -(side**2) :].mT.reshape(len(x), -1, side, side)
    return None


def _resize_and_normalize(maps: Tensor) -> Tensor:
    """Resize (N, H, W) `maps` to `MAP_SIZE`, divide each by its maximum, and move them to the CPU."""
    maps = F.interpolate(maps.detach().float()[:, None], MAP_SIZE, mode="bilinear")[:, 0]
    return (maps / maps.amax((1, 2), keepdim=True).clamp_min(1e-20)).cpu()


def compute_grad_cam(model: Classifier, images: Tensor) -> Tensor:
    """Return Grad-CAM maps of shape (N, MAP_SIZE, MAP_SIZE) for the predicted classes.

    Uses the last feature map with a nonzero gradient, and returns zeros if there is none.
    """
    model.eval()
    with torch.enable_grad(), capture_outputs(model.get_spatial_module().modules()) as outputs:
        score = model(images.clone().requires_grad_()).amax(1).sum()
    for output in reversed(outputs):
        activation = _to_feature_map(output)
        if activation is None or not output.requires_grad or len(output) != len(images) or activation.shape[-1] < 2:
            continue
        (output_gradient,) = torch.autograd.grad(score, output, retain_graph=True, materialize_grads=True)
        if (gradient := _to_feature_map(output_gradient)) is not None and gradient.any():
            return _resize_and_normalize((gradient.mean((2, 3), keepdim=True) * activation).sum(1).relu())
    return torch.zeros(len(images), MAP_SIZE, MAP_SIZE)


def compute_attention_maps(model: Classifier, images: Tensor) -> Tensor | None:
    """Return each attention layer's mean squared activation as (layer, N, H, W), or None without such layers."""
    model.eval()
    with torch.no_grad(), capture_outputs(model.get_attention_layers()) as outputs:
        model(images)
    return torch.stack([_resize_and_normalize(output.square().mean(1)) for output in outputs]) if outputs else None
