import json
import logging

import pytest
from dataset_helpers import CLASS_NAMES, THREE_SPLIT_FILES, encode_zip
from factories import create_class_files, write_file, write_files
from layout_helpers import FLAT_IMAGES, RECORDS, encode_csv

import leafbench
from leafbench import cli
from leafbench.data.layouts.registry import LAYOUT_NAMES

SURVEY_FILES = FLAT_IMAGES | {
    "meta/survey.csv": encode_csv(
        ["image", "category", "disease"],
        [[r.name, "leaf", "rust scab" if r.split == "val" else r.label] for r in RECORDS],
    )
}


def run_cli(*arguments):
    with pytest.raises(SystemExit) as exit_info:
        cli.main(list(map(str, arguments)))
    return exit_info.value.code


def test_cli_lists_every_layout():
    assert ", ".join(LAYOUT_NAMES) == cli.options.LAYOUT_NAMES


def test_audit_command_applies_layout_options(tmp_path, capsys):
    arguments = ["audit", "--json", "--dataset", write_files(tmp_path, SURVEY_FILES)]
    assert "--columns label=disease" in run_cli(*arguments)
    arguments += ["--columns", "label=disease", "--layout", "csv", "--labels", "survey.csv"]
    assert "6 of 45 images have several labels" in run_cli(*arguments)
    assert run_cli(*arguments, "--multi-label", "classes") == 0
    assert json.loads(capsys.readouterr().out)["classes"] == ["healthy", "rust", "rust scab", "scab"]


def test_compare_logs_and_records_layout_and_never_reads_its_output(
    tmp_path, monkeypatch, caplog, run_tiny_study, skip_report
):
    monkeypatch.chdir(write_files(tmp_path, SURVEY_FILES))
    options = {"labels": "meta/survey.csv", "columns": {"label": "disease"}, "multi_label": "drop"}
    expected_audit = leafbench.audit(".", **options)
    with caplog.at_level(logging.INFO, "leafbench"):
        summary = run_tiny_study(dataset=".", epochs=1, **options)
    assert "Layout: labels from 'meta/survey.csv'" in caplog.text
    assert "Classes (3): 'healthy', 'rust', 'scab'" in caplog.text
    command = json.loads((summary.attrs["folder"] / "study.json").read_text())["command"]
    assert "--labels meta/survey.csv --columns label=disease --multi-label drop" in command
    write_file(summary.attrs["folder"] / "figures" / "curves.png", RECORDS[0].content)
    assert leafbench.audit(".", **options) == expected_audit


@pytest.mark.parametrize("output_directory", ["results/leaves-audit", "."])
def test_audit_never_reads_its_output_or_the_cache(tmp_path, monkeypatch, output_directory):
    files = create_class_files()
    monkeypatch.chdir(write_files(tmp_path, files | {"rust/duplicate.png": files["rust/0.png"]}))
    monkeypatch.setenv("LEAFBENCH_CACHE", str(tmp_path / "cache"))
    expected = leafbench.audit(".", out=output_directory)
    assert (tmp_path / output_directory / "duplicates.png").exists()
    assert leafbench.audit(".") == expected and expected.classes == CLASS_NAMES


def test_audit_reports_class_with_only_test_images(tmp_path):
    audit = leafbench.audit(write_files(tmp_path, THREE_SPLIT_FILES | create_class_files("test/", 1, ["mildew"])))
    assert [counts["mildew"] for counts in audit.counts.values()] == [0, 0, 1]
    assert [note for note in audit.notes if "mildew" in note] == [audit.notes[-1]]
    assert "No training images for 'mildew'" in audit.notes[-1]


def test_audit_command_escapes_control_characters(tmp_path, capsys):
    files = create_class_files(classes=["\x1b[31mrust", "scab\x07"]) | {"scab\x07/\x1b[2J.png": b""}
    path, output_directory = write_file(tmp_path / "data.zip", encode_zip(files)), tmp_path / "out"
    assert run_cli("audit", "--dataset", path, "--out", output_directory) == 0
    outputs = [capsys.readouterr().out, run_cli("audit", "--dataset", "plantdoc", "--data", "\x1b[31m")]
    outputs += [(output_directory / f"classes.{suffix}").read_text() for suffix in ("md", "csv", "tex")]
    for output in outputs:
        assert "x1b" in output and "\x1b" not in output and "\x07" not in output
