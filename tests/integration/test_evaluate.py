import re
import shutil
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from factories import create_class_files, encode_image, write_file, write_files
from PIL import Image
from sklearn.metrics import f1_score
from training_helpers import RUN_PATH, call_in_process, read_json, run_cli

import leafbench
from leafbench import LeafbenchError

FIXTURES = Path(__file__).parents[1] / "fixtures" / "format_v1"
REPORT_BUILDER = "leafbench.experiments.evaluate.evaluation.build_report"


@pytest.fixture(scope="module")
def leaves(tmp_path_factory):
    """Return a data set without a declared split."""
    files = create_class_files("leaves/", 30)
    return write_files(tmp_path_factory.mktemp("data"), files) / "leaves"


@pytest.fixture(scope="module")
def study(run_tiny_study, leaves, tmp_path_factory):
    directory = tmp_path_factory.mktemp("results") / "study"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("leafbench.experiments.study.build_report", lambda *_, **__: None)
        patch.setattr("leafbench.runtime.worker_pool.WorkerPool.call", call_in_process)
        patch.setattr("leafbench.runtime.timing.THROUGHPUT_SECONDS", 0)
        summary = run_tiny_study(dataset=leaves, out=directory, seeds=2, epochs=6)
    summary.to_csv(directory / "summary.csv")
    return directory


