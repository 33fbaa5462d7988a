"""Executes the manual's examples, and compares its reference tables with the code."""

import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from dataclasses import asdict, fields
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import typer
from factories import create_class_files, write_file, write_files

from leafbench import cli
from leafbench.analysis.selection import SELECTION_COLUMNS
from leafbench.config import recipe_presets
from leafbench.data.audit import Audit
from leafbench.storage import schemas, selection
from leafbench.storage.evaluation import EvaluationRecord

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(DOCS.glob("*.md"))]
COMMANDS = typer.main.get_command(cli.app).commands
RECIPES_BY_COLUMN = {
    "`quick`": recipe_presets.QUICK,
    "`best`": recipe_presets.BEST,
    "FAF-Net": recipe_presets.FAF_NET_PAPER,
    "FA-Unet": recipe_presets.FA_UNET_PAPER,
}


def read_page(path):
    return path.read_text(encoding="utf-8")


def read_section(path, heading):
    return read_page(path).split(f"\n## {heading}\n")[1].split("\n## ")[0]


def find_code_blocks(text):
    return re.findall(r"^```(\w+)\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def find_code_spans(text):
    return re.findall(r"`([^`\n]+)`", text)


def find_anchors(text):
    headings = re.findall(r"^#+ (.+)", text, re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def parse_commands(text):
    return [shlex.split(line, comments=True)[1:] for line in text.splitlines() if line.startswith("leafbench ")]


def parse_table(text):
    """Return the rows of the first Markdown table in `text`, as dictionaries keyed by column header."""
    lines = re.search(r"(^\|.*\n)+", text, re.MULTILINE)[0].splitlines()
    header, _, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in lines)
    return [dict(zip(header, row, strict=True)) for row in rows]


def parse_value(text):
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return text


def run_code_blocks(blocks):
    """Write the named files and run the commands, in the working directory."""
    for language, code in blocks:
        if filename_comment := re.match(r"# (\S+\.(?:py|toml))\n", code):
            write_file(Path(filename_comment[1]), code.encode())
        for line in code.splitlines() if language == "sh" else []:
            if line.startswith("python "):
                subprocess.run([sys.executable, *shlex.split(line)[1:]], check=True, timeout=600)
            for arguments in parse_commands(line):
                assert not cli.app(arguments, standalone_mode=False), line


def test_examples_train_predict_and_export_custom_model(tmp_path, monkeypatch, skip_report):
    monkeypatch.chdir(write_files(tmp_path, create_class_files("leaves/", 20) | create_class_files("photos/", 1)))
    # Readers work in the checkout, where this package shadows any models.py.
    shutil.copytree(ROOT / "models", tmp_path / "models")
    for page_name in ("extending.md", "studies.md", "deployment.md"):
        run_code_blocks(find_code_blocks(read_page(DOCS / page_name)))
    assert len(pd.read_csv("predictions.csv")) == len(list(Path("heatmaps").iterdir())) == 3
    assert pd.read_csv("results/api/summary.csv")["status"].tolist() == ["ok"]


def test_examples_evaluate_on_other_data(tmp_path, monkeypatch, skip_report):
    files = create_class_files("leaves/", 20) | create_class_files("orchard/", 4)
    monkeypatch.chdir(
        write_files(tmp_path, files | create_class_files("survey/", 3, ("Healthy", "Cedar rust", "Apple scab")))
    )
    monkeypatch.setattr("leafbench.experiments.evaluate.evaluation.build_report", lambda *_, **__: None)
    run_code_blocks(block for block in find_code_blocks(read_page(DOCS / "extending.md")) if block[0] != "sh")
    blocks = find_code_blocks(read_page(DOCS / "evaluating.md"))
    write_file(Path("classes.csv"), dict(blocks)["csv"].encode())
    # The built-in study downloads its data, so test_evaluate.py runs it on local copies.
    run_code_blocks(block for block in blocks if "lab-to-field" not in block[1])
    for name, image_count in {"orchard": 12, "survey": 9, "transfer": 12, "external": 6}.items():
        assert {len(pd.read_csv(path)) for path in Path("results", name).glob("predictions/*/*.csv")} == {image_count}
    assert pd.read_csv("results/api-evaluation/summary.csv")["seeds"].tolist() == [2, 1]


def test_evaluation_page_lists_every_option_and_record_key():
    rows = parse_table(read_section(DOCS / "evaluating.md", "Another test set"))
    documented = {name for row in rows for name in find_code_spans(row["option"])}
    assert documented == {parameter.opts[0] for parameter in COMMANDS["evaluate"].params} - {"sources"}
    rows = parse_table(read_section(DOCS / "formats.md", "evaluation.json"))
    assert {name for row in rows for name in find_code_spans(row["key"])} == set(EvaluationRecord.model_fields)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page_commands_parse(page):
    script = "".join(code for language, code in find_code_blocks(read_page(page)) if language == "sh")
    for name, *arguments in parse_commands(script.replace("python run_all.py", "leafbench run")):
        assert COMMANDS[name].make_context(name, arguments).args == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page_links_resolve(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", read_page(page)):
        target = page.parent / (path or page.name)
        assert target.exists()
        assert not anchor or anchor in find_anchors(read_page(target))


def test_option_table_lists_every_run_option():
    documented = {
        name for row in parse_table(read_page(DOCS / "running.md")) for name in find_code_spans(row["option"])
    }
    assert documented == {parameter.opts[0] for parameter in COMMANDS["run"].params}


@pytest.mark.parametrize("column", RECIPES_BY_COLUMN)
def test_recipe_table_matches_preset(column):
    documented = {}
    for row in parse_table(read_page(DOCS / "recipes.md")):
        documented.update(zip(find_code_spans(row["setting"]), map(parse_value, row[column].split(", ")), strict=True))
    expected = asdict(RECIPES_BY_COLUMN[column])
    del expected["name"]
    assert documented == expected


def test_formats_page_lists_every_run_record_key():
    records = [
        schemas.RunRecord,
        schemas.RunSettings,
        schemas.TrainingSummary,
        schemas.EpochMetrics,
        schemas.ScoreSummary,
        schemas.HardwareInfo,
    ]
    expected = {field.serialization_alias or name for record in records for name, field in record.model_fields.items()}
    assert expected - set(find_code_spans(read_section(DOCS / "formats.md", "run.json"))) == set()


def test_selecting_page_lists_every_option_column_and_record_key():
    rows = parse_table(read_page(DOCS / "selecting.md"))
    documented = {name.split()[0] for row in rows for name in find_code_spans(row["option"])}
    assert documented == {parameter.opts[0] for parameter in COMMANDS["select"].params} - {"directory"}
    rows = parse_table(read_section(DOCS / "selecting.md", "Output"))
    assert {name for row in rows for name in find_code_spans(row["column"])} == set(SELECTION_COLUMNS)
    records = [record for record in schemas.Record.__subclasses__() if record.__module__ == selection.__name__]
    expected = {name for record in records for name in record.model_fields}
    assert expected - set(find_code_spans(read_section(DOCS / "formats.md", "selection.json"))) == set()


def test_formats_page_lists_every_score_array(run_tiny_study, skip_report, tmp_path):
    run_tiny_study(epochs=1, out=tmp_path / "study")
    (path,) = tmp_path.rglob("scores.npz")
    with np.load(path) as arrays:
        assert set(arrays) - set(find_code_spans(read_section(DOCS / "formats.md", "scores.npz"))) == set()


def test_formats_page_lists_every_audit_key():
    rows = parse_table(read_section(DOCS / "formats.md", "audit.json"))
    assert {name for row in rows for name in find_code_spans(row["key"])} == {field.name for field in fields(Audit)}


def test_architecture_layers_match_import_contract():
    contracts = tomllib.loads(read_page(ROOT / "pyproject.toml"))["tool"]["importlinter"]["contracts"]
    (layers,) = (contract["layers"] for contract in contracts if contract["type"] == "layers")
    rows = parse_table(read_section(DOCS / "architecture.md", "Layers"))
    assert ["__main__", *(" | ".join(find_code_spans(row["layer"])) for row in rows)] == layers


def test_architecture_types_are_defined_in_listed_files():
    for row in parse_table(read_section(DOCS / "architecture.md", "Core types")):
        assert re.search(rf"^class {row['type'].strip('`')}\b", read_page(ROOT / row["file"].strip("`")), re.MULTILINE)
