import io
import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from factories import create_class_files, create_image, encode_image, write_file, write_files
from PIL import Image
from training_helpers import run_cli

import leafbench
from leafbench.data.decoding import decode_image
from leafbench.deployment.backends.base import to_model_input
from leafbench.errors import CorruptRecordError
from leafbench.metrics.outlier_threshold import compute_outlier_threshold
from leafbench.profiling.profiler import Profiler
from leafbench.storage.run_directory import RunDirectory

MODEL_SOURCE = b"""
from torch import nn

def build(num_classes):
    stem = nn.Sequential(nn.Conv2d(3, 8, 4, 4), nn.BatchNorm2d(8), nn.ReLU(), nn.Conv2d(8, 16, 3), nn.ReLU())
    return nn.Sequential(stem, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(16, num_classes))
"""
OWN_IMAGES = list(create_class_files("unseen/", 60).values())
OTHER_IMAGES = [encode_image(create_image(0, tint=tint)) for tint in [(250, 0, 250), (0, 250, 250)]]
OTHER_IMAGES += [encode_image(Image.new("RGB", (48, 48), color)) for color in ("black", "white")]


@pytest.fixture(scope="module")
def run(run_tiny_study, tmp_path_factory):
    """Return a run of a model that has an intermediate layer, with the validation images in data/val beside it."""
    directory = tmp_path_factory.mktemp("detector")
    files = create_class_files("train/", 20) | create_class_files("val/", 14) | create_class_files("test/", 2)
    model = f"{write_file(directory / 'net.py', MODEL_SOURCE)}:build"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("leafbench.experiments.study.build_report", lambda *_, **__: None)
        patch.setattr(Profiler, "record_costs", lambda *_: {})
        run_tiny_study(dataset=write_files(directory / "data", files), models=model, out=directory / "out", epochs=12)
    return directory / "out/runs/net.py_build/seed-0"


def decode_images(contents):
    return np.stack([decode_image(content, 32) for content in contents])


def test_predict_flags_other_images_and_gives_no_diagnosis(run, tmp_path, capsys):
    write_files(tmp_path, {f"{index:03}.png": content for index, content in enumerate(OTHER_IMAGES + OWN_IMAGES)})
    assert run_cli("predict", run, tmp_path) == 0
    output = capsys.readouterr()
    table = pd.read_csv(io.StringIO(output.out))
    flags = table["out_of_distribution"]
    assert flags[: len(OTHER_IMAGES)].all() and flags[len(OTHER_IMAGES) :].mean() <= 0.07
    assert table["health"].isna().equals(flags) and table["predicted"].notna().all()
    assert f"{flags.sum()} of {len(table)} images are out of distribution" in output.err


def test_predict_gives_same_row_for_file_bytes_image_and_array(run, tmp_path):
    path = write_file(tmp_path / "leaf.png", OWN_IMAGES[0])
    with Image.open(path) as image:
        inputs = [path, OWN_IMAGES[0], b"text", image, np.asarray(image)]
        table = leafbench.load(run).predict(iter(inputs), heatmaps=tmp_path / "maps")
    assert table["image"].tolist() == [str(path), "images[1]", "images[3]", "images[4]"]
    assert len(table.drop(columns="image").round(4).drop_duplicates()) == 1
    assert list(table.attrs["unreadable"]) == ["images[2]"] and len(list((tmp_path / "maps").iterdir())) == 4


def test_predictor_scores_are_thread_safe(run):
    predictor, pixels = leafbench.load(run), decode_images(OTHER_IMAGES + OWN_IMAGES[:60])
    with ThreadPoolExecutor(4) as pool:
        actual = [scores[0] for _, scores in pool.map(predictor.compute_outputs, pixels[:, None])]
    np.testing.assert_allclose(actual, predictor.compute_outputs(pixels)[1], atol=0.01)


def test_onnx_file_flags_same_images_without_leafbench(run, tmp_path):
    session = onnxruntime.InferenceSession(leafbench.export(run, tmp_path / "model.onnx").path)
    assert [output.name for output in session.get_outputs()] == ["logits", "out_of_distribution_score"]
    threshold = json.loads(session.get_modelmeta().custom_metadata_map["leafbench"])["out_of_distribution_threshold"]
    _, scores = session.run(None, {"images": to_model_input(decode_images(OTHER_IMAGES + OWN_IMAGES))})
    expected = leafbench.load(run).predict(OTHER_IMAGES + OWN_IMAGES)["out_of_distribution"]
    np.testing.assert_array_equal(scores > threshold, expected)


@pytest.mark.parametrize(("format", "name"), [("onnx", "model.onnx"), ("openvino", "model.xml")])
def test_int8_export_recalibrates_threshold(run, tmp_path, format, name):
    predictor = leafbench.load(leafbench.export(run, tmp_path / name, format=format, int8=True).path)
    validation_pixels = decode_images(create_class_files("val/", 14).values())
    threshold = predictor.metadata.out_of_distribution_threshold
    assert threshold == pytest.approx(compute_outlier_threshold(predictor.compute_outputs(validation_pixels)[1]))
    assert threshold != pytest.approx(leafbench.load(run).metadata.out_of_distribution_threshold)
    assert predictor.predict(OTHER_IMAGES)["out_of_distribution"].all()


def test_export_writes_nothing_when_scores_differ(run, tmp_path, monkeypatch):
    monkeypatch.setattr("leafbench.deployment.exporter.MAX_SCORE_DIFFERENCE", -1)
    with pytest.raises(leafbench.LeafbenchError, match="out-of-distribution scores differ"):
        leafbench.export(run, tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())


def test_corrupt_detector_invalidates_run(run, tmp_path):
    copy = RunDirectory(shutil.copytree(run, tmp_path / "run"))
    copy.detector_path.write_bytes(b"corrupt")
    assert not copy.contains_valid_run(lambda _: True)
    with pytest.raises(CorruptRecordError, match=r"detector\.safetensors"):
        leafbench.load(copy.path)


def test_run_with_too_few_images_predicts_without_flags(run_tiny_study, tmp_path, skip_report, capsys):
    files = create_class_files("train/", 1) | create_class_files("val/", 1) | create_class_files("test/", 1)
    run_tiny_study(dataset=write_files(tmp_path / "data", files), out=tmp_path / "out", epochs=1)
    assert "needs 5 training and 2 validation images" in capsys.readouterr().err
    assert run_cli("predict", tmp_path / "out", tmp_path / "data/test") == 0
    output = capsys.readouterr()
    table = pd.read_csv(io.StringIO(output.out))
    assert table["out_of_distribution"].isna().all() and table["health"].notna().all()
    assert "no out-of-distribution detector" in output.err
