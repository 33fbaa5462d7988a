"""Applies `torch.compile` to the training forward pass when a run is long enough to amortize compilation."""

import warnings
from collections.abc import Callable

import torch
from torch import Tensor

TrainingForward = Callable[[Tensor, Tensor, Tensor], tuple[Tensor, Tensor | None]]

# The approximate duration for each image size.
COMPILATION_SECONDS = 90
# Training on this many images takes a GPU about twice as long as compilation.
MIN_IMAGES_FOR_COMPILATION = 150_000


def should_compile(device: torch.device, image_count: int, size_count: int) -> bool:
    """Return whether training on `image_count` images in total amortizes compiling for `size_count` image sizes.

    Always false on the CPU, where the compiled step is no faster than the eager one.
    """
    return device.type == "cuda" and image_count >= MIN_IMAGES_FOR_COMPILATION * size_count


def compile_forward(forward: TrainingForward, backend: str = "inductor") -> TrainingForward:
    """Return `forward` compiled for static shapes. It falls back to eager execution if compilation fails."""
    from torch._dynamo import config

    # Models compiled in earlier runs would otherwise count toward the recompilation limit.
    torch.compiler.reset()
    compiled = torch.compile(forward, dynamic=False, backend=backend)
    compiled_shapes: set[torch.Size] = set()

    def run_compiled(images: Tensor, unmixed: Tensor, targets: Tensor) -> tuple[Tensor, Tensor | None]:
        # Compilation fails if Triton or a C compiler is missing.
        with config.patch(suppress_errors=True):
            if images.shape in compiled_shapes:
                return compiled(images, unmixed, targets)
            compiled_shapes.add(images.shape)
            # Only the compiling call is wrapped: `catch_warnings` resets the deduplication of all other warnings.
            with warnings.catch_warnings():
                # Inductor recommends TF32, but the large matrix products already run in half precision.
                warnings.filterwarnings("ignore", "TensorFloat32 tensor cores")
                return compiled(images, unmixed, targets)

    return run_compiled
