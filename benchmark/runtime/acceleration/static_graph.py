"""Decides whether a forward pass launches the same kernels on every call, which a CUDA graph requires."""

import pickle
import random
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

_DATA_DEPENDENT_TAGS = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}


def has_static_graph(model: nn.Module, run_forward: Callable[[], object]) -> bool:
    """Return whether two calls run the same operators without reading tensor values or changing Python state."""
    device, state = next(model.parameters()).device, _capture_python_state(model)
    traces = []
    for _ in range(2):
        with _OperatorRecorder(device) as recorder:
            run_forward()
        traces.append(recorder.calls)
        if recorder.is_dynamic:
            return False
    return traces[0] == traces[1] and state == _capture_python_state(model)


def _capture_python_state(model: nn.Module) -> list[object]:
    """Return the host's random states and the layers' scalar attributes, such as step counters."""
    attributes = [
        value for layer in model.modules() for value in vars(layer).values() if isinstance(value, int | float)
    ]
    return [random.getstate(), pickle.dumps(np.random.get_state()), attributes]


class _OperatorRecorder(TorchDispatchMode):
    def __init__(self, device: torch.device) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.device, self.is_dynamic = device, False
        self.calls: list[object] = []

    def __torch_dispatch__(self, operator: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = operator(*args, **(kwargs or {}))
        arguments = tree_leaves((args, kwargs))
        # A graph does not replay work on the host.
        uses_host = any(
            isinstance(leaf, Tensor) and leaf.device != self.device for leaf in arguments + tree_leaves(result)
        )
        self.is_dynamic |= uses_host or not _DATA_DEPENDENT_TAGS.isdisjoint(operator.tags)
        self.calls.append((operator, [leaf.shape if isinstance(leaf, Tensor) else leaf for leaf in arguments]))
        return result
