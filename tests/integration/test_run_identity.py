"""No run is reused, pooled or loaded after a change of what produced it."""

import json
import shutil

import pytest
import torch
from factories import write_file

import leafbench
from leafbench import LeafbenchError
from leafbench.analysis.loading import load_results
from leafbench.errors import SettingsConflictError
from leafbench.storage.run_store import RunStore

pytestmark = pytest.mark.usefixtures("skip_report")

MAIN_SOURCE = b"""
import pathlib
import torch
from torch import nn
from blocks.activation import Activation

def build(num_classes):
    stem = nn.Conv2d(3, 4, 3)
    stem.load_state_dict(torch.load(WEIGHTS_PATH))
    return nn.Sequential(stem, Activation(), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(4, num_classes))
"""
HELPER_SOURCE = b"""
from torch import nn

def activate(x):
    return x.relu()

class Activation(nn.Module):
    def forward(self, x):
        return activate(x)
"""
RUN = "runs/main.py_build/seed-0"


@pytest.fixture
def project(tmp_path):
    """Return a directory with a model file that imports a helper package and loads a weights file."""
    weights_path = tmp_path / "stem.pt"
    torch.save(torch.nn.Conv2d(3, 4, 3).state_dict(), weights_path)
    write_file(tmp_path / "code/main.py", MAIN_SOURCE.replace(b"WEIGHTS_PATH", repr(str(weights_path)).encode()))
    write_file(tmp_path / "code/blocks/activation.py", HELPER_SOURCE)
    return tmp_path


@pytest.fixture
def train(run_tiny_study, project):
    return lambda **options: run_tiny_study(
        models=f"{project}/code/main.py:build", epochs=1, out=project / "out", **options
    )


def test_edited_helper_file_is_another_run_and_does_not_load(train, project, capsys):
    train()
    train()
    assert "Pending runs: 0" in capsys.readouterr().err
    write_file(project / "code/blocks/activation.py", HELPER_SOURCE.replace(b"relu", b"tanh"))
    with pytest.raises(SettingsConflictError, match="version of the model's code"):
        train()
    with pytest.raises(LeafbenchError, match="moved or changed"):
        leafbench.load(project / "out" / RUN)


def test_other_loaded_weights_are_another_run(train, project):
    train()
    torch.save(torch.nn.Conv2d(3, 4, 3).state_dict(), project / "stem.pt")
    with pytest.raises(SettingsConflictError, match="loaded weights"):
        train()


def test_run_stores_all_files_of_the_model(train, project, dataset_directory):
    train()
    expected = leafbench.load(project / "out" / RUN).predict(dataset_directory / "test")
    shutil.rmtree(project / "code")
    predictor = leafbench.load(project / "out" / RUN, model=f"{project / 'out' / RUN}/model_source.py:build")
    assert predictor.predict(dataset_directory / "test").equals(expected)


def test_other_training_revision_is_neither_reused_nor_pooled(train, project, monkeypatch):
    train(seeds=2)
    path = project / "out/runs/main.py_build/seed-1/run.json"
    record = json.loads(path.read_text())
    record["settings"]["training_revision"] -= 1
    path.write_text(json.dumps(record))
    with pytest.raises(SettingsConflictError, match="training code"):
        train(seeds=1)
    with pytest.raises(SettingsConflictError, match="cannot be pooled"):
        leafbench.rebuild_report(project / "out")


def test_no_photos_removes_heatmaps_and_keeps_runs_valid(train, project, capsys):
    train()
    (store := RunStore(project / "out")).remove_image_data()
    (run,) = store.list_finished_runs()
    diagnostics = run.read_scores(run.read_record()).diagnostics
    assert diagnostics.grad_cam is None and diagnostics.attention is None and len(diagnostics.embedding) == 18
    capsys.readouterr()
    train()
    assert "Pending runs: 0" in capsys.readouterr().err


def test_earlier_variant_of_other_revision_is_not_compared(train, run_tiny_study, project, monkeypatch):
    train()
    monkeypatch.setattr("leafbench.experiments.run_reuse.TRAINING_REVISION", 99)
    with pytest.raises(SettingsConflictError, match="training code"):
        run_tiny_study(epochs=1, out=project / "out")


def test_reused_run_gets_current_groups(run_tiny_study, dataset_directory, tmp_path, capsys):
    directory = shutil.copytree(dataset_directory, tmp_path / "data")
    paths = [path.relative_to(directory) for path in sorted(directory.rglob("*.png"))]
    rows = [f"{p},{p.parts[1]},{p.parts[0]},{p.parent if p.parts[0] == 'test' else p}" for p in paths]
    labels = write_file(directory / "labels.csv", "\n".join(["image,label,split,cluster", *rows]).encode())
    group_counts = []
    for columns in (None, "group=cluster"):
        run_tiny_study(dataset=labels, columns=columns, epochs=1, out=tmp_path / "out")
        group_counts.append(len(set(load_results(RunStore(tmp_path / "out")).images.group_ids)))
    assert group_counts == [18, 3] and "Pending runs: 0" in capsys.readouterr().err
