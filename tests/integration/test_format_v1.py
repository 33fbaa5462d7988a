"""Files that format version 1 wrote, from synthetic images, open with the same numbers."""

import hashlib
import json
import runpy
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import leafbench
from leafbench.data.preparation import prepare_dataset
from leafbench.data.sources.registry import resolve_source
from leafbench.models.registry import get_model

FIXTURES = Path(__file__).parents[1] / "fixtures" / "format_v1"
FILE_MODEL_RUN = "runs/networks.py_build_small/seed-0"
STATE_DICT_DIGESTS = json.loads((FIXTURES / "state_dict_digests.json").read_text())


@pytest.fixture
def stored(tmp_path, monkeypatch):
    """Change into a writable copy of the fixtures, with the images also extracted to `images/`."""
    monkeypatch.chdir(shutil.copytree(FIXTURES, tmp_path / "stored"))
    with zipfile.ZipFile("images.zip") as archive:
        archive.extractall("images")
    return Path.cwd()


def assert_matches_stored_predictions(predictor, run_directory):
    expected = pd.read_csv(Path(run_directory) / "predictions.csv")
    actual = predictor.predict([f"images/{path}" for path in expected["image"]])
    assert actual["predicted"].tolist() == expected["predicted"].tolist()
    np.testing.assert_allclose(actual["confidence"], expected["confidence"], atol=1e-4)
    assert actual["out_of_distribution"].isna().all() and actual["health"].isin(["healthy", "diseased"]).all()


def test_study_rebuilds_with_stored_summary(stored):
    expected = pd.read_csv("study/summary.csv")
    # The intervals depend on the statistical method, not only on the stored data.
    expected = expected.drop(columns=expected.filter(regex="_(low|high)$").columns)
    leafbench.rebuild_report("study")
    pd.testing.assert_frame_equal(pd.read_csv("study/summary.csv")[expected.columns], expected)


def test_file_model_run_predicts_stored_values(stored):
    predictor = leafbench.load(f"study/{FILE_MODEL_RUN}", model="networks.py:build_small")
    assert_matches_stored_predictions(predictor, f"study/{FILE_MODEL_RUN}")


def test_registered_model_run_predicts_stored_values(stored):
    leafbench.register_model("registered", runpy.run_path("networks.py")["build_wide"])
    assert_matches_stored_predictions(leafbench.load("study/runs/registered/seed-1"), "study/runs/registered/seed-1")


@pytest.mark.parametrize("path", ["export/model.onnx", "export/model.xml"])
def test_export_predicts_stored_values(stored, path):
    assert_matches_stored_predictions(leafbench.load(path), f"study/{FILE_MODEL_RUN}")


def test_checkpoint_resumes_to_stored_history(stored, skip_report):
    options = {"epochs": 3, "image_size": 32, "batch_size": 8, "device": "cpu", "recipe": "paper", "photos": False}
    leafbench.compare("images.zip", models="networks.py:build_small", out="interrupted", **options)
    resumed, expected = (
        json.loads(Path(name, FILE_MODEL_RUN, "run.json").read_text()) for name in ("interrupted", "study")
    )
    # The tolerance allows for a processor that trains in bf16.
    assert resumed["history"][2]["val_loss"] == pytest.approx(expected["history"][2]["val_loss"], rel=0.02)
    assert resumed["history"][1]["val_loss"] == expected["history"][1]["val_loss"]


def test_data_fingerprint_matches_golden_value():
    assert (
        prepare_dataset(resolve_source(str(FIXTURES / "images.zip")), None, 32).dataset.fingerprint
        == "9713b4186c2020c1"
    )


@pytest.mark.parametrize("name", STATE_DICT_DIGESTS)
def test_state_dict_keys_and_shapes_match_golden_value(name):
    with torch.device("meta"):
        state_dict = get_model(name).build(3, 96, pretrained=False).state_dict()
    shapes = sorted((key, list(tensor.shape)) for key, tensor in state_dict.items())
    assert hashlib.sha256(json.dumps(shapes).encode()).hexdigest()[:16] == STATE_DICT_DIGESTS[name]
