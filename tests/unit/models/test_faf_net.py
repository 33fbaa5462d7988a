import pytest
import torch
from model_factories import build_model, count_parameters

from leafbench.profiling.flops import count_thop_macs


@pytest.mark.parametrize(
    ("name", "million_parameters", "giga_macs"),
    [
        ("efficientnet_b3", 10.739, 1.930),
        ("b3_cutmix_fft", 10.863, 2.161),
        ("b3_cutmix_aux", 10.742, 1.930),
        ("faf_net", 10.866, 2.161),
    ],
)
def test_faf_net_matches_published_parameter_and_mac_counts(name, million_parameters, giga_macs):
    model = build_model(name, 28, 300).eval()
    assert round(count_parameters(model) / 1e6, 3) == million_parameters
    assert count_thop_macs(model, torch.rand(1, 3, 300, 300)) / 1e9 == pytest.approx(giga_macs, rel=0.01)
