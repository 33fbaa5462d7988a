from leafbench.config.run_options import RunOptions
from leafbench.experiments.planner import build_plan


def test_build_plan_selects_frozen_default_model_for_best_recipe(dataset_directory):
    plan = build_plan(RunOptions(dataset=str(dataset_directory), recipe="best", image_size=32))
    assert [run.model.name for run in plan.runs] == ["dinov2_large_pool"]
