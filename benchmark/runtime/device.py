"""Device selection, autocast dtypes, and hardware and library information."""

import logging
import platform
from contextlib import AbstractContextManager, suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path

import psutil
import torch

from ..errors import LeafbenchError
from ..storage.schemas import HardwareInfo

# Of CUDA and MPS, of the CPU on Linux and macOS, and of the CPU on Windows.
_OUT_OF_MEMORY_MESSAGES = ("out of memory", "can't allocate memory", "not enough memory")

logger = logging.getLogger(__name__)


def resolve_device(name: str | None) -> torch.device:
    """Return the device `name`. None and "auto" select the first usable one of the GPUs, MPS and the CPU."""
    requested = "auto" if name is None else str(name).lower()
    if requested == "auto":
        return _select_default_device()
    device_counts = {"cuda": torch.cuda.device_count(), "mps": int(torch.backends.mps.is_available()), "cpu": 1}
    device_type, _, index = requested.partition(":")
    if not (index or "0").isdecimal() or int(index or 0) >= device_counts.get(device_type, 0):
        available_types = [device_type for device_type, count in device_counts.items() if count]
        gpu_names = [f"cuda:{gpu_index}" for gpu_index in range(device_counts["cuda"])]
        choices = ", ".join(available_types + gpu_names)
        raise LeafbenchError(f"Device {name!r} is not available. Use one of: {choices}.")
    if device_type != "cuda":
        return torch.device(device_type)
    if reason := _find_gpu_error(int(index or 0)):
        raise LeafbenchError(f"{reason} Alternatively, pass --device cpu.")
    return torch.device("cuda", int(index or 0))


def _select_default_device() -> torch.device:
    for index in range(torch.cuda.device_count()):
        if not (reason := _find_gpu_error(index)):
            return torch.device("cuda", index)
        logger.warning(f"{reason} Skipping this GPU.")
    return torch.device("mps" if torch.backends.mps.is_available() else "cpu")


@cache
def _find_gpu_error(index: int) -> str | None:
    """Return why GPU `index` cannot run a kernel, or None. `device_count` also counts GPUs that torch cannot use."""
    try:
        torch.ones(1, device=torch.device("cuda", index)).add(1).item()
    except (RuntimeError, torch.cuda.DeferredCudaCallError) as error:
        # A GPU whose memory another process holds is usable later.
        if not is_out_of_memory(error):
            cause = str(error).strip().partition("\n")[0].rstrip(".")
            return (
                f"torch {torch.__version__} cannot use cuda:{index}: {cause}. "
                "Update the driver, or install a build of torch that supports this GPU."
            )
    return None


def select_memory_format(device: torch.device) -> torch.memory_format:
    """Return channels-last, except on MPS, where it breaks BatchNorm's backward pass (pytorch/pytorch#175189)."""
    return torch.contiguous_format if device.type == "mps" else torch.channels_last


def convert_memory_format(images: torch.Tensor) -> torch.Tensor:
    """Return NCHW `images` in the memory format for their device."""
    return images.contiguous(memory_format=select_memory_format(images.device))


def select_autocast_dtype(device: torch.device) -> torch.dtype:
    """Return a half-precision dtype if `device` supports one natively, else fp32, which is faster than emulation."""
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.get_device_capability(device)[0] >= 8 else torch.float16
    if device.type == "cpu" and any(torch.cpu.get_capabilities().get(flag) for flag in ("avx512_bf16", "amx_bf16")):
        return torch.bfloat16
    return torch.float32


def autocast(device: torch.device, dtype: torch.dtype) -> AbstractContextManager[object]:
    """Return an autocast context for `dtype`, disabled for fp32."""
    return torch.autocast(device.type, dtype, enabled=dtype != torch.float32, cache_enabled=False)


def format_dtype(dtype: torch.dtype) -> str:
    return {torch.float32: "fp32", torch.bfloat16: "bf16", torch.float16: "fp16"}[dtype]


def synchronize(device: torch.device) -> None:
    """Wait for all queued work on `device` to finish."""
    if device.type != "cpu":
        torch.accelerator.synchronize(device)


def get_total_memory(device: torch.device) -> int:
    """Return the GPU's memory in bytes or, for other devices, the system memory capped by the cgroup limit."""
    if device.type == "cuda":
        return int(torch.cuda.get_device_properties(device).total_memory)
    limits = [int(psutil.virtual_memory().total)]
    for cgroup_path in ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"):
        with suppress(OSError, ValueError):
            limits.append(int(Path(cgroup_path).read_text()))
    return min(limits)


def get_free_memory(device: torch.device) -> int:
    if device.type == "cuda":
        return torch.cuda.mem_get_info(device)[0]
    return min(int(psutil.virtual_memory().available), get_total_memory(device))


def is_out_of_memory(error: BaseException) -> bool:
    """Return whether `error` is an allocation failure. On the CPU and MPS, torch raises a plain RuntimeError."""
    has_oom_message = any(phrase in str(error) for phrase in _OUT_OF_MEMORY_MESSAGES)
    return has_oom_message or isinstance(error, MemoryError | torch.OutOfMemoryError)


def describe_hardware(device: torch.device) -> HardwareInfo:
    """Return the hardware description that is stored with runs and profiles."""
    capabilities = torch.cpu.get_capabilities()
    cpu_name = str(capabilities.get("cpu_name") or platform.machine())
    l1_kib, l2_kib = (capabilities.get(f"{level}_cache_size", 0) // 1024 for level in ("l1d", "l2"))
    return HardwareInfo(
        device=device.type,
        name=torch.cuda.get_device_name(device) if device.type == "cuda" else cpu_name,
        # Virtual machines report the same name for different processor generations.
        cpu_kind=f"{torch.backends.cpu.get_cpu_capability()}, {l1_kib} KiB L1, {l2_kib} KiB L2",
        threads=torch.get_num_threads(),
        memory_gb=round(get_total_memory(device) / 2**30),
        system=f"{platform.system()} {platform.machine()}",
    )


def get_library_versions() -> dict[str, str]:
    libraries = ("leafbench", "torch", "torchvision", "timm", "numpy", "pillow")
    return {"python": platform.python_version(), **{name: version(name) for name in libraries}}
