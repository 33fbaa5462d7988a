from dataclasses import replace

import pandas as pd
import pytest
import torch
from factories import TINTS, create_class_files, write_files
from torch import nn
from training_helpers import read_json

import leafbench
from leafbench.analysis.evaluation import load_evaluation_results
from leafbench.analysis.loading import load_results
from leafbench.analysis.summary import build_summary
from leafbench.experiments.run_spec import RunSpec
from leafbench.models import registry
from leafbench.models.classifier import Classifier
from leafbench.report.tables.significance import build_contrast_table
from leafbench.report.tables.study import build_study_tables
from leafbench.storage.run_store import RunStore

pytestmark = pytest.mark.usefixtures("skip_report")


class FixedAccuracyClassifier(Classifier):
    """Predicts the first `correct_class_count` of the three classes correctly and the others wrongly."""

    def __init__(self, correct_class_count):
        super().__init__()
        self.unused_head = nn.Linear(3, 3)
        self.register_buffer("tints", torch.tensor(list(TINTS.values())) / 255)
        predictions = [label if label < correct_class_count else (label + 1) % 3 for label in range(3)]
        self.register_buffer("logits_by_class", 5 * torch.eye(3)[predictions])

    def forward(self, images):
        mean_colors = images.mean((2, 3))
        labels = (mean_colors[:, None] - self.tints).square().sum(2).argmin(1)
        # The zero term gives the loss a gradient.
        return self.logits_by_class[labels] + 0 * self.unused_head(mean_colors)


def replace_builder(monkeypatch, name, builder):
    monkeypatch.setitem(registry._builtin_specs, name, replace(registry.get_model(name), builder=builder))


@pytest.fixture
def tiny_builtin_models(custom_model_file, monkeypatch):
    """Replace each built-in architecture with `tiny`, and disable the diagnostics stage."""
    builder = registry.get_model(f"{custom_model_file}:tiny").builder
    monkeypatch.setattr(RunSpec, "computes_diagnostics", False)
    for name, spec in registry._builtin_specs.items():
        replace_builder(monkeypatch, name, spec.builder and builder)


def build_tables(output_directory):
    results = load_results(RunStore(output_directory))
    return {table.name: table.frame for table in build_study_tables(results, build_summary(results))}


@pytest.mark.parametrize(
    ("study", "correct_class_counts", "expected_class_gains"),
    [
        (
            "faf-ablation",
            {"efficientnet_b3": 0, "b3_cutmix": 1, "b3_cutmix_fft": 2, "b3_cutmix_aux": 0, "faf_net": 3},
            [1, 1, -1, 2, 3],
        ),
        ("fa-unet-ablation", {"unet_unaugmented": 1, "unet": 2, "unet_attention": 0, "fa_unet": 3}, [1, -2, 3]),
    ],
)
def test_ablation_reports_gain_of_each_component(
    run_tiny_study, tiny_builtin_models, tmp_path, monkeypatch, study, correct_class_counts, expected_class_gains
):
    for name, count in correct_class_counts.items():
        replace_builder(monkeypatch, name, lambda count=count, **_: FixedAccuracyClassifier(count))
    summary = run_tiny_study(study=study, models=None, epochs=1, out=tmp_path / "out")
    assert summary["model"].tolist() == list(correct_class_counts)
    assert (3 * summary["accuracy"]).tolist() == pytest.approx(list(correct_class_counts.values()))
    assert (3 * build_tables(tmp_path / "out")["gains"]["gain"]).tolist() == pytest.approx(expected_class_gains)


def test_ensemble_cost_is_sum_of_member_costs(run_tiny_study, tiny_builtin_models, tmp_path):
    summary = run_tiny_study(study="fa-unet-comparison", models=None, epochs=1, out=tmp_path / "out").set_index("model")
    assert summary.loc["pddnet_lve", "macs"] == 8 * summary.loc["vgg16", "macs"]
    assert summary["title"][["pddnet_lve", "vgg16"]].tolist() == ["PDDNet-LVE†", "VGG16"]
    assert (summary["status"] == "ok").all()


