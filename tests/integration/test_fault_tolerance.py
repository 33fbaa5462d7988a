"""Recovery from signals, write errors, corrupt files and concurrent commands."""

import logging
import pickle
import resource
import shutil
import signal
from contextlib import nullcontext

import numpy as np
import pytest
from factories import CUSTOM_MODEL_SOURCE, create_image, encode_image, write_file
from training_helpers import (
    CORRUPTIONS,
    RUN_PATH,
    build_run_arguments,
    read_artifacts,
    read_json,
    start_cli_process,
    write_json,
)

import leafbench
from leafbench.errors import CorruptRecordError, SettingsConflictError, UnsupportedFormatError
from leafbench.experiments import run
from leafbench.storage.serialization import read_arrays
from leafbench.training import trainer

pytestmark = pytest.mark.usefixtures("skip_report")


@pytest.fixture
def finished_directory(run_tiny_study, tmp_path):
    """Return the output directory of an uninterrupted run."""
    run_tiny_study(out=tmp_path / "finished")
    return tmp_path / "finished"


@pytest.fixture
def expected_artifacts(finished_directory):
    return read_artifacts(finished_directory)


@pytest.fixture
def interrupted_directory(run_tiny_study, interrupt_at_epoch, tmp_path):
    """Return the output directory of a run that was interrupted at the start of its last epoch."""
    with interrupt_at_epoch(3):
        run_tiny_study(out=tmp_path / "interrupted")
    return tmp_path / "interrupted"


def test_run_resumes_bit_exactly_after_sigkill_and_sigint(
    run_tiny_study, dataset_directory, custom_model_file, tmp_path, capsys
):
    # The paper recipe has the most state to restore: the best epoch's weights and BatchNorm running statistics.
    arguments = build_run_arguments(dataset_directory, custom_model_file, tmp_path / "resumed", epochs=30)
    for signal_number, epoch in ((signal.SIGKILL, 3), (signal.SIGINT, 16)):
        with start_cli_process([*arguments, "--recipe", "paper"], wait_for=f"epoch {epoch}/") as process:
            process.send_signal(signal_number)
            assert "Traceback" not in process.stderr.read()
        assert process.returncode and not (tmp_path / "resumed" / RUN_PATH / "run.json").exists()
    for name in ("resumed", "uninterrupted"):
        run_tiny_study(out=tmp_path / name, epochs=30, recipe="paper")
    assert "Resuming after epoch" in capsys.readouterr().err
    assert read_artifacts(tmp_path / "resumed") == read_artifacts(tmp_path / "uninterrupted")


def test_concurrent_command_waits_for_lock_and_reuses_run(
    run_tiny_study, dataset_directory, custom_model_file, tmp_path, expected_artifacts, capsys
):
    arguments = build_run_arguments(dataset_directory, custom_model_file, tmp_path / "out")
    with start_cli_process(arguments, wait_for="Plan:") as process:
        run_tiny_study(out=tmp_path / "out")
        process.stderr.read()
    log = capsys.readouterr().err
    assert process.returncode == 0 and "Waiting" in log and "Pending runs: 0" in log
    assert read_artifacts(tmp_path / "out") == expected_artifacts


def test_run_resumes_from_valid_checkpoint(run_tiny_study, interrupted_directory, expected_artifacts, capsys):
    run_tiny_study(out=interrupted_directory)
    assert "Resuming after epoch 2" in capsys.readouterr().err
    assert read_artifacts(interrupted_directory) == expected_artifacts


@pytest.mark.parametrize("corrupt", CORRUPTIONS)
def test_run_restarts_on_corrupt_checkpoint(run_tiny_study, interrupted_directory, expected_artifacts, corrupt, capsys):
    path = interrupted_directory / RUN_PATH / "checkpoint.safetensors"
    path.write_bytes(corrupt(path.read_bytes()))
    run_tiny_study(out=interrupted_directory)
    log = capsys.readouterr().err
    assert "checkpoint is corrupt" in log and "Resuming" not in log
    assert read_artifacts(interrupted_directory) == expected_artifacts


