import pytest
import torch
from torch import nn

from leafbench.profiling.memory import measure_peak_bytes


def test_peak_bytes_includes_weights_and_live_tensors():
    layer = nn.Linear(10, 10)
    peak = measure_peak_bytes(layer, lambda: [torch.ones(2**20).neg().shape for _ in range(3)], torch.device("cpu"))
    assert peak == pytest.approx(2 * 4 * 2**20 + 4 * 110, abs=64)
