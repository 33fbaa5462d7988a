"""Captures a function's kernels in a CUDA graph and replays them, removing Python and kernel launch overhead."""

import gc
from collections.abc import Callable

import torch
from torch import Tensor

# cuDNN autotuning, FFT plans, compiled kernels and gradient buffers must be initialized before capture.
WARMUP_ITERATIONS = 2


class CudaGraphRunner:
    """Runs `function` eagerly for `WARMUP_ITERATIONS` calls, then captures and replays it.

    Every call has the effect of one call of `function`, which must launch the same kernels for the same input shapes.
    Only the graph for the most recent shapes is retained, because each graph holds a private memory pool.
    """

    def __init__(self, function: Callable[..., Tensor]) -> None:
        self.function = function
        self.static_inputs: list[Tensor] = []
        self.call_count = 0
        # The graph and its static output tensor.
        self.capture: tuple[torch.cuda.CUDAGraph, Tensor] | None = None

    def __call__(self, *inputs: Tensor) -> Tensor:
        if [tensor.shape for tensor in inputs] != [tensor.shape for tensor in self.static_inputs]:
            self.static_inputs = [torch.empty_like(tensor) for tensor in inputs]
            self.call_count, self.capture = 0, None
        for static_input, tensor in zip(self.static_inputs, inputs, strict=True):
            static_input.copy_(tensor)
        self.call_count += 1
        if self.call_count <= WARMUP_ITERATIONS:
            return self.function(*self.static_inputs)
        with torch.cuda.device(inputs[0].device):
            graph, static_output = self.capture = self.capture or self._capture_graph()
            graph.replay()
        return static_output.clone()

    def _capture_graph(self) -> tuple[torch.cuda.CUDAGraph, Tensor]:
        # Garbage-collecting an earlier graph during capture would invalidate the capture.
        gc.collect()
        graph = torch.cuda.CUDAGraph()
        # "thread_local" lets the prefetch threads pin memory during capture.
        with torch.cuda.graph(graph, stream=torch.cuda.Stream(), capture_error_mode="thread_local"):
            return graph, self.function(*self.static_inputs)