@pytest.mark.parametrize(("study", "models"), [("fa-unet-comparison", "pddnet_lve"), ("fa-unet-ablation", None)])
def test_evaluation_on_own_dataset_reproduces_ensembles_and_contrasts(
    run_tiny_study, tiny_builtin_models, dataset_directory, tmp_path, monkeypatch, study, models
):
    monkeypatch.setattr("leafbench.experiments.evaluate.evaluation.build_report", lambda *_, **__: None)
    expected = run_tiny_study(study=study, models=models, epochs=1, out=tmp_path / "study")
    actual = leafbench.evaluate(tmp_path / "study", dataset_directory, photos=False, out=tmp_path / "evaluation")
    pd.testing.assert_frame_equal(actual[expected.columns], expected, atol=1e-5)
    results = [load_results(RunStore(tmp_path / "study")), load_evaluation_results(RunStore(tmp_path / "evaluation"))]
    pd.testing.assert_frame_equal(*(build_contrast_table(item).frame for item in results))


def test_study_reuses_run_of_sibling_study(run_tiny_study, tiny_builtin_models, tmp_path, capsys):
    run_tiny_study(models="faf_net", out=tmp_path / "first")
    run_tiny_study(study="faf-ablation", models="faf_net,b3_cutmix", out=tmp_path / "second")
    assert "Pending runs: 1 of 2" in capsys.readouterr().err
    first, second = (tmp_path / name / "runs/faf_net/seed-0/run.json" for name in ("first", "second"))
    assert first.read_text() == second.read_text()


def test_study_does_not_reuse_sibling_run_without_weights(run_tiny_study, tiny_builtin_models, tmp_path, capsys):
    first, second = (tmp_path / name / "runs/faf_net/seed-0/model.safetensors" for name in ("first", "second"))
    run_tiny_study(models="faf_net", out=tmp_path / "first")
    expected_weights = first.read_bytes()
    first.unlink()
    capsys.readouterr()
    run_tiny_study(study="faf-ablation", models="faf_net", out=tmp_path / "second")
    assert "Pending runs: 1 of 1" in capsys.readouterr().err
    assert second.read_bytes() == expected_weights


def test_domain_mix_ranks_by_field_accuracy_and_reports_mixed_accuracy(run_tiny_study, tiny_builtin_models, tmp_path):
    field_classes = ["Apple leaf", "Tomato leaf"]
    field_files = create_class_files("train/", 10, field_classes) | create_class_files("test/", 3, field_classes)
    laboratory_files = create_class_files("", 60, ["Apple___healthy", "Tomato_healthy", "Potato___healthy"])
    local_paths = [
        write_files(tmp_path / "field", field_files),
        f"plantvillage={write_files(tmp_path / 'laboratory', laboratory_files)}",
    ]
    summary = run_tiny_study(
        dataset="plantdoc", data=local_paths, study="domain-mix", models=None, out=tmp_path / "out"
    )
    row = build_tables(tmp_path / "out")["domain_mix"].iloc[0]
    predictions = pd.read_csv(tmp_path / "out/runs/faf_net-field25/seed-0/predictions.csv")
    is_correct, is_field = predictions.label == predictions.predicted, predictions.image.str.startswith("plantdoc/")
    field_accuracy, laboratory_accuracy = is_correct[is_field].mean(), is_correct[~is_field].mean()
    assert (row.field, row.mixed) == pytest.approx((field_accuracy, 0.25 * field_accuracy + 0.75 * laboratory_accuracy))
    assert (summary["test_images"][0], summary["accuracy"][0]) == pytest.approx((6, field_accuracy))


def test_cross_validation_tests_each_image_once(run_tiny_study, dataset_directory, tmp_path):
    assert run_tiny_study(folds=3, out=tmp_path / "out")["test_images"][0] == 78
    predictions = pd.concat(map(pd.read_csv, tmp_path.glob("out/runs/*/seed-0/fold-*/predictions.csv")))
    expected = [path.relative_to(dataset_directory).as_posix() for path in dataset_directory.rglob("*.png")]
    assert sorted(predictions["image"]) == sorted(expected)


def test_demo_is_marked_synthetic_and_uses_no_pretrained_weights(run_tiny_study, tmp_path):
    summary = run_tiny_study(dataset="demo", models="timm:test_resnet", epochs=1, out=tmp_path / "out")
    record = read_json(next(tmp_path.rglob("run.json")))
    assert summary["synthetic"].all() and record["synthetic"] and not record["settings"]["pretrained"]
    assert "SYNTHETIC" in summary.attrs["answer"][0] and "SYNTHETIC" in summary.attrs["overview"]


def test_tensorboard_logs_each_epoch(run_tiny_study, tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    run_tiny_study(tensorboard=True, out=tmp_path / "out")
    events = EventAccumulator(str(next(tmp_path.rglob("tensorboard")))).Reload()
    assert [event.step for event in events.Scalars("val/accuracy")] == [1, 2, 3]
