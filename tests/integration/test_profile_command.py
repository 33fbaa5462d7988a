import pandas as pd
import pytest
from model_factories import SMALL_NET_MACS, build_small_net

import leafbench


def test_profile_measures_module_in_subprocess(tmp_path):
    table = leafbench.profile(build_small_net(), image_size=32, device="cpu", out=tmp_path)
    row = pd.read_csv(tmp_path / "summary.csv").iloc[0]
    assert (row.params, row.macs, row.flops) == (224 + 80 + 10245, SMALL_NET_MACS, 2 * SMALL_NET_MACS)
    assert row.fps == pytest.approx(1000 / row.latency_ms)
    assert 0 < row.latency_median_ms <= row.latency_p95_ms
    pd.testing.assert_frame_equal(leafbench.rebuild_report(tmp_path), table)


def test_profile_reuses_costs_only_on_same_cpu(skip_report, change_cpu, tmp_path):
    def measure_latency_ms():
        return leafbench.profile(model, image_size=32, device="cpu", out=tmp_path)["latency_ms"][0]

    model = build_small_net()
    first_latency = measure_latency_ms()
    assert measure_latency_ms() == first_latency
    change_cpu()
    assert measure_latency_ms() != first_latency


def test_profile_times_faf_net_without_fft(skip_report, monkeypatch):
    monkeypatch.setattr("leafbench.runtime.timing.TIMED_ITERATIONS", 2)
    table = leafbench.profile("faf_net,fa_unet", image_size=64, device="cpu")
    assert table["latency_no_fft_ms"].notna().tolist() == [True, False]
    assert (table["fft_macs"] > 0).all()


def test_profile_reports_each_runtime(skip_report):
    runtimes = ["eager", "onnx", "openvino", "openvino-int8"]
    table = leafbench.profile(build_small_net(), image_size=32, device="cpu", runtime=runtimes)
    assert table["runtime"].tolist() == runtimes
    assert (table["latency_ms"] > 0).all()
    with pytest.raises(leafbench.LeafbenchError, match="needs --device cuda"):
        leafbench.profile(build_small_net(), image_size=32, device="cpu", runtime="cuda-graph")
