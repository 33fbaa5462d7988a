"""Counts multiply-accumulate operations (MACs) for one image with torch's FLOP counter, THOP and fvcore."""

import copy
import logging
import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.flop_counter import FlopCounterMode, flop_registry

# MACs per N log2 N, half of the conventional FLOP estimate.
_FFT_MAC_FACTORS = {"_fft_r2c": 1.25, "_fft_c2r": 1.25, "_fft_c2c": 2.5}


@dataclass(frozen=True)
class OperationCounts:
    macs: int
    fft_macs: int
    uncounted: list[str]


class _UncountedOperatorMode(TorchDispatchMode):
    """Estimates FFT MACs and records the other operators for which `FlopCounterMode` has no formula."""

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.fft_macs = 0.0
        self.uncounted: set[str] = set()

    def __torch_dispatch__(self, operator: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = operator(*args, **(kwargs or {}))
        name = operator.overloadpacket.__name__
        if name in _FFT_MAC_FACTORS:
            signal = result if name == "_fft_c2r" else args[0]
            transform_size = math.prod(signal.shape[dim] for dim in args[1])
            self.fft_macs += _FFT_MAC_FACTORS[name] * signal.numel() * math.log2(transform_size)
        elif operator.overloadpacket not in flop_registry and not operator.is_view:
            self.uncounted.add(name.strip("_"))
        return result


def count_operations(model: nn.Module, image: Tensor) -> OperationCounts:
    """Return the MACs of convolutions, matrix products and attention, the FFT MACs and the uncounted operators."""
    # Fused attention kernels would count as zero, so select the unfused implementations.
    fastpath_was_enabled = torch.backends.mha.get_fastpath_enabled()
    torch.backends.mha.set_fastpath_enabled(False)
    try:
        with (
            torch.no_grad(),
            sdpa_kernel(SDPBackend.MATH),
            _UncountedOperatorMode() as uncounted_mode,
            FlopCounterMode(display=False) as counter,
        ):
            model(image)
    finally:
        torch.backends.mha.set_fastpath_enabled(fastpath_was_enabled)
    return OperationCounts(
        counter.get_total_flops() // 2, round(uncounted_mode.fft_macs), sorted(uncounted_mode.uncounted)
    )


def count_thop_macs(model: nn.Module, image: Tensor) -> int:
    """Return THOP's MAC count."""
    import thop
    from thop.profile import register_hooks

    # THOP matches layers by exact type, so timm's subclasses need explicit rules.
    rules = {
        type(layer): register_hooks[base]
        for layer in model.modules()
        for base in (nn.Conv2d, nn.BatchNorm2d, nn.LayerNorm, nn.Linear)
        if isinstance(layer, base)
    }
    # THOP registers buffers on the model and does not remove them all, so profile a copy that shares the weights.
    model_copy = copy.deepcopy(model, {id(parameter): parameter for parameter in model.parameters()})
    return int(thop.profile(model_copy, (image,), custom_ops=rules, verbose=False)[0])


def _import_fvcore_analysis() -> Any:
    """Return fvcore's `FlopCountAnalysis`, with `torch.jit.script` replaced by the identity during the import.

    fvcore 0.1.5.post20221221 scripts two focal losses at import time, and torch 2.16 has no `torch.jit.script`.
    Counting does not use those losses.
    """
    with patch.object(torch.jit, "script", lambda function: function, create=True):
        from fvcore.nn import FlopCountAnalysis
    return FlopCountAnalysis


def count_fvcore_macs(model: nn.Module, image: Tensor) -> int:
    """Return fvcore's MAC count, suppressing its warnings about unsupported operators."""
    analysis_type = _import_fvcore_analysis()
    logger = logging.getLogger("fvcore")
    previous_level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with torch.no_grad():
            return int(analysis_type(model, (image,)).total())
    finally:
        logger.setLevel(previous_level)


def try_count_macs(counter: Callable[[nn.Module, Tensor], int], model: nn.Module, image: Tensor) -> int | None:
    """Return `counter(model, image)`, or None if it raises.

    THOP and fvcore do not support every model, and an optional count must not abort the profile.
    """
    with warnings.catch_warnings(action="ignore"):
        try:
            return counter(model, image)
        except Exception:
            return None
