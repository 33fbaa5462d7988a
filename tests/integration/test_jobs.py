"""`--jobs`: several runs at a time on one device."""

import pickle
import signal
import tarfile

import numpy as np
import pytest
from factories import CUSTOM_MODEL_SOURCE, write_file
from training_helpers import RUN_PATH, build_run_arguments, load_dataset, read_artifacts, read_json, start_cli_process

import leafbench
from leafbench.profiling.profiler import Profiler

CRASHING_MODEL_SOURCE = """
import os, pathlib

def crash_in_first_run(x):
    marker = pathlib.Path(os.environ["CRASH_MARKER"])
    if marker.parent.exists() and not marker.exists():
        marker.touch()
        os.kill(os.getpid(), 9)
    return x

def killed_once(num_classes):
    return nn.Sequential(tiny(num_classes), TrainingOnly(crash_in_first_run))
"""


@pytest.fixture(autouse=True)
def skip_costs_and_report(monkeypatch):
    monkeypatch.setattr(Profiler, "record_costs", lambda *_: {})
    monkeypatch.setattr("leafbench.experiments.study.build_report", lambda *_, **__: None)


def test_jobs_resume_after_sigkill_and_match_serial_run(run_tiny_study, dataset_directory, custom_model_file, tmp_path):
    arguments = build_run_arguments(dataset_directory, custom_model_file, tmp_path / "jobs", epochs=30)
    with start_cli_process([*arguments, "--seeds", "2", "--jobs", "2"], wait_for="seed 0: epoch 3/") as process:
        process.send_signal(signal.SIGKILL)
        assert "Traceback" not in process.stderr.read()
    # stderr ends once every worker has exited, and a worker that outlived the command would have finished its run.
    assert not (tmp_path / "jobs" / RUN_PATH / "run.json").exists()
    parallel = run_tiny_study(out=tmp_path / "jobs", epochs=30, seeds=2, jobs=2)
    serial = run_tiny_study(out=tmp_path / "other" / "serial", epochs=30, seeds=2, jobs=1)
    assert read_artifacts(tmp_path / "jobs") == read_artifacts(tmp_path / "other" / "serial")
    assert parallel["accuracy"].tolist() == serial["accuracy"].tolist()
    assert read_json(tmp_path / "jobs" / RUN_PATH / "run.json")["training"]["job_count"] == 2


def test_jobs_retry_killed_run_alone_and_record_other_failures(run_tiny_study, tmp_path, monkeypatch, capsys):
    path = write_file(tmp_path / "nets.py", (CUSTOM_MODEL_SOURCE + CRASHING_MODEL_SOURCE).encode())
    # The marker's directory exists only after the models have been checked.
    monkeypatch.setenv("CRASH_MARKER", str(tmp_path / "out" / "runs" / "marker"))
    summary = run_tiny_study(models=[f"{path}:killed_once", f"{path}:non_finite"], out=tmp_path / "out", jobs=2)
    assert summary["accuracy"].notna().tolist() == [True, False]
    assert "NaN" in summary["failure"][1]
    assert capsys.readouterr().err.count("Retrying") == 1


def test_jobs_and_cluster_are_exclusive():
    with pytest.raises(leafbench.LeafbenchError, match="only one"):
        leafbench.compare(jobs=2, cluster="local")


def test_pickled_archive_dataset_repairs_its_cache(dataset_directory, tmp_path, empty_cache_directory):
    with tarfile.open(tmp_path / "leaves.tar", "w") as archive:
        archive.add(dataset_directory, ".")
    dataset = load_dataset(tmp_path / "leaves.tar", 32)
    expected = dataset.images.read(indices := np.arange(len(dataset.paths)))
    copy = pickle.loads(pickle.dumps(dataset))
    (pixels_path,) = empty_cache_directory.glob("images-*/*/pixels")
    pixels_path.write_bytes(bytes(pixels_path.stat().st_size))
    np.testing.assert_array_equal(copy.images.read(indices), expected)
