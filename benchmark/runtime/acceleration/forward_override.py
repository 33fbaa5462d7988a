"""Temporarily replaces a layer's `forward` without changing the model's structure or `state_dict`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from torch import Tensor, nn


@contextmanager
def override_forward(layer: nn.Module, forward: Callable[[Tensor], Tensor]) -> Iterator[None]:
    """Replace `layer.forward` with `forward` inside the context. Overrides can be nested."""
    previous_override = vars(layer).get("forward")
    vars(layer)["forward"] = forward
    try:
        yield
    finally:
        del vars(layer)["forward"]
        if previous_override:
            vars(layer)["forward"] = previous_override
