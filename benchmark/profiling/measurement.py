"""Measures all costs of one model in the current process."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial

import torch
from torch import Tensor, nn

from ..models.classifier import Classifier
from ..models.fourier import Spectrum
from ..runtime.acceleration.forward_override import override_forward
from ..runtime.allocator import retain_freed_memory
from ..runtime.device import select_memory_format
from ..runtime.inference import create_dummy_batch, move_to_device
from ..runtime.timing import measure_latency, measure_throughput
from ..storage.schemas import Costs
from .flops import count_fvcore_macs, count_operations, count_thop_macs, try_count_macs
from .memory import MEBIBYTE, count_weight_bytes, measure_peak_bytes
from .runtimes import TORCH_RUNTIMES, build_forward_function


def measure_costs(
    build_model: Callable[[], Classifier],
    image_size: int,
    device: torch.device,
    runtime: str,
    *,
    limits_time: bool = False,
) -> Costs:
    cpu = torch.device("cpu")
    with retain_freed_memory(), torch.no_grad():
        model, image = build_model(), create_dummy_batch(1, image_size, cpu)
        _initialize_batch_norm_statistics(model, create_dummy_batch(2, image_size, cpu))
        operations = count_operations(model, image)
        macs_thop, macs_fvcore = (try_count_macs(count, model, image) for count in (count_thop_macs, count_fvcore_macs))
        move_to_device(model, device)
        # Converting the layout inside the timed call would leave torch's threads spinning beside another runtime.
        memory_format = select_memory_format(device) if runtime in TORCH_RUNTIMES else torch.contiguous_format
        image = image.to(device).contiguous(memory_format=memory_format)
        forward, precision = build_forward_function(model, image_size, runtime)
        latency = measure_latency(partial(forward, image), device, limits_time=limits_time)
        latency_no_fft_ms = peak_memory_mb = None
        if runtime == "eager":
            latency_no_fft_ms = _measure_latency_without_fft(model, image, device, limits_time)
            peak_memory_mb = measure_peak_bytes(model, partial(forward, image), device) / MEBIBYTE
        batch = create_dummy_batch(8 if device.type == "cpu" else 64, image_size, device)
        batch = batch.contiguous(memory_format=memory_format)
        throughput = measure_throughput(partial(forward, batch), len(batch), device, limits_time=limits_time)
    return Costs(
        params=sum(parameter.numel() for parameter in model.parameters()),
        size_mb=count_weight_bytes(model) / MEBIBYTE,
        macs=operations.macs,
        flops=2 * operations.macs,
        fft_macs=operations.fft_macs,
        macs_thop=macs_thop,
        macs_fvcore=macs_fvcore,
        uncounted_operators=operations.uncounted,
        precision=precision,
        latency_ms=latency.mean_ms,
        latency_median_ms=latency.median_ms,
        latency_p95_ms=latency.p95_ms,
        latency_no_fft_ms=latency_no_fft_ms,
        timed_passes=latency.timed_passes,
        cpu_utilization=latency.cpu_utilization,
        fps=1000 / latency.mean_ms,
        peak_memory_mb=peak_memory_mb,
        throughput_images_per_s=throughput,
        throughput_batch=len(batch),
    )


def _initialize_batch_norm_statistics(model: nn.Module, images: Tensor) -> None:
    """Estimate the statistics on `images`. With the defaults, activations decay to denormals, which are slow."""
    model.eval()
    for layer in model.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.training, layer.momentum = True, 1.0
    model(images)
    model.eval()


def _measure_latency_without_fft(
    model: nn.Module, image: Tensor, device: torch.device, limits_time: bool
) -> float | None:
    """Return the latency with a precomputed spectrum, as in FAF-Net's paper, or None if the model has another FFT."""
    spectrum_layers = [layer for layer in model.modules() if isinstance(layer, Spectrum)]
    with ExitStack() as stack:
        for layer in spectrum_layers:
            stack.enter_context(override_forward(layer, _create_constant_function(layer(image))))
        if not spectrum_layers or count_operations(model, image).fft_macs:
            return None
        return measure_latency(partial(model, image), device, limits_time=limits_time).mean_ms


def _create_constant_function(value: Tensor) -> Callable[[Tensor], Tensor]:
    return lambda _: value
