import logging

import pytest

from leafbench.config.run_options import RunOptions
from leafbench.experiments.planner import build_plan
from leafbench.experiments.preflight import log_plan


@pytest.mark.parametrize(
    ("models", "expected"),
    [("fa_unet", "random"), ("fa_unet,vgg16", "pretrained or random"), ("{file}:tiny", "random")],
)
def test_log_plan_states_weight_initialization(models, expected, dataset_directory, custom_model_file, caplog):
    names = models.format(file=custom_model_file).split(",")
    with caplog.at_level(logging.INFO, "leafbench"):
        log_plan(build_plan(RunOptions(dataset=str(dataset_directory), models=names, image_size=32)), [])
    assert f", {expected} weights)" in caplog.text
