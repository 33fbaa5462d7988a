import random

import pytest
import torch
from torch import nn

from leafbench.runtime.acceleration.static_graph import has_static_graph


class Net(nn.Linear):
    def __init__(self, function):
        super().__init__(4, 4)
        self.function, self.step_count = function, 0

    def forward(self, x):
        return self.function(self, super().forward(x))


def count_steps(net, x):
    net.step_count += 1
    return x if net.step_count < 100 else -x


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        pytest.param(lambda net, x: nn.functional.dropout(x).relu(), True, id="static"),
        pytest.param(lambda net, x: x if x.sum() > -1e9 else -x, False, id="branch on a value"),
        pytest.param(lambda net, x: x[x > -1e9], False, id="boolean mask"),
        pytest.param(lambda net, x: x if random.random() < 2 else -x, False, id="host random number"),
        pytest.param(count_steps, False, id="step counter"),
    ],
)
def test_has_static_graph_detects_dynamic_control_flow(function, expected):
    net = Net(function)
    assert has_static_graph(net, lambda: net(torch.ones(2, 4))) == expected
