from contextlib import nullcontext

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from training_helpers import compute_output_and_gradients, compute_relative_error

from leafbench.runtime.acceleration import cpu_convolution


def assert_matches_torch(layer, inputs, dtype=torch.float32):
    fast_path = cpu_convolution.enable_fast_convolutions(layer)
    actual_tensors = compute_output_and_gradients(layer, inputs.requires_grad_(), fast_path, dtype)
    expected_tensors = compute_output_and_gradients(layer, inputs, nullcontext())
    for actual, expected in zip(actual_tensors, expected_tensors, strict=True):
        assert compute_relative_error([actual], [expected]) < (1e-5 if dtype == torch.float32 else 0.03)


@given(
    geometry=st.sampled_from([(5, 1), (5, 2), (3, 2)]),
    height=st.integers(2, 12),
    width=st.integers(2, 12),
    bias=st.booleans(),
    dtype=st.sampled_from([torch.float32, torch.bfloat16]),
)
def test_depthwise_convolution_matches_torch(geometry, height, width, bias, dtype):
    torch.manual_seed(0)
    kernel_size, stride = geometry
    layer = nn.Conv2d(6, 6, kernel_size, stride, kernel_size // 2, groups=6, bias=bias)
    assert_matches_torch(layer, torch.randn(3, 6, height, width), dtype)


@given(
    stride=st.integers(1, 2),
    height=st.integers(1, 5),
    width=st.integers(1, 5),
    channels=st.integers(1, 3),
    bias=st.booleans(),
    memory_format=st.sampled_from([torch.contiguous_format, torch.channels_last]),
)
def test_pointwise_convolution_matches_torch(stride, height, width, channels, bias, memory_format):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Conv2d(channels, 2 * channels - 1, 1, stride, bias=bias), nn.SiLU(inplace=True))
    assert_matches_torch(model, torch.randn(3, channels, height, width).contiguous(memory_format=memory_format))


@given(st.integers(1, 3), st.integers(1, 2), st.integers(0, 1), st.integers(3, 5))
def test_matmul_convolution_matches_torch(kernel_size, stride, padding, height):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cpu_convolution, "LARGE_WEIGHT_COUNT", 1)
        assert_matches_torch(nn.Conv2d(4, 300, kernel_size, stride, padding), torch.randn(2, 4, height, 4))
