"""A network from a user's file is trained exactly as the same network from timm."""

import pandas as pd
import pytest
import timm
import torch
from factories import write_file
from safetensors.torch import load_file

import leafbench
from leafbench import LeafbenchError
from leafbench.storage.run_store import RunStore

pytestmark = pytest.mark.usefixtures("skip_report", "mock_pretrained_weights")

# This architecture has BatchNorm, and its weights expect a normalization other than ImageNet's.
TAG = "test_efficientnet"
MODEL_SOURCE = f"""
import timm
import torch
from torch import nn

def whole(num_classes):
    return timm.create_model("{TAG}", pretrained=True, num_classes=num_classes)

def composed(num_classes):
    backbone = timm.create_model("{TAG}", pretrained=True, num_classes=0)
    return nn.Sequential(backbone, nn.Linear(backbone.num_features, num_classes))

class Gated(nn.Module):
    def __init__(self, num_classes, reduction=2, loss_weight=0.0):
        super().__init__()
        self.backbone, self.loss_weight = timm.create_model("{TAG}", pretrained=True, num_classes=0), loss_weight
        width = self.backbone.num_features
        self.gate = nn.Sequential(nn.Linear(width, width // reduction), nn.Linear(width // reduction, width))
        self.auxiliary, self.head = nn.Linear(width, num_classes), nn.Linear(width, num_classes)

    def forward(self, images, target_probabilities=None):
        features = self.backbone(images)
        logits = self.head(features * self.gate(features).sigmoid())
        if target_probabilities is None:
            return logits
        return logits, self.loss_weight * nn.functional.cross_entropy(self.auxiliary(features), target_probabilities)

class TupleInTraining(nn.Sequential):
    def forward(self, images):
        logits = super().forward(images)
        return (logits, logits) if self.training else logits

def tuple_in_training(num_classes):
    return TupleInTraining(whole(num_classes))

def softmax_output(num_classes):
    return nn.Sequential(whole(num_classes), nn.Softmax(1))
"""


@pytest.fixture
def mock_pretrained_weights(monkeypatch):
    """Give every timm model the same "pretrained" backbone and, as timm does, a randomly initialized classifier."""
    create_model = timm.create_model
    with torch.random.fork_rng():
        torch.manual_seed(0)
        backbone = create_model(TAG, num_classes=0)
        for parameter in backbone.parameters():
            parameter.data += 0.05 * torch.randn_like(parameter)
        for _ in range(30):
            backbone(torch.randn(8, 3, 32, 32))

    def create_offline(tag, pretrained, num_classes, **_):
        model = create_model(tag, num_classes=num_classes)
        model.pretrained_cfg |= {"mean": (0.5,) * 3, "std": (0.5,) * 3}
        model.load_state_dict(backbone.state_dict() if pretrained else {}, strict=False)
        return model

    monkeypatch.setattr(timm, "create_model", create_offline)


@pytest.fixture
def model_file(tmp_path):
    return write_file(tmp_path / "nets.py", MODEL_SOURCE.encode())


def read_runs(directory):
    return {run.path.parent.name: run for run in RunStore(directory).list_finished_runs()}


@pytest.mark.parametrize(
    "options", [{"recipe": "quick"}, {"recipe": "paper", "set": {"cutmix_probability": 1.0}}, {"recipe": "best"}]
)
def test_custom_model_matches_timm_model(run_tiny_study, model_file, dataset_directory, tmp_path, options):
    run_tiny_study(
        models=f"timm:{TAG},{model_file}:whole,{model_file}:composed", epochs=2, out=tmp_path / "out", **options
    )
    runs = read_runs(tmp_path / "out")
    expected = runs.pop(f"timm_{TAG}")
    assert len(runs) == 2
    for run in runs.values():
        assert (run.path / "predictions.csv").read_text() == (expected.path / "predictions.csv").read_text()
        settings = run.read_record().settings
        assert (settings.initialization, settings.cutmix) == ("pretrained", "set" in options)
        predictions = leafbench.load(run.path).predict(dataset_directory / "test")
        stored = pd.read_csv(run.path / "predictions.csv")
        assert predictions["confidence"].tolist() == pytest.approx(stored["confidence"].tolist(), abs=1e-3)
    assert "module.classifier.weight" in load_file(runs["nets.py_whole"].weights_path)


@pytest.mark.parametrize("recipe", ["quick", "best"])
def test_custom_model_takes_arguments_and_returns_auxiliary_loss(run_tiny_study, model_file, tmp_path, recipe):
    variants = "".join(
        f'[[variants]]\nname = "{name}"\nmodel = "nets.py:Gated"\nmodel_arguments = {{ {arguments} }}\n'
        for name, arguments in (("plain", "reduction = 4"), ("auxiliary", "reduction = 4, loss_weight = 0.5"))
    )
    study = write_file(tmp_path / "gate.toml", variants.encode())
    run_tiny_study(models=None, study=study, recipe=recipe, epochs=1, out=tmp_path / "out", set={"weight_decay": 0.0})
    runs = read_runs(tmp_path / "out")
    plain, auxiliary = (load_file(runs[name].weights_path) for name in ("plain", "auxiliary"))
    assert plain["module.gate.0.weight"].shape == (64, 256)
    assert not torch.equal(plain["module.auxiliary.weight"], auxiliary["module.auxiliary.weight"])
    is_frozen = torch.equal(plain["module.backbone.conv_head.weight"], auxiliary["module.backbone.conv_head.weight"])
    assert is_frozen == (recipe == "best")
    assert leafbench.load(runs["auxiliary"].path).metadata.classes == ["healthy", "rust", "scab"]


def test_no_pretrained_resets_loaded_weights(run_tiny_study, model_file, tmp_path):
    run_tiny_study(models=f"{model_file}:whole", pretrained=False, epochs=1, out=tmp_path / "out")
    run = read_runs(tmp_path / "out")["nets.py_whole"]
    loaded = timm.create_model(TAG, pretrained=True, num_classes=0).conv_head.weight
    weights = torch.stack([load_file(run.weights_path)["module.conv_head.weight"].flatten(), loaded.detach().flatten()])
    assert run.read_record().settings.initialization == "random" and abs(weights.corrcoef()[0, 1]) < 0.1


@pytest.mark.parametrize(
    ("function", "message"), [("softmax_output", "remove the final softmax"), ("tuple_in_training", "in training mode")]
)
def test_invalid_output_is_rejected_before_training(run_tiny_study, model_file, tmp_path, function, message):
    with pytest.raises(LeafbenchError, match=message):
        run_tiny_study(models=f"{model_file}:{function}", out=tmp_path / "out")
    assert not (tmp_path / "out" / "runs").exists()
