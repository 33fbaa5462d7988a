import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from factories import CUSTOM_MODEL_SOURCE, write_file
from training_helpers import SUBPROCESS_TIMEOUT_SECONDS, run_cli

import leafbench
from leafbench import LeafbenchError
from leafbench.deployment.backends.onnx import OnnxBackend


def assert_matches_run(table, run_directory, tolerance=1e-4):
    expected = pd.read_csv(run_directory / "predictions.csv")
    assert table["predicted"].tolist() == expected["predicted"].tolist()
    np.testing.assert_allclose(table["confidence"], expected["confidence"], atol=tolerance)


def test_api_expands_tilde_in_paths(run_tiny_study, dataset_directory, tmp_path, monkeypatch, skip_report):
    write_file(tmp_path / "home/slow.toml", b"learning_rate = 0.001")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("LEAFBENCH_CACHE", "~/cache")
    run_tiny_study(recipe="~/slow.toml", out="~/out", epochs=1)
    leafbench.load("~/out").predict(dataset_directory / "test", heatmaps="~/maps")
    assert {"cache", "maps", "out"} <= {path.name for path in (tmp_path / "home").iterdir()}
    assert not (tmp_path / "~").exists()


def test_predict_reproduces_run_and_reports_unreadable_image(finished_run, dataset_directory, tmp_path, capsys):
    unreadable_path = write_file(tmp_path / "unreadable.jpg", b"no")
    csv_path, heatmap_directory = tmp_path / "rows.csv", tmp_path / "maps"
    options = ["--csv", csv_path, "--heatmaps", heatmap_directory]
    assert run_cli("predict", finished_run, unreadable_path, dataset_directory / "test", *options) == 0
    table = pd.read_csv(csv_path)
    assert_matches_run(table, finished_run)
    assert list(table)[:4] == ["image", "predicted", "confidence", "health"]
    accepted = table[~table["out_of_distribution"]]
    assert ((accepted["health"] == "healthy") == (accepted["predicted"] == "healthy")).all()
    np.testing.assert_allclose(table.filter(like="confidence").sum(axis=1), 1, atol=1e-5)
    assert f"Skipping {unreadable_path}" in capsys.readouterr().err
    assert len(list(heatmap_directory.iterdir())) == len(table)


@pytest.mark.parametrize("int8", [False, True])
@pytest.mark.parametrize(("format", "name"), [("onnx", "leaf.onnx"), ("openvino", "directory")])
def test_export_is_self_contained(finished_run, dataset_directory, tmp_path, format, name, int8):
    result = leafbench.export(finished_run, tmp_path / name, format=format, int8=int8)
    assert (result.max_logit_difference > 1e-4) == int8
    table = leafbench.load(tmp_path / name).predict(dataset_directory / "test")
    assert_matches_run(table, finished_run, 0.05 if int8 else 1e-4)
    assert sys.prefix.encode() not in result.path.read_bytes()


def test_load_export_imports_neither_torch_nor_telemetry(finished_run, dataset_directory, tmp_path):
    path = leafbench.export(finished_run, tmp_path, format="openvino").path
    script = "import sys, leafbench; leafbench.load(sys.argv[1]).predict(sys.argv[2])\n"
    script += "print(*(name for name, module in sys.modules.items() if module))"
    command = [sys.executable, "-c", script, path, dataset_directory / "test"]
    modules = set(subprocess.check_output(command, text=True, timeout=SUBPROCESS_TIMEOUT_SECONDS).split())
    assert "openvino" in modules and not {"torch", "openvino_telemetry"} & modules


@pytest.mark.parametrize("int8", [False, True])
def test_export_writes_nothing_when_verification_fails(finished_run, tmp_path, monkeypatch, int8):
    trace_model = OnnxBackend.trace_model

    def trace_with_zero_logits(backend, model, *arguments):
        with model.register_forward_hook(lambda _, __, outputs: (0 * outputs[0], outputs[1])):
            trace_model(backend, model, *arguments)

    monkeypatch.setattr(OnnxBackend, "trace_model", trace_with_zero_logits)
    with pytest.raises(LeafbenchError, match="Nothing was written"):
        leafbench.export(finished_run, tmp_path / "model.onnx", int8=int8)
    assert not list(tmp_path.iterdir())


def test_moved_run_requires_model_and_data_options(finished_run, dataset_directory, tmp_path, empty_cache_directory):
    moved_run, export_path = shutil.copytree(finished_run, tmp_path / "run"), tmp_path / "model.onnx"
    model = f"{write_file(tmp_path / 'net.py', CUSTOM_MODEL_SOURCE.encode())}:tiny"
    with pytest.raises(LeafbenchError, match="--model FILE"):
        leafbench.load(moved_run)
    predictor = leafbench.load(moved_run, model=f"{moved_run}/model_source.py:tiny")
    assert_matches_run(predictor.predict(dataset_directory / "test"), finished_run)
    with pytest.raises(LeafbenchError, match="--data PATH"):
        leafbench.export(moved_run, export_path, model=model)
    assert leafbench.export(moved_run, export_path, model=model, data=dataset_directory).path.exists()


def test_load_rejects_path_without_model(finished_run, tmp_path):
    for path, message in (
        (tmp_path, "no finished runs"),
        (tmp_path / "missing", "does not exist"),
        (finished_run / "run.json", "not a run"),
    ):
        with pytest.raises(LeafbenchError, match=message):
            leafbench.load(path)
