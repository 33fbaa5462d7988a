"""Selects the micro-batch size for gradient accumulation from the device's memory."""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn

from ..runtime.device import get_total_memory

# The remainder is reserved for libraries, image data, backward-pass workspaces and fragmentation.
ACTIVATION_MEMORY_FRACTION = 0.4
# Weights, gradients, Adam's two moments, and the best checkpoint.
WEIGHT_COPY_COUNT = 5
# The libraries or the CUDA context, and the images.
PROCESS_BASE_BYTES = 2**30
# The peak memory of a step, relative to the activations that it saves.
ACTIVATION_PEAK_FACTOR = 1.5


def measure_activation_bytes(model: nn.Module, forward: Callable[[], object]) -> int:
    """Return the total size in bytes of the activations that `forward` saves for the backward pass."""
    # Exclude parameters by shape, which also excludes their fused, cast, flattened or transposed copies.
    weight_shapes = {weight.shape for weight in model.parameters()}
    weight_shapes |= {torch.Size([shape[0], shape[1:].numel()]) for shape in weight_shapes if len(shape) > 2}
    weight_shapes |= {shape[::-1] for shape in weight_shapes}
    bytes_by_storage: dict[int, int] = {}

    def record_saved_tensor(tensor: Tensor) -> Tensor:
        storage = tensor.untyped_storage()
        if tensor.shape not in weight_shapes:
            bytes_by_storage[storage.data_ptr()] = storage.nbytes()
        return tensor.detach()

    with torch.autograd.graph.saved_tensors_hooks(record_saved_tensor, lambda tensor: tensor):
        forward()
    return sum(bytes_by_storage.values())


def estimate_process_bytes(model: nn.Module, activation_bytes: float) -> int:
    weight_bytes = sum(parameter.nbytes for parameter in model.parameters())
    return int(PROCESS_BASE_BYTES + WEIGHT_COPY_COUNT * weight_bytes + ACTIVATION_PEAK_FACTOR * activation_bytes)


def select_micro_batch_size(model: nn.Module, bytes_per_image: float, batch_size: int, device: torch.device) -> int:
    """Return a size of at least 2 that splits `batch_size` evenly into the fewest micro-batches that fit in memory."""
    weight_bytes = sum(parameter.nbytes for parameter in model.parameters())
    activation_budget = ACTIVATION_MEMORY_FRACTION * (get_total_memory(device) - WEIGHT_COPY_COUNT * weight_bytes)
    micro_batch_count = math.ceil(batch_size / max(2, int(activation_budget / max(1.0, bytes_per_image))))
    return max(2, math.ceil(batch_size / micro_batch_count))
