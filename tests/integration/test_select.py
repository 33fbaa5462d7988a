import io
import json
import shutil

import numpy as np
import pandas as pd
import pytest
from factories import write_file
from training_helpers import call_in_process, read_json, run_cli, write_json

import leafbench
from leafbench import BudgetError, LeafbenchError
from leafbench.deployment.backends.onnx import OnnxBackend
from leafbench.profiling.profiler import Profiler
from leafbench.report.selection import write_selection_report
from leafbench.runtime.worker_pool import WorkerPool

TINY, WIDER = "nets.py:tiny", "nets.py:wider"
EXPORT_CACHE = "leafbench.experiments.select.export_cache"


def write_minimal_report(results, **_):
    """Replace `build_report` with a page that has only the selection."""
    write_file(results.store.report_path, 2 * b"<!--selection-link-->" + 2 * b"<!--selection-section-->")
    write_file(results.store.captions_path, b"accuracy (3.4 in wide)\nAccuracy.\n")
    write_selection_report(results)


def patch_slow_steps(patch):
    patch.setattr("leafbench.experiments.study.build_report", write_minimal_report)
    patch.setattr(Profiler, "record_costs", lambda *_: {})
    patch.setattr(WorkerPool, "call", call_in_process)
    for module in ("leafbench.profiling.exported_files", EXPORT_CACHE):
        patch.setattr(f"{module}.is_under_load", lambda _: False)
    patch.setattr("leafbench.report.selection.draw_selection_figure", lambda *_: None)


@pytest.fixture(scope="module")
def measured_study(run_tiny_study, custom_model_file, tmp_path_factory):
    directory = tmp_path_factory.mktemp("select") / "study"
    with pytest.MonkeyPatch.context() as patch:
        patch_slow_steps(patch)
        models = [f"{custom_model_file}:{name}" for name in ("tiny", "wider")]
        run_tiny_study(models=models, seeds=2, photos=False, out=directory)
        leafbench.select(directory)
    return directory


@pytest.fixture
def study(measured_study, tmp_path, monkeypatch):
    patch_slow_steps(monkeypatch)
    return shutil.copytree(measured_study, tmp_path / "study")


def edit_json(path, edit):
    edit(values := read_json(path))
    write_json(path, values)


def set_validation_accuracy(run_directory, accuracy):
    edit_json(run_directory / "run.json", lambda run: [epoch.update(val_accuracy=accuracy) for epoch in run["history"]])


def forbid_calls(monkeypatch, *names):
    for name in names:
        monkeypatch.setattr(f"{EXPORT_CACHE}.{name}", lambda *_, name=name: pytest.fail(f"{name} was called"))


def test_select_exports_measured_file_within_budget(study, dataset_directory, tmp_path, monkeypatch, capsys):
    forbid_calls(monkeypatch, "trace_run", "measure_file_latency")
    sizes = sorted(path.stat().st_size / 1e6 for path in study.glob("exports/*/*/model.onnx"))
    path = tmp_path / "leaf.onnx"
    assert run_cli("select", study, "--max-size-mb", sizes[1], "--export", path) == 0
    output = capsys.readouterr()
    table = pd.read_csv(io.StringIO(output.out))
    assert sorted(table["file_size_mb"]) == sizes and str(path) in output.err
    is_small = table["file_size_mb"] <= sizes[1]
    assert table["reason"][~is_small].str.contains("MB is over").all()
    (row,) = table[table["selected"]].itertuples()
    assert row.val_accuracy == table["val_accuracy"][is_small].max()
    stored_path = study / "exports" / row.model.replace(":", "_") / f"onnx-{row.precision}/model.onnx"
    assert path.read_bytes() == stored_path.read_bytes()
    with np.load(study / row.run / "scores.npz") as scores:
        names = scores["val_images"].tolist()
    predicted = leafbench.load(path).predict([dataset_directory / name for name in names])["predicted"]
    assert (predicted == [name.split("/")[1] for name in names]).mean() == pytest.approx(row.file_val_accuracy)


def test_select_ranks_by_mean_over_seeds(study):
    # `wider` gets the best single run and the lower mean, whichever seed was exported.
    for model, other_accuracy in (("tiny", 1.0), ("wider", 0.0)):
        run = leafbench.select(study, runtime="onnx-fp32", models=f"nets.py:{model}")["run"][0]
        for directory in (study / run).parent.iterdir():
            set_validation_accuracy(directory, 1.0 if directory == study / run else other_accuracy * 0.99)
    table = leafbench.select(study, runtime="onnx-fp32")
    assert table["selected"].tolist() == [True, False]
    np.testing.assert_allclose(table["val_accuracy"], (table["file_val_accuracy"] + [0.99, 0]) / 2)


def test_select_names_closest_and_fails_when_nothing_fits(study, tmp_path, capsys):
    message = run_cli("select", study, "--max-size-mb", 1e-4, "--export", tmp_path / "out/leaf.onnx")
    table = pd.read_csv(io.StringIO(capsys.readouterr().out))
    smallest = table.loc[table["file_size_mb"].idxmin()]
    assert f"The closest is {smallest.title} in {smallest.precision}: size" in message
    assert not table["selected"].any() and not (tmp_path / "out").exists()
    assert "No model fits" in (study / "report.html").read_text()


