"""The output files of a small study whose class names contain markup and formulas."""

import csv
import io
import json
import re
import shutil

import numpy as np
import pandas as pd
import pytest
from factories import create_class_files, write_files
from PIL import Image
from playwright.sync_api import sync_playwright
from sklearn.metrics import f1_score

import leafbench
from leafbench.report.figures.image_grids import IMAGE_FIGURE_NAMES

CLASSES = ["007", "=1+1 healthy", "<img src=x onerror=alert(1)>", r"_a|b & $\frac$ 50% #[é]"]
REQUIRED_SUMMARY_COLUMNS = [
    *("model", "seeds", "test_images", "accuracy", "accuracy_low", "accuracy_high"),
    *("macro_precision", "macro_recall", "macro_f1", "params", "macs", "macs_thop", "macs_fvcore", "size_mb"),
    *("latency_ms", "latency_p95_ms", "fps", "peak_memory_mb", "train_seconds", "train_images_per_s"),
]


@pytest.fixture(scope="module")
def study_directory(run_tiny_study, custom_model_file, tmp_path_factory):
    """The output directory of a study whose data set has been deleted."""
    root = tmp_path_factory.mktemp("report")
    files = create_class_files("train/", 10, CLASSES) | create_class_files("test/", 5, CLASSES)
    files |= {"train/007/leak.png": files["test/007/0.png"], "train/007/corrupt.png": b""}
    run_tiny_study(
        dataset=write_files(root / "data", files),
        models=f"{custom_model_file}:tiny,{custom_model_file}:wider",
        seeds=2,
        out=root / "out",
    )
    shutil.rmtree(root / "data")
    return root / "out"


def read_files(directory):
    return {path.relative_to(directory): path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def test_summary_matches_predictions(study_directory):
    row = pd.read_csv(study_directory / "summary.csv").iloc[0]
    seeds = [pd.read_csv(path, dtype=str) for path in study_directory.glob("runs/nets.py_tiny/*/predictions.csv")]
    assert row[REQUIRED_SUMMARY_COLUMNS].notna().all()
    assert (row.seeds, row.test_images) == (2, 20)
    assert list(seeds[0]) == ["image", "label", "predicted", "confidence"]
    assert row.accuracy == pytest.approx(np.mean([seed.label == seed.predicted for seed in seeds]))
    f1_scores = [f1_score(seed.label, seed.predicted, average="macro") for seed in seeds]
    assert row.macro_f1 == pytest.approx(np.mean(f1_scores))


def test_rebuild_report_reproduces_outputs_from_records(study_directory, tmp_path):
    ignore_outputs = shutil.ignore_patterns("tables", "figures", "summary.csv", "report.html")
    leafbench.rebuild_report(shutil.copytree(study_directory, tmp_path / "copy", ignore=ignore_outputs))
    rebuilt = read_files(tmp_path / "copy")
    assert [path for path, content in read_files(study_directory).items() if rebuilt.get(path) != content] == []
    assert {path.stem for path in rebuilt} >= {"learning_curves", "accuracy_vs_macs", "tsne", "robustness", "grad_cam"}


def test_rebuild_report_without_photos_removes_all_images(study_directory, tmp_path):
    leafbench.rebuild_report(copy := shutil.copytree(study_directory, tmp_path / "copy"), photos=False)
    assert {path.stem for path in copy.rglob("*")}.isdisjoint({"photos", *IMAGE_FIGURE_NAMES})
    assert (copy / "report.html").read_text().count("data:image") == len(list(copy.glob("figures/*.png")))


def test_outputs_contain_no_absolute_path(study_directory, tmp_path_factory):
    base_path = str(tmp_path_factory.getbasetemp()).encode()
    assert not [path for path, content in read_files(study_directory).items() if base_path in content]
    command = json.loads((study_directory / "study.json").read_text())["command"]
    assert command.startswith("leafbench run --dataset data --models nets")


def test_csv_cells_escape_formulas(study_directory):
    rows = [row for path in study_directory.rglob("*.csv") for row in csv.reader(path.read_text().splitlines())]
    cells = {cell for row in rows for cell in row}
    assert {"007", "'=1+1 healthy", *CLASSES[2:]} <= cells
    assert not [cell for cell in cells if cell.startswith("=")]


def test_markdown_cells_escape_delimiters_and_html(study_directory):
    lines = (study_directory / "tables" / "classes.md").read_text().splitlines()
    rows = [line for line in lines if line.startswith("|")]
    assert {len(re.findall(r"(?<!\\)\|", row)) for row in rows} == {6}
    assert not re.search(r"(?<!\\)<", "".join(rows))


def test_latex_tables_fit_two_column_page(study_directory, compile_tables):
    sources = [path.read_text(encoding="utf-8") for path in study_directory.glob("tables/*.tex")]
    assert len(sources) > 8
    assert compile_tables(sources) == []


def test_captions_file_has_entry_for_each_figure(study_directory):
    entries = (study_directory / "figures" / "captions.txt").read_text(encoding="utf-8").split("\n\n")
    assert {entry.split()[0] for entry in entries} == {path.stem for path in study_directory.glob("figures/*.pdf")}
    assert all("20 test images" in entry for entry in entries)


def test_error_images_are_decoded_from_original_files(study_directory):
    with np.load(study_directory / "photos.npz") as arrays:
        path, image = str(arrays["error_paths"][0]), arrays["error_photos"][0]
    original = Image.open(io.BytesIO(create_class_files("test/", 5, CLASSES)[path]))
    np.testing.assert_array_equal(image, original.resize((320, 320), Image.Resampling.BILINEAR))


def test_html_report_renders_and_sorts_offline(study_directory, find_executable):
    with sync_playwright() as playwright:
        offline_flags = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
        page = playwright.chromium.launch(executable_path=find_executable("chromium"), args=offline_flags).new_page()
        unexpected_events, request_urls = [], []
        for event_name in ("pageerror", "dialog"):
            page.on(event_name, lambda event: unexpected_events.append(event))
        page.on("request", lambda request: request_urls.append(request.url))
        page.goto(report_url := (study_directory / "report.html").as_uri())

        assert "most accurate" in page.inner_text("#answer")
        assert "minimum detectable effect" in page.inner_text("#answer")
        assert page.locator("#table-classes td:first-child").all_inner_texts() == sorted(CLASSES)
        assert "corrupt.png" in page.inner_text("body")
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")

        orders = []
        for _ in range(2):
            page.locator("#table-training th", has_text="Throughput").click()
            orders.append([float(text) for text in page.locator("#table-training td:last-child").all_inner_texts()])
        assert orders == [sorted(orders[0]), sorted(orders[0], reverse=True)]

        page.set_viewport_size({"width": 375, "height": 700})
        assert page.evaluate("document.documentElement.scrollWidth") == 375
        assert unexpected_events == []
        assert {url for url in request_urls if not url.startswith("data:")} == {report_url}
