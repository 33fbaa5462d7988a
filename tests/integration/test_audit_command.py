import json
import os
import subprocess
import sys

import pandas as pd
import pytest
import timm
from dataset_helpers import LEAKED_FILES
from factories import create_class_files, write_files
from PIL import Image

import leafbench
from leafbench import cli


def test_audit_command_reports_and_removes_leaks(tmp_path, capsys):
    dataset_directory, output_directory = write_files(tmp_path / "data", LEAKED_FILES), tmp_path / "out"
    with pytest.raises(SystemExit) as exit_info:
        cli.main(["audit", "--dataset", str(dataset_directory), "--json", "--out", str(output_directory)])
    assert exit_info.value.code == 0
    audit = json.loads(capsys.readouterr().out)
    exact_group = ["test/rust/0.png", "train/healthy/same.png"]
    resized_group = ["test/scab/0.png", "train/scab/resized.jpg"]
    assert audit["leaks"] == [exact_group, resized_group]
    assert audit["exact_duplicates"] == [exact_group]
    assert audit["near_duplicates"] == [resized_group]
    assert audit["label_conflicts"] == [exact_group]
    assert [sum(counts.values()) for counts in audit["counts"].values()] == [27, 3, 9]
    assert Image.open(output_directory / "duplicates.png").width > 400


def test_audit_command_prints_class_names_in_ascii_locale(tmp_path):
    dataset_directory = write_files(tmp_path / "data", create_class_files(classes=["锈病", "健康"]))
    command = [sys.executable, "-m", "leafbench", "audit", "--dataset", dataset_directory, "--out", tmp_path / "out"]
    output = subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "ascii"}, timeout=120)
    assert "锈病".encode() in output


def test_audit_ranks_mislabeled_image_first(tmp_path, monkeypatch):
    create_model = timm.create_model
    monkeypatch.setattr(
        timm,
        "create_model",
        lambda tag, pretrained, img_size, **options: create_model(tag, depth=1, img_size=img_size, global_pool=""),
    )
    files = create_class_files(count=12)
    files["rust/wrong.png"] = files.pop("scab/0.png")
    leafbench.audit(write_files(tmp_path / "data", files), label_errors=True, device="cpu", out=tmp_path / "out")
    ranking = pd.read_csv(tmp_path / "out/label_errors.csv")
    assert ranking.iloc[0].tolist()[:3] == ["rust/wrong.png", "rust", "scab"] and len(ranking) == 36
    assert Image.open(tmp_path / "out/label_errors.png").width > 5 * 300
