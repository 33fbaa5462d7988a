"""1x1 convolutions as one matrix product, which needs no reordering of the weights."""

from typing import Any

import torch
from torch import Tensor


def convolve_pointwise(x: Tensor, weight: Tensor, bias: Tensor | None, stride: tuple[int, ...]) -> Tensor:
    if stride != (1, 1):
        x = x[..., :: stride[0], :: stride[1]]
    result: Tensor = _PointwiseConvolution.apply(x, weight, bias)
    return result


class _PointwiseConvolution(torch.autograd.Function):
    """Unlike a permuted `F.linear`, this returns no view, for which an in-place activation would copy its gradient."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(x, weight)
        output = torch.empty(len(x), len(weight), *x.shape[2:], dtype=x.dtype, memory_format=torch.channels_last)
        if bias is None:
            torch.mm(_flatten_positions(x), weight.flatten(1).T, out=_flatten_positions(output))
        else:
            torch.addmm(bias, _flatten_positions(x), weight.flatten(1).T, out=_flatten_positions(output))
        return output

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight), grad = ctx.saved_tensors, _flatten_positions(grad)
        needs_x, needs_weight, needs_bias = ctx.needs_input_grad
        return (
            (grad @ weight.flatten(1)).view(len(x), *x.shape[2:], -1).permute(0, 3, 1, 2) if needs_x else None,
            (grad.T @ _flatten_positions(x)).view_as(weight) if needs_weight else None,
            grad.sum(0) if needs_bias else None,
        )


def _flatten_positions(x: Tensor) -> Tensor:
    """Return `x` as a matrix with one column for each channel, which is a view if `x` is channels-last."""
    return x.permute(0, 2, 3, 1).flatten(0, 2)