def test_select_times_again_on_other_cpu_and_after_load(study, monkeypatch, change_cpu):
    def read_latencies():
        return leafbench.select(study, models=TINY)["latency_ms"].tolist()

    forbid_calls(monkeypatch, "trace_run")
    first = read_latencies()
    edit_json(study / "exports/nets.py_tiny/onnx-int8/export.json", lambda v: v["latency"].update(under_load=True))
    second = read_latencies()
    assert second[0] == first[0] and second[1] != first[1]
    change_cpu()
    assert not set(read_latencies()) & set(second)


def test_select_replaces_modified_file(study, tmp_path):
    write_file(study / "exports/nets.py_tiny/onnx-fp32/model.onnx", b"modified")
    path = leafbench.select(study, models=TINY, runtime="onnx-fp32", export=tmp_path / "directory").attrs["path"]
    assert path == tmp_path / "directory/model.onnx" and leafbench.load(path).metadata.model == TINY


def test_select_rejects_missing_weights_and_failed_export(study, monkeypatch):
    for path in study.glob("runs/nets.py_wider/*/model.safetensors"):
        path.unlink()
    table = leafbench.select(study)
    assert table["reason"][table["model"] == WIDER].str.contains("no run has its weights").all()
    assert table["model"][table["selected"]].tolist() == [TINY]
    shutil.rmtree(study / "exports")
    monkeypatch.setattr(OnnxBackend, "trace_model", lambda *_: 1 / 0)
    with pytest.raises(BudgetError, match=r"No model has a verified export.*ZeroDivisionError") as error_info:
        leafbench.select(study)
    assert error_info.value.table["reason"].notna().tolist() == [True] * 4


def test_select_requires_moved_data(study, empty_cache_directory, custom_model_file):
    shutil.rmtree(study / "exports")
    with pytest.raises(LeafbenchError, match="--data PATH") as error_info:
        leafbench.select(study, models=TINY, model=f"{custom_model_file}:tiny")
    assert not isinstance(error_info.value, BudgetError)


def test_select_exports_first_fold_on_openvino(run_tiny_study, dataset_directory, tmp_path, monkeypatch):
    patch_slow_steps(monkeypatch)
    run_tiny_study(folds=2, recipe={"base": "quick", "learning_rate": 0.02}, photos=False, out=tmp_path / "study")
    assert read_json(tmp_path / "study/study.json")["settings"]["recipe"]["learning_rate"] == 0.02
    table = leafbench.select(tmp_path / "study", runtime="openvino-fp32", export=(path := tmp_path / "leaf.xml"))
    assert (table["run"][0], table["run_count"][0]) == ("runs/nets.py_tiny/seed-0/fold-0", 2)
    assert table["file_size_mb"][0] == sum(file.stat().st_size for file in tmp_path.glob("leaf.*")) / 1e6
    assert len(leafbench.load(path).predict(dataset_directory / "test")) == 18


def test_report_rebuilds_selection_until_runs_change(study, monkeypatch):
    monkeypatch.undo()
    monkeypatch.setattr("leafbench.report.builder.build_report", write_minimal_report)
    expected_table = (study / "tables/selection.md").read_text()
    shutil.rmtree(study / "exports")
    shutil.rmtree(study / "tables")
    leafbench.rebuild_report(study)
    assert (study / "tables/selection.md").read_text() == expected_table
    assert all(f'id="{name}-selection"' in (study / "report.html").read_text() for name in ("table", "figure"))
    assert (study / "figures/captions.txt").read_text().count("in wide") == 2
    shutil.rmtree(study / "runs/nets.py_tiny/seed-1")
    leafbench.rebuild_report(study)
    assert not list(study.glob("*/selection.*")) and "<table" not in (study / "report.html").read_text()


def test_selection_record_has_no_absolute_path(measured_study):
    assert json.dumps(str(measured_study.parent.parent))[1:-1] not in (measured_study / "selection.json").read_text()


def test_profile_times_exported_files(study, tmp_path):
    paths = sorted(study.glob("exports/nets.py_tiny/*/model.onnx"))
    assert run_cli("profile", *paths, "--runtime", "onnx,openvino", "--out", tmp_path / "profile") == 0
    table = pd.read_csv(tmp_path / "profile/summary.csv")
    assert table["file"].tolist() == ["onnx-fp32/model.onnx"] * 2 + ["onnx-int8/model.onnx"] * 2
    assert table["file_size_mb"][::2].tolist() == [path.stat().st_size / 1e6 for path in paths]
    assert table["runtime"].tolist() == ["onnx", "openvino"] * 2 and (table["latency_ms"] > 0).all()
    np.testing.assert_allclose(leafbench.rebuild_report(tmp_path / "profile")["latency_ms"], table["latency_ms"])
    for options, message in (({"runtime": "eager"}, "does not apply"), ({"out": study}, "other results")):
        with pytest.raises(LeafbenchError, match=message):
            leafbench.profile(paths[0], **options)
