"""The reference results agree with their records, some of which have format version 1."""

import runpy
import shutil
from dataclasses import fields
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import leafbench
from leafbench.analysis.evaluation import load_evaluation_results
from leafbench.analysis.loading import load_results
from leafbench.analysis.summary import build_summary
from leafbench.config.recipe import Recipe
from leafbench.report.figures.image_grids import IMAGE_FIGURE_NAMES
from leafbench.report.tables.study import build_study_tables
from leafbench.storage.run_directory import RunDirectory
from leafbench.storage.run_store import RunStore

REPOSITORY_ROOT = Path(__file__).parents[2]
REFERENCE_DIRECTORY = REPOSITORY_ROOT / "results" / "reference"


def parametrize_directories(record_name):
    directories = sorted(path.parent for path in REFERENCE_DIRECTORY.glob(f"*/{record_name}"))
    assert directories
    return pytest.mark.parametrize("directory", directories, ids=lambda path: path.name)


def read_markdown_tables(directory):
    return {path.stem: path.read_text(encoding="utf-8") for path in directory.glob("tables/*.md")}


@parametrize_directories("study.json")
def test_study_tables_match_records(directory):
    is_evaluation = (directory / "evaluation.json").exists()
    results = (load_evaluation_results if is_evaluation else load_results)(RunStore(directory))
    summary = build_summary(results)
    tables = {table.name: table.to_markdown() for table in build_study_tables(results, summary)}
    assert tables == read_markdown_tables(directory)
    assert not any("-0.0 " in table for table in tables.values())
    for column, expected in pd.read_csv(directory / "summary.csv").select_dtypes("number").items():
        np.testing.assert_allclose(summary[column].astype(float), expected, rtol=1e-6, err_msg=column)
    assert set(summary["status"]) == {"ok"}
    assert not results.audit.synthetic


@parametrize_directories("profile.json")
def test_profile_tables_match_records(directory, tmp_path):
    copy = shutil.copytree(directory, tmp_path / "copy", ignore=shutil.ignore_patterns("tables", "summary.csv"))
    leafbench.rebuild_report(copy)
    assert read_markdown_tables(copy) == read_markdown_tables(directory)
    pd.testing.assert_frame_equal(pd.read_csv(copy / "summary.csv"), pd.read_csv(directory / "summary.csv"))


def test_run_records_load_with_every_recipe_key():
    records = [RunDirectory(path.parent).read_record() for path in REFERENCE_DIRECTORY.rglob("run.json")]
    recipe_keys = {frozenset(record.model_dump()["settings"]["recipe"]) for record in records}
    assert recipe_keys == {frozenset(field.name for field in fields(Recipe))}


def test_readme_table_matches_records():
    script = runpy.run_path(REPOSITORY_ROOT / "scripts" / "update_readme.py")
    readme = script["README_PATH"].read_text(encoding="utf-8")
    assert script["GENERATED_BLOCK"].search(readme)
    assert script["render_readme"](*script["load_merged_results"]()) == readme


def test_tables_of_published_results_match_records():
    script = runpy.run_path(REPOSITORY_ROOT / "scripts" / "update_papers.py")
    page = script["PAPERS_PATH"].read_text(encoding="utf-8")
    assert {name for _, name in script["GENERATED_BLOCK"].findall(page)} > {"plantdoc", "plantpathology"}
    assert script["render_papers"]() == page


def test_reference_results_contain_no_dataset_images():
    assert {path.stem for path in REFERENCE_DIRECTORY.rglob("*")}.isdisjoint({"photos", *IMAGE_FIGURE_NAMES})
    (report_path,) = REFERENCE_DIRECTORY.glob("plantdoc-comparison-quick/report.html")
    page = report_path.read_text(encoding="utf-8")
    assert page.count("data:image") == page.count("<figure ")
    assert not [name for name in IMAGE_FIGURE_NAMES if f'id="figure-{name}"' in page]


def test_reference_scores_contain_no_heatmaps():
    paths = list(REFERENCE_DIRECTORY.rglob("scores.npz"))
    assert paths
    for path in paths:
        with np.load(path) as arrays:
            assert {"grad_cam", "attention"}.isdisjoint(arrays.files), path
