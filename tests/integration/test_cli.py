import re
import tomllib

import pandas as pd
import pytest
from training_helpers import build_run_arguments, run_cli

from leafbench import cli
from leafbench.data.sources.registry import SOURCES
from leafbench.profiling.runtimes import EXPORT_RUNTIMES, TORCH_RUNTIMES


def test_version_option_prints_project_version(pytestconfig, capsys):
    project = tomllib.loads((pytestconfig.rootpath / "pyproject.toml").read_text())["project"]
    assert run_cli("--version") == 0
    assert capsys.readouterr().out == f"leafbench {project['version']}\n"


def test_help_names_match_registries():
    assert cli.options.DATASET_NAMES.split(", ") == list(SOURCES)
    assert cli.options.RUNTIME_NAMES.split(", ") == [*TORCH_RUNTIMES, *EXPORT_RUNTIMES]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--models vgg61", "Did you mean vgg16"),
        ("--models ,", "names no model"),
        ("--dataset nowhere", "'nowhere' is not an existing directory"),
        ("--dataset plantdoc --data nowhere", "--data nowhere does not exist"),
        ("--data .", "--data .*--dataset"),
        ("--device tpu", "'tpu' is not available"),
        ("--device cuda:99", "'cuda:99' is not available"),
        ("--epochs 0", "--epochs is 0"),
        ("--batch-size 1", "--batch-size is 1"),
        ("--image-size 99999", "--image-size is 99999"),
        ("--seeds -1", "--seeds is -1"),
        ("--folds 1", "--folds is 1"),
        ("--study all", "Unknown study"),
        ("--study domain-mix", "needs field images"),
        ("--recipe slow", "not a TOML file"),
        ("--models inception_v3 --image-size 40", "inception_v3 fails on RGB images of 40 px"),
        ("--models {file}:tiny,{file}:wrong_shape", r"wrong_shape returns shape \(2, 5\)"),
        ("--models {file}:absent", "has no function 'absent'"),
    ],
)
def test_run_rejects_invalid_option_before_training(options, message, custom_model_file, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert re.match(f"error: .*{message}", run_cli("run", *options.format(file=custom_model_file).split()))
    assert not list(tmp_path.rglob("runs"))


def test_run_reports_failed_models_and_continues(dataset_directory, custom_model_file, tmp_path, capsys):
    function_names = ["non_finite", "out_of_memory", "tiny"]
    arguments = build_run_arguments(dataset_directory, custom_model_file, tmp_path, function_names)
    assert run_cli(*arguments, "--no-photos") == 1
    summary = pd.read_csv(tmp_path / "summary.csv")
    assert summary["accuracy"].notna().tolist() == [False, False, True]
    accuracy_table = (tmp_path / "tables" / "accuracy.md").read_text()
    for text in (capsys.readouterr().out, accuracy_table, " ".join(summary["failure"][:2])):
        assert "NaN" in text and "out of memory" in text
