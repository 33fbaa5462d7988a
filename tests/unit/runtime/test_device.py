from unittest.mock import patch

import pytest
import torch
from training_helpers import CPU

from leafbench import LeafbenchError
from leafbench.runtime import device
from leafbench.runtime.device import is_out_of_memory, resolve_device, select_autocast_dtype
from leafbench.runtime.image_ops import to_float
from leafbench.runtime.inference import create_dummy_batch, move_to_device
from leafbench.training.augmentation import apply_cutmix


@pytest.mark.parametrize(("flags", "expected"), [({"avx2": True}, torch.float32), ({"amx_bf16": True}, torch.bfloat16)])
def test_select_autocast_dtype_follows_cpu_capabilities(flags, expected, monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: flags)
    assert select_autocast_dtype(CPU) == expected


@pytest.fixture
def simulate_gpus(monkeypatch):
    """Return a function that simulates one GPU per argument: the error of its kernels, or None."""

    def simulate(*errors):
        def create_tensor(*_, device):
            if error := errors[device.index]:
                raise RuntimeError(error)
            return torch.zeros(1)

        monkeypatch.setattr(torch.cuda, "device_count", lambda: len(errors))
        monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
        monkeypatch.setattr(torch, "ones", create_tensor)

    device._find_gpu_error.cache_clear()
    yield simulate
    device._find_gpu_error.cache_clear()


@pytest.mark.parametrize(
    "error", ["The NVIDIA driver on your system is too old", "CUDA error: no kernel image is available for execution"]
)
def test_resolve_device_falls_back_to_cpu_with_reason(simulate_gpus, caplog, error):
    simulate_gpus(error)
    assert resolve_device(None) == CPU
    assert error in caplog.text
    with pytest.raises(LeafbenchError, match=f"{error}.*--device cpu"):
        resolve_device("cuda")


def test_resolve_device_skips_unsupported_gpu_but_not_full_one(simulate_gpus):
    simulate_gpus("CUDA error: no kernel image is available", "CUDA error: out of memory")
    assert resolve_device(None) == torch.device("cuda", 1)


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("[enforce fail at alloc_cpu.cpp:114] data. DefaultCPUAllocator: not enough memory: you tried", True),
        ("DefaultCPUAllocator: can't allocate memory: you tried", True),
        ("MPS backend out of memory", True),
        ("CUDA error: an illegal memory access was encountered", False),
    ],
)
def test_is_out_of_memory_recognizes_each_platform(message, expected):
    assert is_out_of_memory(RuntimeError(message)) == expected


@pytest.mark.parametrize("memory_format", [torch.channels_last, torch.contiguous_format])
def test_batches_and_weights_follow_selected_memory_format(monkeypatch, memory_format):
    for module in ("device", "inference"):
        monkeypatch.setattr(f"leafbench.runtime.{module}.select_memory_format", lambda _: memory_format)
    images = to_float(torch.zeros(2, 8, 8, 3, dtype=torch.uint8))
    weight = move_to_device(torch.nn.Conv2d(3, 4, 3), CPU).weight
    for tensor in (images, apply_cutmix(images, 1.0, 1.0)[0], create_dummy_batch(2, 8, CPU), weight):
        assert tensor.is_contiguous(memory_format=memory_format)


def test_select_memory_format_avoids_channels_last_only_on_mps():
    formats = [device.select_memory_format(torch.device(name)) for name in ("cpu", "cuda", "mps")]
    assert formats == [torch.channels_last, torch.channels_last, torch.contiguous_format]


def test_cutmix_copies_synchronously_except_to_cuda():
    with patch.object(torch.Tensor, "to", return_value=torch.ones(2)) as copy_tensor:
        apply_cutmix(torch.zeros(2, 3, 8, 8), 1.0, 1.0)
    assert copy_tensor.called and not any(call.kwargs.get("non_blocking") for call in copy_tensor.call_args_list)
