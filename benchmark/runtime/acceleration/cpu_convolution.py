"""Selects the fastest CPU implementation for each convolution."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .cpu_depthwise import convolve_depthwise, has_slow_backward
from .cpu_pointwise import convolve_pointwise
from .cpu_winograd import convolve_by_winograd, select_tile_size
from .forward_override import override_forward

# oneDNN reorders the weights into a blocked layout on every call. From this size, that costs more than the arithmetic.
LARGE_WEIGHT_COUNT = 2_000_000
# Up to this many output positions in a batch, a matrix product is faster than oneDNN's 1x1 convolution.
MAX_POINTWISE_POSITION_COUNT = 2048


def convolve(conv: nn.Conv2d, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """Apply `conv` to `x` with `weight` and `bias` in place of its own parameters."""
    if x.is_cpu and has_slow_backward(conv):
        return convolve_depthwise(conv, x, weight, bias)
    if (
        _is_pointwise(conv)
        and _is_cpu_float32_batch(x)
        and _count_output_positions(conv, x) <= MAX_POINTWISE_POSITION_COUNT
    ):
        return convolve_pointwise(x, weight, bias, conv.stride)
    if _supports_winograd(conv) and _is_cpu_float32_batch(x):
        padding = int(conv.padding[0])
        if tile_size := select_tile_size(x, len(weight), padding):
            return convolve_by_winograd(x, weight, bias, padding, tile_size)
    if x.is_cpu and _has_large_weight_tensor(conv) and 2 * _count_output_positions(conv, x) < len(weight):
        return _convolve_by_matmul(conv, x, weight, bias)
    result: Tensor = conv._conv_forward(x, weight, bias)
    return result


@contextmanager
def enable_fast_convolutions(model: nn.Module) -> Iterator[None]:
    """Route the convolutions of `model` that have a faster CPU implementation through `convolve`."""
    with ExitStack() as stack:
        for layer in model.modules():
            if type(layer) is nn.Conv2d and (
                has_slow_backward(layer)
                or _is_pointwise(layer)
                or _supports_winograd(layer)
                or _has_large_weight_tensor(layer)
            ):
                stack.enter_context(override_forward(layer, partial(_convolve_with_current_parameters, layer)))
        yield


def _convolve_with_current_parameters(conv: nn.Conv2d, x: Tensor) -> Tensor:
    """Read `conv.weight` on each call, because the hooks of pruning and weight normalization replace it."""
    return convolve(conv, x, conv.weight, conv.bias)


def _is_standard(conv: nn.Conv2d) -> bool:
    return (conv.groups, conv.dilation, conv.padding_mode) == (1, (1, 1), "zeros") and not isinstance(conv.padding, str)


def _is_pointwise(conv: nn.Conv2d) -> bool:
    return _is_standard(conv) and (conv.kernel_size, conv.padding) == ((1, 1), (0, 0))


def _supports_winograd(conv: nn.Conv2d) -> bool:
    geometry = (conv.kernel_size, conv.stride)
    return _is_standard(conv) and geometry == ((3, 3), (1, 1)) and conv.padding in ((0, 0), (1, 1))


def _is_cpu_float32_batch(x: Tensor) -> bool:
    return x.is_cpu and x.ndim == 4 and x.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")


def _has_large_weight_tensor(conv: nn.Conv2d) -> bool:
    """Return whether `_convolve_by_matmul` supports `conv` and it has at least `LARGE_WEIGHT_COUNT` weights."""
    return _is_standard(conv) and conv.weight.numel() >= LARGE_WEIGHT_COUNT


def _count_output_positions(conv: nn.Conv2d, x: Tensor) -> int:
    """Return batch size times output height times output width."""
    dimensions = zip(x.shape[2:], map(int, conv.padding), conv.kernel_size, conv.stride, strict=True)
    output_size = ((size + 2 * padding - kernel) // stride + 1 for size, padding, kernel, stride in dimensions)
    return len(x) * math.prod(output_size)


def _convolve_by_matmul(conv: nn.Conv2d, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """Convolve by im2col and one matrix product. Channels-last weights are viewed as the matrix without a copy."""
    row_padding, column_padding = map(int, conv.padding)
    patches = F.pad(x, (column_padding, column_padding, row_padding, row_padding))
    for axis in (0, 1):
        patches = patches.unfold(2 + axis, conv.kernel_size[axis], conv.stride[axis])
    weight_matrix = weight.permute(0, 2, 3, 1).flatten(1)
    return F.linear(patches.permute(0, 2, 3, 4, 5, 1).flatten(3), weight_matrix, bias).permute(0, 3, 1, 2)
