"""Winograd's minimal filtering algorithm (Lavin and Gray, 2016) for fp32 3x3 convolutions with stride 1.

An m x m output tile needs (m + 2)^2 multiplications per channel pair instead of 9 m^2. oneDNN has no such CPU kernel.
The relative rounding error is below 1e-5. Chunks of images have the shape (N, H, W, C).
"""

import math
from functools import cache
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

TILE_SIZES = (3, 4, 5)
INTERPOLATION_POINTS = (0, 1, -1, 2, -0.5, 0.5)
# The cost model, relative to a multiply-accumulate of a large matrix product. The transforms are memory-bound.
TILE_TRANSFORM_COST, WEIGHT_TRANSFORM_COST = 3.5, 70
# A chunk of images stays in the cache between its transforms, but has enough tiles for efficient matrix products.
CHUNK_ELEMENT_COUNT, MIN_CHUNK_TILE_COUNT = 2**20, 512


class _Transforms(NamedTuple):
    """Matrices that map a flattened input tile and kernel to their values at the points, and back to an output tile."""

    tile_size: int
    input: Tensor
    weight: Tensor
    output: Tensor


def select_tile_size(x: Tensor, out_channels: int, padding: int) -> int | None:
    """Return the cheapest tile size for a convolution of `x`, or None if the direct algorithm is cheaper."""
    batch_size, in_channels = x.shape[:2]
    output_size = [size + 2 * padding - 2 for size in x.shape[2:]]

    def estimate_cost(tile_size: int) -> float:
        point_count = (tile_size + 2) ** 2
        tile_count = batch_size * math.prod(math.ceil(size / tile_size) for size in output_size)
        transform_cost = TILE_TRANSFORM_COST * tile_count * (in_channels * point_count + out_channels * tile_size**2)
        return point_count * ((tile_count + WEIGHT_TRANSFORM_COST) * in_channels * out_channels + transform_cost)

    tile_size = min(TILE_SIZES, key=estimate_cost)
    direct_cost = 9 * batch_size * math.prod(output_size) * in_channels * out_channels
    return tile_size if estimate_cost(tile_size) < direct_cost else None


def convolve_by_winograd(x: Tensor, weight: Tensor, bias: Tensor | None, padding: int, tile_size: int) -> Tensor:
    result: Tensor = _WinogradConvolution.apply(x, weight, bias, padding, _build_transforms(tile_size))
    return result


class _WinogradConvolution(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None, padding: int, transforms: Any) -> Tensor:
        ctx.save_for_backward(x, weight)
        ctx.padding, ctx.transforms = padding, transforms
        ctx.kernels = (transforms.weight @ weight.permute(2, 3, 0, 1).reshape(9, -1)).view(-1, *weight.shape[:2])
        output_size = (size + 2 * padding - 2 for size in x.shape[2:])
        shape = (len(x), len(weight), *output_size)
        output = torch.empty(shape, dtype=x.dtype, memory_format=torch.channels_last)
        for x_chunk, output_chunk in _split_into_chunks(transforms, x, output):
            tiles = _transform_input(x_chunk, padding, transforms)
            _write_output(tiles @ ctx.kernels.mT, transforms, output_chunk)
            if bias is not None:
                output_chunk += bias
        return output

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, weight = ctx.saved_tensors
        grad_bias = grad.sum((0, 2, 3)) if ctx.needs_input_grad[2] else None
        if torch.is_grad_enabled():
            # A loss that contains a gradient needs a differentiable backward pass.
            options = ([1, 1], [ctx.padding] * 2, [1, 1], False, [0, 0], 1, [True, True, False])
            return *torch.ops.aten.convolution_backward(grad, x, weight, None, *options)[:2], grad_bias, None, None
        # The input gradient is a convolution of `grad` with the flipped kernel. Flipping the tiles instead lets it
        # reuse the transformed kernels, and the weight gradient reuses the transformed tiles of `grad`.
        transforms = ctx.transforms._replace(input=ctx.transforms.input.flip(1), output=ctx.transforms.output.flip(0))
        grad_x, grad_kernels = torch.empty_like(x, memory_format=torch.channels_last), torch.empty_like(ctx.kernels)
        for index, (grad_chunk, x_chunk, grad_x_chunk) in enumerate(_split_into_chunks(transforms, grad, x, grad_x)):
            tiles = _transform_input(grad_chunk, 2 - ctx.padding, transforms)
            if ctx.needs_input_grad[0]:
                _write_output(tiles @ ctx.kernels, transforms, grad_x_chunk)
            if ctx.needs_input_grad[1]:
                x_tiles = _transform_tiles(x_chunk, 0, transforms.tile_size, transforms.tile_size, transforms.output.T)
                grad_kernels.baddbmm_(tiles.mT, x_tiles, beta=min(index, 1))
        grad_weight = None
        if ctx.needs_input_grad[1]:
            grad_weight = (transforms.weight.T @ grad_kernels.flatten(1)).view(3, 3, *weight.shape[:2])
            grad_weight = grad_weight.permute(2, 3, 0, 1)
        return grad_x if ctx.needs_input_grad[0] else None, grad_weight, grad_bias, None, None


