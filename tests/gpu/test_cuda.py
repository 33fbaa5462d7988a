"""Tests of the CUDA code paths. They are skipped without a GPU."""

from dataclasses import replace

import pandas as pd
import pytest
import torch
from model_factories import build_model
from training_helpers import RUN_PATH, load_dataset, read_json

import leafbench
from leafbench.config.recipe_presets import FAF_NET_PAPER
from leafbench.models.catalog import BUILTIN_MODELS
from leafbench.runtime.acceleration.cuda_graph import WARMUP_ITERATIONS, CudaGraphRunner
from leafbench.runtime.inference import create_dummy_batch
from leafbench.training import trainer
from leafbench.training.train_step import TrainStep

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

CUDA = torch.device("cuda")
IMAGE_SIZE = 96


@pytest.fixture(scope="module")
def dataset(dataset_directory):
    return load_dataset(dataset_directory, IMAGE_SIZE)


def test_cuda_graph_output_matches_eager_output():
    model = build_model("faf_net").cuda().eval()
    runner = CudaGraphRunner(model)
    with torch.no_grad():
        for batch_size in [1] * 5 + [2] * 5:
            images = torch.rand(batch_size, 3, 64, 64, device="cuda")
            torch.testing.assert_close(runner(images), model(images))


@pytest.mark.parametrize(
    ("name", "dtype"),
    [(spec.name, torch.bfloat16) for spec in BUILTIN_MODELS if spec.builder] + [("resnet18", torch.float16)],
)
def test_cuda_graph_gradients_match_eager_gradients(dataset, name, dtype, monkeypatch):
    monkeypatch.setattr("leafbench.training.train_step.select_autocast_dtype", lambda _: dtype)
    model = build_model(name, image_size=IMAGE_SIZE)
    recipe = replace(FAF_NET_PAPER, image_size=IMAGE_SIZE, batch_size=8)
    step = TrainStep(model, recipe, dataset, CUDA, pretrained=False, use_cutmix=True)
    step.scaler = torch.amp.GradScaler(init_scale=4.0, enabled=dtype == torch.float16)
    step.prepare_compiled_step(100)

    def compute_loss_and_gradient(seed, batch_size=8):
        torch.manual_seed(seed)
        images, labels = create_dummy_batch(batch_size, IMAGE_SIZE, CUDA), torch.arange(batch_size, device=CUDA) % 3
        loss = step.accumulate_gradients(images, labels, IMAGE_SIZE)
        gradients = [parameter.grad.flatten() for parameter in model.parameters() if parameter.grad is not None]
        return loss.item(), torch.cat(gradients)

    with step.enter_train_mode():
        for seed, batch_size in enumerate([8] * (WARMUP_ITERATIONS + 1) + [5]):
            compute_loss_and_gradient(seed, batch_size)
            step.update_parameters(1e-4)
        assert step.optimized_forward_backward.capture
        actual_loss, actual_gradient = compute_loss_and_gradient(9)
        model.zero_grad()
        step.optimized_forward_backward = None
        expected_loss, expected_gradient = compute_loss_and_gradient(9)
    assert actual_loss == pytest.approx(expected_loss, rel=1e-3)
    assert (actual_gradient - expected_gradient).norm() < 0.05 * expected_gradient.norm()


@pytest.mark.parametrize(
    ("batch_size", "micro_batch_size", "expected"), [(8, 0, True), (8, 4, False), (65_536, 65_536, False)]
)
def test_cuda_graph_requires_memory_for_two_batches(dataset, batch_size, micro_batch_size, expected):
    model = build_model("vgg16", image_size=IMAGE_SIZE)
    recipe = replace(FAF_NET_PAPER, image_size=IMAGE_SIZE, batch_size=batch_size, micro_batch=micro_batch_size)
    step = TrainStep(model, recipe, dataset, CUDA, pretrained=False, use_cutmix=False)
    step.prepare_compiled_step(100)
    assert isinstance(step.optimized_forward_backward, CudaGraphRunner) == expected


def test_cuda_run_predictions_reproduce_on_both_devices(run_tiny_study, dataset_directory, tmp_path, skip_report):
    options = {"models": "fa_unet", "recipe": "quick", "image_size": IMAGE_SIZE, "epochs": 12}
    summary = run_tiny_study(**options, device="cuda", out=tmp_path)
    assert summary["accuracy"][0] > 0.8 and summary["trained_on"][0].startswith("cuda")
    run_directory = tmp_path / "runs/fa_unet/seed-0"
    expected = pd.read_csv(run_directory / "predictions.csv")
    image_paths = [dataset_directory / name for name in expected["image"]]
    for device in ("cuda", "cpu"):
        actual = leafbench.load(run_directory, device=device).predict(image_paths)
        assert actual["predicted"].tolist() == expected["predicted"].tolist()


def test_cuda_run_resumes_and_serves_as_teacher(
    run_tiny_study, interrupt_at_epoch, tmp_path, skip_report, monkeypatch, capsys
):
    monkeypatch.setattr(trainer, "select_checkpoint_interval", lambda _: 0)
    run_tiny_study(out=tmp_path / "uninterrupted", device="cuda")
    with interrupt_at_epoch(3):
        run_tiny_study(out=tmp_path / "resumed", device="cuda")
    run_tiny_study(out=tmp_path / "resumed", device="cuda")
    assert "Resuming after epoch 2" in capsys.readouterr().err
    expected, actual = (read_json(tmp_path / name / RUN_PATH / "run.json") for name in ("uninterrupted", "resumed"))
    assert actual["history"][-1]["val_loss"] == pytest.approx(expected["history"][-1]["val_loss"], rel=0.01)
    summary = run_tiny_study(out=tmp_path / "student", device="cuda", teacher=tmp_path / "resumed" / RUN_PATH)
    assert summary["status"][0] == "ok"


@pytest.mark.parametrize(
    ("name", "expected"), [("timm:resnet18", True), ("{file}:tiny", True), ("{file}:branching", False)]
)
def test_cuda_graph_captures_other_models_only_if_static(dataset, custom_model_file, name, expected):
    model = build_model(name.format(file=custom_model_file), image_size=IMAGE_SIZE)
    recipe = replace(FAF_NET_PAPER, image_size=IMAGE_SIZE, batch_size=8)
    step = TrainStep(model, recipe, dataset, CUDA, pretrained=False, use_cutmix=False)
    step.prepare_compiled_step(100)
    assert isinstance(step.optimized_forward_backward, CudaGraphRunner) == expected
    with step.enter_train_mode():
        for _ in range(5):
            loss = step.accumulate_gradients(
                torch.rand(8, 3, 96, 96, device=CUDA), torch.arange(8, device=CUDA) % 3, 96
            )
    assert loss.isfinite()


def test_cuda_jobs_share_device(run_tiny_study, tmp_path):
    summary = run_tiny_study(out=tmp_path, device="cuda", seeds=2, jobs=2)
    assert summary["status"][0] == "ok" and summary["trained_on"][0].startswith("cuda")
    assert read_json(tmp_path / RUN_PATH / "run.json")["training"]["job_count"] == 2
