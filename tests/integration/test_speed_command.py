import pandas as pd
import pytest
from training_helpers import call_in_process, run_cli

from leafbench.profiling import training_throughput


def test_speed_reports_rates_and_speedups(dataset_directory, custom_model_file, tmp_path, monkeypatch, capsys):
    # In order: Pillow, the image cache, and the plain, tuned, bare and leafbench steps.
    durations = iter([3.0, 1.0, 2.0, 1.0, 0.5, 0.25])

    def fake_measure_median_seconds(action, device):
        action()
        return next(durations)

    monkeypatch.setattr(training_throughput.WorkerPool, "call", call_in_process)
    monkeypatch.setattr(training_throughput, "_measure_median_seconds", fake_measure_median_seconds)
    monkeypatch.setattr(training_throughput, "measure_seconds", lambda *_: 2.0)
    options = ["--models", f"{custom_model_file}:tiny", "--image-size", 32, "--batch-size", 4, "--device", "cpu"]
    assert run_cli("speed", dataset_directory / "train", *options, "--out", tmp_path) == 0
    (row,) = pd.read_csv(tmp_path / "speed.csv").to_dict("records")
    assert [row[key] for key in ("plain", "tuned", "bare_step", "leafbench")] == [2, 4, 8, 16]
    assert [row[key] for key in ("over_plain", "over_tuned", "over_bare_step")] == [8, 4, 2]
    expected_flops = 6 * (15 * 15 * 8 * 27 + 8 * 3) * 16
    assert row["gflops"] == pytest.approx(expected_flops / 1e9)
    assert row["of_matmul"] == pytest.approx(expected_flops / 2048**3)
    assert "60 per second, 3.0x" in " ".join(capsys.readouterr().out.split())