@cache
def _build_transforms(tile_size: int) -> _Transforms:
    """Return the Toom-Cook matrices for `tile_size + 1` interpolation points and the point at infinity."""
    points = torch.tensor(INTERPOLATION_POINTS[: tile_size + 1], dtype=torch.float64)

    def build_vandermonde(column_count: int) -> Tensor:
        return torch.cat([torch.linalg.vander(points, N=column_count), torch.eye(column_count)[-1:]])

    matrices = (build_vandermonde(tile_size + 2).inverse().T, build_vandermonde(3), build_vandermonde(tile_size).T)
    return _Transforms(tile_size, *(torch.kron(*[matrix.contiguous()] * 2).float() for matrix in matrices))


def _split_into_chunks(transforms: _Transforms, *tensors: Tensor) -> list[tuple[Tensor, ...]]:
    """Split each (N, C, H, W) tensor into the same chunks of images, viewed as (N, H, W, C)."""
    elements_per_tile = len(transforms.input) * max(tensor.shape[1] for tensor in tensors)
    tiles_per_image = tensors[0].shape[2:].numel() / transforms.tile_size**2
    image_count = math.ceil(max(CHUNK_ELEMENT_COUNT / elements_per_tile, MIN_CHUNK_TILE_COUNT) / tiles_per_image)
    return list(zip(*(tensor.permute(0, 2, 3, 1).split(image_count) for tensor in tensors), strict=True))


def _transform_input(x: Tensor, padding: int, transforms: _Transforms) -> Tensor:
    return _transform_tiles(x, padding, transforms.tile_size + 2, transforms.tile_size, transforms.input)


def _transform_tiles(x: Tensor, padding: int, size: int, stride: int, matrix: Tensor) -> Tensor:
    """Return `matrix` applied to each `size` x `size` tile of the padded `x`, with the shape (points, tiles, C)."""
    bottom, right = (padding + (size - length - 2 * padding) % stride for length in x.shape[1:3])
    if bottom or right:
        x = F.pad(x, (0, 0, padding, right, padding, bottom))
    tiles = x.unfold(1, size, stride).unfold(2, size, stride).permute(4, 5, 0, 1, 2, 3)
    return (matrix @ tiles.reshape(size**2, -1)).view(len(matrix), -1, x.shape[3])


def _write_output(products: Tensor, transforms: _Transforms, output: Tensor) -> None:
    """Interpolate `products`, of the shape (points, tiles, C), into the tiles of `output`."""
    size, (batch_size, height, width, channels) = transforms.tile_size, output.shape
    row_count, column_count = math.ceil(height / size), math.ceil(width / size)
    tiles = (transforms.output @ products.flatten(1)).view(size, size, batch_size, row_count, column_count, channels)
    tiles = tiles.permute(2, 3, 0, 4, 1, 5)
    if height % size or width % size:
        output.copy_(tiles.reshape(batch_size, row_count * size, column_count * size, channels)[:, :height, :width])
    else:
        output.view(tiles.shape).copy_(tiles)