def test_write_error_preserves_checkpoint_and_finished_runs(
    run_tiny_study, interrupted_directory, expected_artifacts, custom_model_file
):
    def read_tensor_files():
        paths = (interrupted_directory / "runs").rglob("*")
        return {path: path.read_bytes() for path in paths if path.suffix in (".safetensors", ".partial")}

    def fit_with_file_size_limit(*arguments, **options):
        original_limits = resource.getrlimit(resource.RLIMIT_FSIZE)
        # The limit also applies to pytest's capture files, so nothing may be logged.
        logging.disable()
        resource.setrlimit(resource.RLIMIT_FSIZE, (2000, original_limits[1]))
        try:
            return trainer.fit(*arguments, **options)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, original_limits)
            logging.disable(logging.NOTSET)

    run_tiny_study(out=interrupted_directory, models=f"{custom_model_file}:wider")
    expected_files = read_tensor_files()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(run, "fit", fit_with_file_size_limit)
        summary = run_tiny_study(out=interrupted_directory).set_index("model")
    assert summary["status"].to_dict() == {"nets.py:wider": "ok", "nets.py:tiny": "failed"}
    assert "cannot be written" in summary["failure"]["nets.py:tiny"]
    assert read_tensor_files() == expected_files
    assert run_tiny_study(out=interrupted_directory)["status"].tolist() == ["ok", "ok"]
    assert read_artifacts(interrupted_directory) == expected_artifacts


@pytest.mark.parametrize("name", ["run.json", "scores.npz", "predictions.csv", "model.safetensors"])
def test_corrupt_run_is_quarantined_and_retrained(run_tiny_study, finished_directory, expected_artifacts, name):
    path = finished_directory / RUN_PATH / name
    path.write_bytes(path.read_bytes()[:-20])
    run_tiny_study(out=finished_directory)
    assert read_artifacts(finished_directory) == expected_artifacts
    assert (path.parent.with_name("damaged-1-seed-0") / name).exists()


def test_diagnostics_error_preserves_run(run_tiny_study, expected_artifacts, tmp_path, monkeypatch, capsys):
    def raise_error(*_):
        raise RuntimeError("injected fault")

    monkeypatch.setattr("leafbench.evaluation.diagnostics.compute_grad_cam", raise_error)
    assert run_tiny_study(out=tmp_path / "out")["status"].tolist() == ["ok"]
    assert "injected fault" in capsys.readouterr().err
    assert "grad_cam" not in read_arrays(tmp_path / "out" / RUN_PATH / "scores.npz")
    assert read_artifacts(tmp_path / "out") == expected_artifacts


def test_seed_failure_persists_until_seed_succeeds(run_tiny_study, custom_model_file, tmp_path):
    def fit_or_raise(step, dataset, seed, *arguments, **options):
        if seed == 1:
            raise RuntimeError("injected fault")
        return trainer.fit(step, dataset, seed, *arguments, **options)

    def run_and_get_row(**options):
        return run_tiny_study(out=tmp_path / "out", **options).set_index("model").loc["nets.py:tiny"]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(run, "fit", fit_or_raise)
        rows = [run_and_get_row(seeds=2)]
    rows += [run_and_get_row(models=f"{custom_model_file}:wider"), run_and_get_row(seeds=1)]
    for row in rows:
        assert (row.status, row.seeds) == ("failed", 1) and "injected fault" in row.failure
    row = run_and_get_row(seeds=2)
    assert (row.status, row.seeds) == ("ok", 2)


def test_additional_seed_skips_finished_run(run_tiny_study, finished_directory, expected_artifacts):
    record_path = finished_directory / RUN_PATH / "run.json"
    expected_mtime = record_path.stat().st_mtime_ns
    assert run_tiny_study(out=finished_directory, seeds=2)["seeds"][0] == 2
    assert record_path.stat().st_mtime_ns == expected_mtime
    assert (finished_directory / RUN_PATH / "../seed-1/model.safetensors").read_bytes() != expected_artifacts[0]