@pytest.fixture
def evaluate(tmp_path, monkeypatch):
    """Return `leafbench.evaluate` without figures, in the working directory `tmp_path`."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(REPORT_BUILDER, lambda *_, **__: None)
    monkeypatch.setattr("leafbench.experiments.thumbnails.compute_tsne", lambda points: np.zeros((len(points), 2)))
    return partial(leafbench.evaluate, out="out", photos=False)


def write_dataset(name, count=4, classes=("healthy", "rust", "scab")):
    return write_files(Path(), create_class_files(f"{name}/", count, classes)) / name


def write_predictions(path, images, predicted):
    pd.DataFrame({"image": images, "predicted": predicted}).sample(frac=1, random_state=0).to_csv(path, index=False)
    return path


def read_predictions(model="nets.py_tiny"):
    return pd.read_csv(f"out/predictions/{model}/seed-0.csv")


def join_conclusions(summary):
    return " ".join(summary.attrs["answer"])


def add_training_copies(dataset, study, training_directory):
    """Add an identical copy of a training image and a resized copy of a validation image to `dataset`."""
    with np.load(study / RUN_PATH / "scores.npz") as scores:
        training_path, validation_path = (training_directory / scores[key][0] for key in ("train_images", "val_images"))
    write_file(dataset / "rust/copy.png", training_path.read_bytes())
    write_file(
        dataset / "rust/resized.jpg", encode_image(Image.open(validation_path).resize((96, 96)), "JPEG", quality=95)
    )
    return dataset


def test_study_on_own_dataset_reproduces_summary(evaluate, study, leaves):
    actual, expected = evaluate(study, leaves), pd.read_csv(study / "summary.csv")
    columns = ["seeds", "test_images", "accuracy", "accuracy_low", "macro_f1", "calibrated_error", "roc_auc", "params"]
    np.testing.assert_allclose(actual[columns].astype(float), expected[columns], atol=1e-5)
    np.testing.assert_allclose(actual[["in_domain_accuracy", "in_domain_accuracy_low"]], expected[columns[2:4]])
    pd.testing.assert_frame_equal(read_predictions(), pd.read_csv(study / RUN_PATH / "predictions.csv"), atol=1e-5)


def test_run_on_own_dataset_uses_declared_test_split(evaluate, finished_run, dataset_directory):
    summary = evaluate(finished_run, dataset_directory)
    assert summary["test_images"].item() == 18
    assert summary["accuracy"].item() == pytest.approx(read_json(finished_run / "run.json")["metrics"]["accuracy"])


def test_dataset_with_only_test_split_is_scored_whole(evaluate, study):
    write_dataset("orchard/test")
    assert evaluate(study, "orchard")["test_images"].item() == 12


def test_unmatched_classes_are_left_out_or_count_as_errors(evaluate, study):
    # The images of "Healthy" have the tint of the model's healthy class, and those of "scab" that of its rust class.
    dataset = write_dataset("orchard", classes=("Healthy", "scab", "mildew"))
    summary = evaluate(study / RUN_PATH, dataset)
    expected = leafbench.load(study / RUN_PATH).predict([dataset / "Healthy", dataset / "scab"])["predicted"]
    labels = ["healthy"] * 4 + ["scab"] * 4
    assert summary["accuracy"].item() == np.mean(expected == labels)
    assert summary["macro_f1"].item() == pytest.approx(f1_score(labels, expected, labels=labels[3:5], average="macro"))
    assert (read_predictions()["predicted"] == "rust (unmatched)").sum() == (expected == "rust").sum() > 0
    assert re.search(r"4 images left out\): 'mildew'.* counts as an error.*'rust'", join_conclusions(summary))


@pytest.mark.parametrize(
    ("rows", "correct_pairs"),
    [
        ("a,healthy\nb,rust\nc,scab", {"a healthy", "b rust", "c scab"}),
        ("a,healthy\nb,rust\nc,rust", {"a healthy", "b rust", "c rust"}),
        ("a,healthy\nb,rust\nb,scab", {"a healthy", "b rust", "b scab"}),
    ],
)
def test_class_map_pairs_classes(evaluate, study, rows, correct_pairs):
    dataset = write_dataset("orchard", classes=("a", "b", "c"))
    summary = evaluate(
        study / RUN_PATH, dataset, class_map=write_file(Path("map.csv"), f"dataset,model\n{rows}".encode())
    )
    table = leafbench.load(study / RUN_PATH).predict(sorted({dataset / pair[0] for pair in correct_pairs}))
    pairs = [f"{Path(row.image).parent.name} {row.predicted}" for row in table.itertuples()]
    assert summary["accuracy"].item() == pytest.approx(np.mean([pair in correct_pairs for pair in pairs]))


def test_dataset_without_matching_class_is_rejected(evaluate, study):
    with pytest.raises(LeafbenchError, match=r"No class of .* --class-map"):
        evaluate(study, write_dataset("orchard", classes=("a", "b")))


def test_training_duplicates_are_left_out(evaluate, study, leaves):
    dataset = add_training_copies(write_dataset("orchard"), study, leaves)
    assert evaluate(study, dataset)["test_images"].item() == 12
    assert read_json(Path("out/evaluation.json"))["duplicate_images"] == ["rust/copy.png", "rust/resized.jpg"]
    summary = evaluate(study, dataset, keep_leaks=True)
    assert summary["test_images"].item() == 14
    assert "2. They were KEPT" in join_conclusions(summary)


def test_missing_training_data_limits_check_to_digests(
    evaluate, study, leaves, custom_model_file, empty_cache_directory
):
    dataset, model = add_training_copies(write_dataset("orchard"), study, leaves), f"{custom_model_file}:tiny"
    summary = evaluate(study, dataset, model=model)
    assert summary["test_images"].item() == 13
    assert "only byte-identical copies" in join_conclusions(summary)
    summary = evaluate(study, dataset, model=model, data=leaves)
    assert summary["test_images"].item() == 12
    assert "byte-identical" not in join_conclusions(summary)


def test_export_uses_training_images_of_its_run(evaluate, study, leaves, monkeypatch):
    leafbench.export(study / RUN_PATH, "model.onnx")
    dataset = add_training_copies(write_dataset("orchard"), study, leaves)
    assert evaluate("model.onnx", dataset)["test_images"].item() == 12
    monkeypatch.setenv("LEAFBENCH_CACHE", "other-machine")
    assert "duplicates of them were not checked" in join_conclusions(evaluate("model.onnx", dataset))
    assert evaluate("model.onnx", dataset, data=leaves)["test_images"].item() == 12
    summary, expected = evaluate("model.onnx", leaves), pd.read_csv(study / RUN_PATH / "predictions.csv")
    pd.testing.assert_frame_equal(read_predictions("model.onnx"), expected, atol=1e-4)
    assert "in_domain_accuracy" not in summary


def test_version_1_run_is_checked_as_far_as_possible(evaluate, empty_cache_directory):
    run, model = FIXTURES / "study/runs/networks.py_build_small/seed-0", f"{FIXTURES}/networks.py:build_small"
    expected = pd.read_csv(run / "predictions.csv")
    shutil.unpack_archive(FIXTURES / "images.zip", "images")
    for index, path in enumerate(sorted(Path("images").rglob("*.*"))):
        write_file(Path("copies", path.parent.name, f"{index}.png"), encode_image(Image.open(path), compress_level=0))
    assert "Only byte-identical copies of those" in join_conclusions(evaluate(run, "copies", model=model))
    summary = evaluate(run, "copies", model=model, data="images")
    assert summary["test_images"].item() == len(expected)
    assert "does not list its training images" in join_conclusions(summary)
    evaluate(run, FIXTURES / "images.zip", model=model)
    pd.testing.assert_frame_equal(read_predictions("networks.py_build_small"), expected, atol=1e-4)


@pytest.mark.parametrize(
    "convert_path", [str, lambda path: Path(path).name, lambda path: "D:\\" + path.replace("/", "\\")]
)
def test_predictions_on_written_split_match_run(evaluate, study, leaves, convert_path):
    leafbench.split(leaves, out="split")
    table = leafbench.load(study / RUN_PATH).predict("split")
    path = write_predictions("other.csv", table["image"].map(convert_path), table["predicted"])
    expected = pd.read_csv(study / RUN_PATH / "predictions.csv").drop(columns="confidence")
    summary = evaluate(path, leaves)
    pd.testing.assert_frame_equal(read_predictions("other").drop(columns="confidence"), expected)
    assert summary[["top3_accuracy", "calibration_error", "roc_auc", "params", "train_seconds"]].isna().all(axis=None)
    assert evaluate([study / RUN_PATH, path], "split")["accuracy"].tolist() == [summary["accuracy"].item()] * 2


def test_predictions_never_predicting_class_keep_its_images(evaluate):
    images = sorted(write_dataset("orchard").rglob("*.png"))
    summary = evaluate(write_predictions("constant.csv", images, ["rust", "Rust"] * 6), "orchard")
    assert summary[["test_images", "accuracy"]].iloc[0].tolist() == [12, pytest.approx(1 / 3)]


def test_predictions_with_missing_image_are_rejected(evaluate):
    images = sorted(write_dataset("orchard").rglob("*.png"))
    with pytest.raises(LeafbenchError, match=r"no row for 1 of the 12 images to score: 'healthy/0\.png'"):
        evaluate(write_predictions("partial.csv", images[1:], "rust"), "orchard")
    assert not Path("out").exists()


def test_sources_with_same_name_get_distinct_rows(evaluate, study, leaves):
    summary = evaluate([study / "runs/nets.py_tiny" / seed for seed in ("seed-0", "seed-1")], leaves)
    assert summary["title"].tolist() == ["nets.py:tiny (seed-0)", "nets.py:tiny (seed-1)"]


def test_cross_validated_study_scores_each_fold(evaluate, run_tiny_study, leaves, skip_report):
    run_tiny_study(dataset=leaves, folds=2, epochs=1, out="folds")
    assert evaluate("folds", write_dataset("orchard"))["seeds"].item() == 2
    assert evaluate(f"folds/{RUN_PATH}/fold-1", leaves)["test_images"].item() == 45
    with pytest.raises(LeafbenchError, match="no image was held out"):
        evaluate("folds", leaves)


def test_output_directory_with_other_results_is_rejected(evaluate, study, leaves):
    with pytest.raises(LeafbenchError, match=r"'study\.json'"):
        evaluate(study, leaves, out=study)
    with pytest.raises(LeafbenchError, match="'figures'"):
        evaluate(study, leaves, out=write_file(Path("paper/figures/mine.png"), b"").parents[1])


def test_report_shows_only_available_metrics_and_rebuilds(study, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    images = sorted(write_dataset("orchard", classes=("healthy", "scab")).rglob("*.png"))
    path = write_predictions("other.csv", images, ["healthy"] * 5 + ["blight"] + ["scab"] * 2)
    assert not run_cli("evaluate", study, path, "--dataset", "orchard", "--out", "out")
    summary, page = Path("out/summary.csv").read_bytes(), Path("out/report.html").read_text()
    assert {"in_domain", "differences", "efficiency"} <= {path.stem for path in Path("out/tables").iterdir()}
    assert str(tmp_path.parent) not in page + Path("out/evaluation.json").read_text()
    shutil.rmtree("orchard")
    Path("out/summary.csv").unlink()
    assert not run_cli("report", "out")
    assert Path("out/summary.csv").read_bytes() == summary

    own_file = write_file(Path("out/figures/mine.png"), b"")
    leafbench.evaluate(path, write_dataset("orchard", classes=("healthy", "scab")), out="out")
    text = re.sub(r'data:[^"]*|<(script|style)>.*?</\1>', "", Path("out/report.html").read_text(), flags=re.DOTALL)
    assert not re.search(r"(?i)\bnan\b|recipe|epoch|latency|hardware|top-3|in.domain|nets\.py", text)
    assert own_file.exists()
    assert not [path for path in Path("out").rglob("*.*") if re.search("nets|in_domain|learning", str(path))]


def test_lab_to_field_trains_on_plantvillage_and_scores_plantdoc(evaluate, run_tiny_study, skip_report):
    write_dataset("lab", 10, ("Apple___healthy", "Apple___Apple_scab", "Apple___Black_rot"))
    for split in ("train", "test"):
        write_dataset(f"field/{split}", 4, ("Apple leaf", "Apple Scab Leaf", "grape leaf"))
    options = {"study": "lab-to-field", "data": ["plantvillage=lab", "plantdoc=field"], "out": "out", "epochs": 1}
    with pytest.raises(LeafbenchError, match="must be another data set"):
        run_tiny_study(dataset="plantdoc", **options | {"data": "field"})
    row = (summary := run_tiny_study(dataset=None, **options)).iloc[0]
    assert "not the official copy of plantvillage" in join_conclusions(summary)
    assert row[["dataset", "test_images", "in_domain_dataset"]].tolist() == ["plantdoc", 8, "plantvillage"]
    assert row["in_domain_accuracy"] == read_json(Path("out", RUN_PATH, "run.json"))["metrics"]["accuracy"]


def test_study_with_unmatched_test_dataset_is_rejected_before_training(evaluate, run_tiny_study):
    write_dataset("studies/orchard", classes=("a", "b"))
    path = write_file(Path("studies/study.toml"), b'test_dataset = "orchard"\nvariants = [{ model = "vgg16" }]')
    with pytest.raises(LeafbenchError, match="No class of leaves"):
        run_tiny_study(study=path, out="out")
    assert not Path("out").exists()
