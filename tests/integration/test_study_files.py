import pytest
from factories import CUSTOM_MODEL_SOURCE, write_file

from leafbench import LeafbenchError
from leafbench.config.run_options import RunOptions
from leafbench.experiments.planner import build_plan
from leafbench.storage.run_store import RunStore

pytestmark = pytest.mark.usefixtures("skip_report")

VARIANTS = """
[[variants]]
name = "small"
title = "Small"
model = "nets.py:tiny"

[[variants]]
model = "nets.py:wider"

[[contrasts]]
name = "Width"
treatment = "nets.py:wider"
baseline = "small"
"""


@pytest.fixture
def write_study(tmp_path):
    write_file(tmp_path / "project/nets.py", CUSTOM_MODEL_SOURCE.encode())
    return lambda axes: write_file(tmp_path / "project/mine.toml", (axes + VARIANTS).encode())


def test_axes_multiply_and_share_one_table(run_tiny_study, write_study, tmp_path):
    study = write_study('recipes = ["quick", "paper"]\nimage_sizes = [32, 48]')
    summary = run_tiny_study(study=study, models="small", image_size=None, epochs=1, out=tmp_path / "out").set_index(
        "model"
    )
    assert list(summary.index) == [f"small-{recipe}-{size}px" for recipe in ("quick", "paper") for size in (32, 48)]
    assert summary.loc["small-paper-48px", ["title", "recipe", "image_size"]].tolist() == [
        "Small, paper, 48 px",
        "paper",
        48,
    ]
    assert summary.loc["small-paper-48px", "macs"] == 23 * 23 * 8 * 27 + 24
    assert summary.loc["small-quick-32px", "macs"] == 15 * 15 * 8 * 27 + 24


def test_added_axis_reuses_existing_runs(run_tiny_study, write_study, tmp_path, capsys):
    run_tiny_study(study=write_study(""), models=None, epochs=1, out=tmp_path / "out")
    summary = run_tiny_study(
        study=write_study("train_fractions = [0.5, 1]"), models=None, epochs=1, out=tmp_path / "out"
    )
    assert "Pending runs: 2 of 4" in capsys.readouterr().err
    assert summary["train_fraction"].tolist() == [0.5, 1, 0.5, 1]
    study = RunStore(tmp_path / "out").read_study()
    assert [variant.train_image_count for variant in study.variants] == [27, 54, 27, 54]
    assert [(c.treatment, c.baseline) for c in study.contrasts] == [
        (f"nets.py:wider-train{percent}", f"small-train{percent}") for percent in (50, 100)
    ]


def test_scratch_models_get_longer_schedule_unless_epochs_is_set(dataset_directory):
    def plan_epochs(**options):
        options |= {
            "dataset": str(dataset_directory),
            "models": ["resnet50", "fa_unet"],
            "image_size": 32,
            "device": "cpu",
        }
        return [run.recipe.epochs for run in build_plan(RunOptions(**options)).runs]

    pretrained, scratch = plan_epochs()
    assert pretrained == 22 and scratch > 4 * pretrained
    assert plan_epochs(pretrained=False) == [scratch, scratch]
    assert plan_epochs(epochs=5) == plan_epochs(set={"epochs": 5}) == [5, 5]


def test_cutmix_override_applies_to_all_but_ablation_baseline(dataset_directory):
    def plan_cutmix(**options):
        options |= {"dataset": str(dataset_directory), "models": ["efficientnet_b3", "faf_net"], "image_size": 32}
        return [run.settings.cutmix for run in build_plan(RunOptions(**options)).runs]

    assert plan_cutmix() == plan_cutmix(study="faf-ablation", set={"cutmix_probability": 1.0}) == [False, True]
    assert plan_cutmix(set={"cutmix_probability": 1.0}) == [True, True]


def test_different_runs_with_one_name_are_rejected(run_tiny_study, write_study, tmp_path):
    write_file(tmp_path / "project/quick.toml", b"learning_rate = 0.1")
    with pytest.raises(LeafbenchError, match="Two different runs"):
        run_tiny_study(study=write_study('recipes = ["quick", "quick.toml"]'), models=None, out=tmp_path / "out")
