import logging
import math

import torch
from model_factories import SMALL_NET_MACS, build_small_net
from torch import nn

from leafbench.models.fourier import Spectrum
from leafbench.profiling.flops import count_fvcore_macs, count_operations, count_thop_macs


def test_mac_counters_match_manual_count():
    model, image = build_small_net(), torch.rand(1, 3, 32, 32)
    operations = count_operations(model, image)
    assert operations.macs == count_thop_macs(model, image) == count_fvcore_macs(model, image) == SMALL_NET_MACS
    assert operations.uncounted == ["relu"]
    assert not list(model.buffers())


def test_count_operations_includes_attention():
    token_count, width = 10, 16
    layer = nn.TransformerEncoderLayer(width, 2, 32, batch_first=True).eval()
    expected = token_count * (4 * width**2 + 2 * width * 32) + 2 * token_count**2 * width
    assert count_operations(layer, torch.rand(1, token_count, width)).macs == expected


def test_count_operations_reports_fft_macs_separately():
    operations = count_operations(Spectrum(), torch.rand(1, 3, 32, 32))
    assert (operations.macs, operations.fft_macs) == (0, 1.25 * 1024 * math.log2(1024))


def test_count_fvcore_macs_restores_logger_level_and_jit_script(caplog):
    caplog.set_level(logging.INFO, logger="fvcore")
    original_script = getattr(torch.jit, "script", None)
    count_fvcore_macs(build_small_net(), torch.rand(1, 3, 32, 32))
    assert logging.getLogger("fvcore").level == logging.INFO
    assert getattr(torch.jit, "script", None) is original_script
