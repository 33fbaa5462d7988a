"""The runtimes on which a model can be timed."""

from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from torch import Tensor, nn

from ..deployment.backends.base import Quantization
from ..deployment.backends.registry import BACKENDS
from ..errors import LeafbenchError
from ..runtime.acceleration.cuda_graph import CudaGraphRunner
from ..runtime.device import select_autocast_dtype
from ..runtime.inference import create_dummy_batch

TORCH_RUNTIMES = ("eager", "cuda-graph")
EXPORT_RUNTIMES = {
    backend.name + ("" if precision == "fp32" else f"-{precision}"): (backend, precision)
    for backend in BACKENDS.values()
    for precision in backend.precisions
}


def check_runtime(runtime: str, device_type: str) -> None:
    """Reject a runtime that cannot run on `device_type` on this machine."""
    required_device = {"eager": device_type, "cuda-graph": "cuda"}.get(runtime, "cpu")
    if device_type != required_device:
        raise LeafbenchError(f"The runtime {runtime} needs --device {required_device}.")
    if runtime in EXPORT_RUNTIMES:
        backend, precision = EXPORT_RUNTIMES[runtime]
        if precision == "bf16" and select_autocast_dtype(torch.device("cpu")) != torch.bfloat16:
            raise LeafbenchError(f"The runtime {runtime} needs a CPU with bf16 instructions, which this one lacks.")
        backend.import_runtime()


def build_forward_function(model: nn.Module, image_size: int, runtime: str) -> tuple[Callable[[Tensor], object], str]:
    """Return the forward pass of `model` on `runtime`, and the name of its precision."""
    if runtime in TORCH_RUNTIMES:
        return model if runtime == "eager" else CudaGraphRunner(model), "fp32"
    backend, precision = EXPORT_RUNTIMES[runtime]
    calibration_images = create_dummy_batch(2, image_size, torch.device("cpu")).numpy()
    with TemporaryDirectory() as directory:
        traced_path, path = Path(directory, "traced.onnx"), Path(directory, f"model{backend.suffix}")
        backend.trace_model(model, image_size, "", traced_path)
        backend.write_model(traced_path, "", path, Quantization(calibration_images, 0) if precision == "int8" else None)
        session = backend.load_session(path, precision, torch.get_num_threads())
    return lambda images: session.compute_logits(images.numpy()), precision
