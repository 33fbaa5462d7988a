from functools import partial

import pandas as pd
import pytest
import timm
import torch
from safetensors.torch import load_file

import leafbench
from leafbench import LeafbenchError
from leafbench.storage.serialization import read_arrays

pytestmark = pytest.mark.usefixtures("skip_report")

FROZEN_RUN_PATH = "runs/dinov2_small_pool/seed-0"


@pytest.fixture
def run_frozen_study(run_tiny_study, empty_cache_directory, monkeypatch):
    """Return `compare` for a two-block DINOv2, with seeded random weights in place of pretrained ones."""
    create_model = timm.create_model

    def create_offline_model(tag, pretrained, **options):
        with torch.random.fork_rng():
            torch.manual_seed(pretrained)
            return create_model(tag, **options, **({"depth": 2, "init_values": 1.0} if "dinov2" in tag else {}))

    monkeypatch.setattr(timm, "create_model", create_offline_model)
    return partial(run_tiny_study, models="dinov2_small_pool", recipe="best")


def read_feature_mtimes(cache_directory):
    return {path: path.stat().st_mtime_ns for path in cache_directory.glob("features/*/*/*")}


@pytest.mark.parametrize("model", ["dinov2_small_pool", "dinov2_small", "faf_net"])
def test_frozen_run_trains_only_head_and_matches_predict(
    run_frozen_study, dataset_directory, tmp_path, empty_cache_directory, model
):
    assert run_frozen_study(models=model, seeds=2, out=tmp_path / "out")["status"].tolist() == ["ok"]
    first, second = (load_file(path) for path in sorted(tmp_path.glob("out/runs/*/*/model.safetensors")))
    differing_modules = {name.partition(".")[0] for name in first if not torch.equal(first[name], second[name])}
    assert "head" in differing_modules and "backbone" not in differing_modules
    assert len(read_feature_mtimes(empty_cache_directory)) == len(list(dataset_directory.rglob("*.png")))
    run_directory = tmp_path / "out" / "runs" / model / "seed-0"
    expected = pd.read_csv(run_directory / "predictions.csv")
    actual = leafbench.load(run_directory).predict(dataset_directory / "test")
    assert sorted(actual["confidence"]) == pytest.approx(sorted(expected["confidence"]), abs=1e-3)


def test_attention_pooling_supports_grad_cam_and_export(run_frozen_study, tmp_path):
    run_frozen_study(out=tmp_path / "out", image_size=42)
    assert read_arrays(tmp_path / "out" / FROZEN_RUN_PATH / "scores.npz")["grad_cam"].any()
    assert leafbench.export(tmp_path / "out", tmp_path / "pool.onnx").agreement == 1


def test_frozen_run_resumes_exactly_from_head_only_checkpoint(run_frozen_study, interrupt_at_epoch, tmp_path):
    assert run_frozen_study(out=tmp_path / "uninterrupted")["accuracy"][0] > 0.9
    with interrupt_at_epoch(3):
        run_frozen_study(out=tmp_path / "resumed")
    checkpoint = load_file(tmp_path / "resumed" / FROZEN_RUN_PATH / "checkpoint.safetensors")
    assert not [name for name in checkpoint if "backbone" in name]
    run_frozen_study(out=tmp_path / "resumed")
    expected, actual = (
        tmp_path / name / FROZEN_RUN_PATH / "model.safetensors" for name in ("uninterrupted", "resumed")
    )
    assert actual.read_bytes() == expected.read_bytes()


def test_frozen_teacher_reads_cached_features(run_frozen_study, run_tiny_study, tmp_path, empty_cache_directory):
    run_frozen_study(out=tmp_path / "teacher")
    expected_mtimes = read_feature_mtimes(empty_cache_directory)
    summary = run_tiny_study(teacher=tmp_path / "teacher" / FROZEN_RUN_PATH, out=tmp_path / "student")
    assert summary["status"].tolist() == ["ok"]
    assert expected_mtimes and read_feature_mtimes(empty_cache_directory) == expected_mtimes


@pytest.mark.parametrize("options", [{"models": "fa_unet"}, {"pretrained": False}])
def test_frozen_run_rejects_model_without_pretrained_backbone(run_frozen_study, tmp_path, options):
    with pytest.raises(LeafbenchError, match="pretrained backbone"):
        run_frozen_study(out=tmp_path / "out", **options)
    assert not (tmp_path / "out" / "runs").exists()