def test_settings_conflict_prevents_reuse_and_overwrite(run_tiny_study, dataset_directory, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    dataset_copy = shutil.copytree(dataset_directory, tmp_path / "leaves")
    model_file = write_file(tmp_path / "nets.py", CUSTOM_MODEL_SOURCE.encode())
    options = {"dataset": dataset_copy, "models": "nets.py:tiny"}
    output_directory = run_tiny_study(**options).attrs["folder"]
    expected = read_artifacts(output_directory)
    with pytest.raises(SettingsConflictError, match="epochs: 3, not 1"):
        run_tiny_study(**options, out=output_directory, epochs=1)
    model_file.write_text(CUSTOM_MODEL_SOURCE.replace("ReLU", "Tanh"))
    with pytest.raises(SettingsConflictError, match="model's code"):
        run_tiny_study(**options, out=output_directory)
    assert run_tiny_study(**options).attrs["folder"].name == f"{output_directory.name}-2"
    write_file(dataset_copy / "train/rust/new.png", encode_image(create_image(1)))
    with pytest.raises(SettingsConflictError, match="data set"):
        run_tiny_study(**options, out=output_directory)
    assert read_artifacts(output_directory) == expected


class PicklePayload:
    """Creates the file `path` when it is unpickled."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


def test_stored_files_are_never_unpickled(run_tiny_study, interrupted_directory, tmp_path):
    payload, run_directory = PicklePayload(tmp_path / "executed"), interrupted_directory / RUN_PATH
    write_file(run_directory / "checkpoint.safetensors", pickle.dumps(payload))
    run_tiny_study(out=interrupted_directory)
    write_file(run_directory / "model.safetensors", pickle.dumps(payload))
    np.savez(interrupted_directory / "photos.npz", paths=np.array([payload]))
    with pytest.raises(CorruptRecordError):
        leafbench.load(run_directory)
    with pytest.raises(CorruptRecordError):
        leafbench.rebuild_report(interrupted_directory)
    assert not payload.path.exists()


def test_newer_format_version_is_rejected(run_tiny_study, finished_directory, expected_artifacts):
    path = finished_directory / RUN_PATH / "run.json"
    write_json(path, read_json(path) | {"format_version": 99})
    for read_run in (
        lambda: run_tiny_study(out=finished_directory),
        lambda: leafbench.rebuild_report(finished_directory),
        lambda: leafbench.load(finished_directory / RUN_PATH),
    ):
        with pytest.raises(UnsupportedFormatError, match="99"):
            read_run()
    assert read_artifacts(finished_directory) == expected_artifacts


def test_version_1_records_without_later_settings_are_reused(
    run_tiny_study, interrupted_directory, expected_artifacts, custom_model_file, capsys
):
    options = {"out": interrupted_directory, "models": f"{custom_model_file}:wider"}
    run_tiny_study(**options)
    for path in interrupted_directory.rglob("*.json"):
        if settings := (record := read_json(path)).get("settings"):
            del settings["teacher"]
            for key in ("frozen_features", "teacher_weight", "teacher_temperature"):
                del settings["recipe"][key]
            write_json(path, record | {"format_version": 1})
    capsys.readouterr()
    assert run_tiny_study(**options).set_index("model")["status"]["nets.py:wider"] == "ok"
    assert run_tiny_study(out=interrupted_directory)["status"].tolist() == ["ok", "ok"]
    log = capsys.readouterr().err
    assert "Pending runs: 0" in log and "Resuming after epoch 2" in log
    assert read_artifacts(interrupted_directory) == expected_artifacts


def test_run_without_checkpoints_has_identical_artifacts(run_tiny_study, expected_artifacts, tmp_path, monkeypatch):
    monkeypatch.setattr(trainer, "select_checkpoint_interval", lambda _: float("inf"))
    monkeypatch.delattr(trainer, "save_checkpoint")
    assert run_tiny_study(out=tmp_path / "out")["status"].tolist() == ["ok"]
    assert read_artifacts(tmp_path / "out") == expected_artifacts


@pytest.mark.parametrize("cpu_changed", [False, True])
def test_resume_on_different_cpu_omits_training_time(run_tiny_study, interrupted_directory, cpu_changed, change_cpu):
    if cpu_changed:
        change_cpu()
    assert run_tiny_study(out=interrupted_directory)["train_seconds"].isna().tolist() == [cpu_changed]


def test_run_records_shared_device(run_tiny_study, tmp_path, monkeypatch):
    is_shared_by_epoch = iter([False, True, False])
    monkeypatch.setattr(trainer, "register_device_use", lambda device: nullcontext(is_shared_by_epoch.__next__))
    assert run_tiny_study(out=tmp_path / "out")["train_seconds"].isna().all()
    assert read_json(tmp_path / "out" / RUN_PATH / "run.json")["training"]["shared_device"]
