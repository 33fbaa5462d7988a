"""Measures the memory used by a model's weights and by one forward pass."""

from collections.abc import Callable
from itertools import accumulate

import torch
from torch import nn
from torch.profiler import ProfilerActivity, profile

MEBIBYTE = 2**20


def count_weight_bytes(model: nn.Module) -> int:
    """Return the total size in bytes of the parameters and buffers of `model`."""
    return sum(tensor.nbytes for tensor in (*model.parameters(), *model.buffers()))


def measure_peak_bytes(model: nn.Module, forward: Callable[[], object], device: torch.device) -> int:
    """Return the peak tensor memory in bytes during `forward`, including weights, after one warm-up call."""
    forward()
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats(device)
        forward()
        return torch.cuda.max_memory_allocated(device)
    if device.type == "mps":
        # MPS has no peak memory statistic, so sample the allocated memory after every layer.
        samples: list[int] = []
        with nn.modules.module.register_module_forward_hook(
            lambda *_: samples.append(torch.mps.current_allocated_memory())
        ):
            forward()
        return max(samples)
    with profile(activities=[ProfilerActivity.CPU], profile_memory=True) as profiler:
        forward()
    assert profiler.profiler is not None and profiler.profiler.kineto_results is not None
    events = sorted(profiler.profiler.kineto_results.events(), key=lambda event: event.start_ns())
    allocation_deltas = (event.nbytes() for event in events if event.name() == "[memory]")
    return int(count_weight_bytes(model) + max(accumulate(allocation_deltas, initial=0)))
