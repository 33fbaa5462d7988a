from contextlib import contextmanager, nullcontext

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.nn.utils import prune
from training_helpers import compute_output_and_gradients, compute_relative_error

from leafbench.runtime.acceleration import cpu_convolution, cpu_winograd


@contextmanager
def force_winograd(model, tile_size=4):
    with pytest.MonkeyPatch.context() as patch, cpu_convolution.enable_fast_convolutions(model):
        patch.setattr(cpu_convolution, "select_tile_size", lambda *_: tile_size)
        patch.setattr(cpu_winograd, "CHUNK_ELEMENT_COUNT", 1)
        patch.setattr(cpu_winograd, "MIN_CHUNK_TILE_COUNT", 4)
        yield


def assert_close(actual_tensors, expected_tensors):
    for actual, expected in zip(actual_tensors, expected_tensors, strict=True):
        assert actual.shape == expected.shape and compute_relative_error([actual], [expected]) < 2e-5


@given(
    tile_size=st.sampled_from(cpu_winograd.TILE_SIZES),
    height=st.integers(3, 13),
    width=st.integers(3, 13),
    padding=st.integers(0, 1),
    bias=st.booleans(),
    memory_format=st.sampled_from([torch.contiguous_format, torch.channels_last]),
)
def test_output_and_gradients_match_torch(tile_size, height, width, padding, bias, memory_format):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Conv2d(5, 7, 3, padding=padding, bias=bias), nn.SiLU(inplace=True))
    inputs = torch.randn(3, 5, height, width).contiguous(memory_format=memory_format).requires_grad_()
    actual = compute_output_and_gradients(model, inputs, force_winograd(model, tile_size))
    assert_close(actual, compute_output_and_gradients(model, inputs, nullcontext()))


@pytest.mark.parametrize("trains_weight", [False, True])
def test_gradient_matches_torch_with_one_frozen_operand(trains_weight):
    torch.manual_seed(0)
    layer = nn.Conv2d(5, 7, 3, padding=1).requires_grad_(trains_weight)
    inputs = torch.randn(3, 5, 9, 9, requires_grad=not trains_weight)
    operand = layer.weight if trains_weight else inputs
    with force_winograd(layer):
        actual = torch.autograd.grad(layer(inputs).square().sum(), operand)
    assert_close(actual, torch.autograd.grad(layer(inputs).square().sum(), operand))


def test_gradient_penalty_matches_torch():
    torch.manual_seed(0)
    layer, inputs = nn.Conv2d(5, 7, 3, padding=1), torch.randn(3, 5, 9, 9, requires_grad=True)

    def compute_penalty_gradients():
        (gradient,) = torch.autograd.grad(layer(inputs).square().sum(), inputs, create_graph=True)
        return torch.autograd.grad(gradient.square().sum(), list(layer.parameters()))

    with force_winograd(layer):
        actual = compute_penalty_gradients()
    assert_close(actual, compute_penalty_gradients())


def test_pruned_layer_uses_current_weight():
    layer, inputs = prune.identity(nn.Conv2d(5, 7, 3, bias=False), "weight"), torch.randn(3, 5, 9, 9)
    with force_winograd(layer), torch.no_grad():
        layer.weight_orig.zero_()
        assert not layer(inputs).any()


def test_autocast_uses_direct_algorithm():
    layer, inputs = nn.Conv2d(5, 7, 3), torch.randn(3, 5, 9, 9)
    with torch.autocast("cpu", torch.bfloat16):
        expected = layer(inputs)
        with force_winograd(layer):
            assert torch.equal(layer(inputs), expected)


@pytest.mark.parametrize(
    ("input_shape", "out_channels", "expected"),
    [((32, 256, 56, 56), 256, True), ((32, 3, 224, 224), 64, False), ((1, 512, 7, 7), 512, False)],
)
def test_tile_size_is_selected_only_with_many_channels_and_tiles(input_shape, out_channels, expected):
    tile_size = cpu_winograd.select_tile_size(torch.empty(input_shape, device="meta"), out_channels, 1)
    assert (tile_size is not None) == expected
