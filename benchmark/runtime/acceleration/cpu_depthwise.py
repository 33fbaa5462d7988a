"""A faster backward pass for depthwise convolutions on the CPU, with the same gradients.

In bf16, oneDNN has a fast weight gradient only for 3x3 kernels, and no fast input gradient for strided ones. In fp32,
it is slow only on feature maps that are smaller than the kernel.
"""

import math
from functools import partial
from itertools import product
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.grad import conv2d_weight


def convolve_depthwise(conv: nn.Conv2d, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """Apply the depthwise `conv` with `weight` and `bias`, using the custom backward pass where it is faster."""
    if torch.is_autocast_enabled("cpu"):
        x = x.to(torch.get_autocast_dtype("cpu"))
    is_fast_in_onednn = x.dtype == torch.float32 and min(x.shape[-2:]) >= weight.shape[-1]
    if is_fast_in_onednn or not (torch.is_grad_enabled() and weight.requires_grad):
        return F.conv2d(x, weight, bias, conv.stride, conv.padding, groups=conv.groups)
    result: Tensor = _DepthwiseConvolution.apply(x, weight, bias, conv.stride[0])
    return result


def has_slow_backward(conv: nn.Conv2d) -> bool:
    """Return whether `conv` is a depthwise convolution whose backward pass this module accelerates."""
    geometry = (conv.kernel_size, conv.stride, conv.padding)
    return (
        conv.groups == conv.in_channels == conv.out_channels > 1
        and (conv.dilation, conv.padding_mode) == ((1, 1), "zeros")
        and geometry in (((5, 5), (1, 1), (2, 2)), ((5, 5), (2, 2), (2, 2)), ((3, 3), (2, 2), (1, 1)))
    )


class _DepthwiseConvolution(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None, stride: int) -> Tensor:
        ctx.save_for_backward(x, weight)
        ctx.stride = stride
        cast_bias = None if bias is None else bias.to(x.dtype)
        return F.conv2d(x, weight.to(x.dtype), cast_bias, stride, weight.shape[-1] // 2, groups=len(weight))

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, Tensor, Tensor | None, None]:
        x, weight = ctx.saved_tensors
        grad, x = (tensor.contiguous(memory_format=torch.channels_last) for tensor in (grad, x))
        grad_x = _compute_input_gradient(x, weight, grad, ctx.stride) if ctx.needs_input_grad[0] else None
        grad_weight = _compute_weight_gradient(x, grad, weight.shape[-1], ctx.stride)
        return grad_x, grad_weight, grad.sum((0, 2, 3)) if ctx.needs_input_grad[2] else None, None


def _compute_input_gradient(x: Tensor, weight: Tensor, grad: Tensor, stride: int) -> Tensor:
    padding, channels = weight.shape[-1] // 2, len(weight)
    if stride == 1:
        return F.conv2d(grad, weight.flip(2, 3).to(grad.dtype), None, 1, padding, groups=channels)
    output_mask = [True, False, False]
    options = ([stride] * 2, [padding] * 2, [1, 1], False, [0, 0], channels, output_mask)
    input_placeholder = torch.empty_like(x, dtype=torch.float32)
    result: Tensor = torch.ops.aten.convolution_backward(
        grad.float(), input_placeholder, weight.float(), None, *options
    )[0]
    return result.to(x.dtype)


def _compute_weight_gradient(x: Tensor, grad: Tensor, kernel_size: int, stride: int) -> Tensor:
    batch_size, channels, height, width = x.shape
    compute_3x3_gradient = partial(conv2d_weight, weight_size=(channels, 1, 3, 3), stride=stride, groups=channels)
    if kernel_size == 3:
        return torch.as_tensor(compute_3x3_gradient(x, grad_output=grad, padding=1))
    # Four overlapping 3x3 kernels, one per corner, cover a 5x5 kernel. Each reads a shifted view of one padded input
    # buffer, without a copy. Elements that wrap around a row are multiplied by the zero padding of `grad`.
    row_stride = (width + 4) * channels
    shape = (batch_size, height + 4, width + 4, channels)
    buffer = x.new_zeros(math.prod(shape) + 2 * row_stride + 2 * channels)

    def get_shifted_view(top: int, left: int) -> Tensor:
        offset = top * row_stride + left * channels
        return buffer[offset : offset + math.prod(shape)].view(shape).permute(0, 3, 1, 2)

    get_shifted_view(0, 0)[..., 2:-2, 2:-2] = x
    grad = F.pad(grad, (0, 2 // stride, 0, 2 // stride))
    result = x.new_empty(channels, 1, 5, 5)
    for top, left in product((0, 2), repeat=2):
        result[..., top : top + 3, left : left + 3] = compute_3x3_gradient(
            get_shifted_view(top, left), grad_output=grad
        )
    return result
