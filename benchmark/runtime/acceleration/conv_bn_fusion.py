"""Fuses evaluation-mode BatchNorm into the preceding convolution, saving one read and write of each feature map."""

from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

import torch
from timm.layers.norm_act import BatchNormAct2d
from torch import Tensor, nn

from .cpu_convolution import convolve
from .forward_override import override_forward

ConvBnPair = tuple[nn.Conv2d, nn.BatchNorm2d]


def find_fusable_pairs(model: nn.Module, example_input: Tensor) -> list[ConvBnPair]:
    """Return the (convolution, BatchNorm) pairs in which the BatchNorm is the convolution's only consumer.

    Pairs are identified from the autograd graph of one forward pass on `example_input`.
    """
    producers: dict[object, nn.Conv2d] = {}
    norm_inputs: list[tuple[object, nn.BatchNorm2d]] = []
    call_counts: Counter[nn.Module] = Counter()

    def record_conv_output(conv: nn.Conv2d, _: object, output: Tensor) -> None:
        call_counts[conv] += 1
        producers[output.grad_fn] = conv

    def record_norm_input(norm: nn.BatchNorm2d, inputs: tuple[Tensor]) -> None:
        call_counts[norm] += 1
        norm_inputs.append((inputs[0].grad_fn, norm))

    with ExitStack() as stack, torch.enable_grad():
        for layer in model.modules():
            stack.callback(setattr, layer, "training", layer.training)
            layer.training = False
            if type(layer) is nn.Conv2d:
                stack.enter_context(layer.register_forward_hook(record_conv_output))
            elif type(layer) in (nn.BatchNorm2d, BatchNormAct2d) and layer.affine and layer.track_running_stats:
                stack.enter_context(layer.register_forward_pre_hook(record_norm_input))
        consumer_counts = _count_consumers(model(example_input.clone().requires_grad_()))
    pairs = [(producers[node], norm) for node, norm in norm_inputs if node in producers and consumer_counts[node] == 1]
    return [(conv, norm) for conv, norm in pairs if call_counts[conv] == call_counts[norm] == 1]


def _count_consumers(output: Tensor) -> Counter[object]:
    """Return the number of consumers of each node in the autograd graph of `output`."""
    consumer_counts: Counter[object] = Counter()
    pending_nodes = [output.grad_fn]
    while pending_nodes:
        for source, _ in getattr(pending_nodes.pop(), "next_functions", ()):
            if source is not None:
                consumer_counts[source] += 1
                pending_nodes += [source] * (consumer_counts[source] == 1)
    return consumer_counts


@contextmanager
def fuse_conv_bn(pairs: list[ConvBnPair]) -> Iterator[None]:
    """Fuse the pairs whose BatchNorm is in evaluation mode on entry. Outputs and gradients are unchanged."""
    with ExitStack() as stack:
        for conv, norm in pairs:
            if norm.training:
                continue
            forward = partial(_run_fused_convolution, conv, norm)
            parameters = (*conv.parameters(), *norm.parameters())
            if not (torch.is_grad_enabled() and any(parameter.requires_grad for parameter in parameters)):
                weight, bias = _compute_fused_parameters(conv, norm)
                forward = partial(convolve, conv, weight=weight, bias=bias)
            stack.enter_context(override_forward(conv, forward))
            post_norm_layers = nn.Sequential(norm.drop, norm.act) if isinstance(norm, BatchNormAct2d) else nn.Identity()
            stack.enter_context(override_forward(norm, post_norm_layers))
        yield


def _compute_fused_parameters(conv: nn.Conv2d, norm: nn.BatchNorm2d) -> tuple[Tensor, Tensor]:
    """Return the weight and bias of the single convolution equivalent to `norm(conv(x))`."""
    assert norm.running_mean is not None and norm.running_var is not None
    scale = norm.weight * (norm.running_var + norm.eps).rsqrt()
    mean = norm.running_mean if conv.bias is None else norm.running_mean - conv.bias
    return conv.weight * scale.view(-1, 1, 1, 1), norm.bias - mean * scale


def _run_fused_convolution(conv: nn.Conv2d, norm: nn.BatchNorm2d, x: Tensor) -> Tensor:
    return convolve(conv, x, *_compute_fused_parameters(conv, norm))
