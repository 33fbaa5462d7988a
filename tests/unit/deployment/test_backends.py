import numpy as np
import pytest
import torch
from torch import nn

from leafbench.deployment.backends.base import Quantization
from leafbench.deployment.backends.registry import BACKENDS, load_export
from leafbench.errors import CorruptRecordError
from leafbench.models.fa_attention import FAAttention, PatchAmplitudes
from leafbench.models.faf_net import FrequencyBranch


class FourierLayers(nn.Module):
    def __init__(self):
        super().__init__()
        self.branch, self.amplitudes, self.attention = FrequencyBranch(3), PatchAmplitudes(), FAAttention(3)

    def forward(self, images):
        return torch.cat([self.branch(images), self.attention(images, self.amplitudes(images)).flatten(1)], 1)


def test_backends_reproduce_fourier_layers(tmp_path):
    torch.manual_seed(0)
    model, images, path = FourierLayers(), torch.rand(3, 3, 19, 19), tmp_path / "model.onnx"
    BACKENDS["onnx"].trace_model(model, 19, "", path)
    for name in ("onnx", "openvino"):
        actual = BACKENDS[name].load_session(path).compute_logits(images.numpy())
        np.testing.assert_allclose(actual, model(images).detach(), atol=1e-4)


@pytest.mark.parametrize(("name", "weights_suffix"), [("onnx", ".onnx"), ("openvino", ".bin")])
def test_load_export_rejects_corrupt_weights(tmp_path, name, weights_suffix):
    backend, model = BACKENDS[name], nn.Sequential(nn.Flatten(), nn.Linear(3 * 8 * 8, 50))
    path = tmp_path / f"model{backend.suffix}"
    backend.trace_model(model, 8, "metadata", tmp_path / "traced.onnx")
    backend.write_model(tmp_path / "traced.onnx", "metadata", path, None)
    assert load_export(path).metadata == "metadata"
    content = bytearray(path.with_suffix(weights_suffix).read_bytes())
    content[len(content) // 2] ^= 1
    path.with_suffix(weights_suffix).write_bytes(content)
    with pytest.raises(CorruptRecordError, match="checksum"):
        load_export(path)


def test_int8_kernels_do_not_saturate(tmp_path):
    # Equal positive weights and bright pixels give the largest products.
    model = nn.Sequential(nn.Conv2d(3, 16, 3), nn.ReLU(), nn.Conv2d(16, 16, 3), nn.ReLU(), nn.Conv2d(16, 2, 4))
    for parameter in model.parameters():
        nn.init.constant_(parameter, 0.1)
    images, path = np.full((1, 3, 8, 8), 0.9, np.float32), tmp_path / "model.onnx"
    BACKENDS["onnx"].trace_model(model, 8, "", tmp_path / "traced.onnx")
    BACKENDS["onnx"].write_model(tmp_path / "traced.onnx", "", path, Quantization(images, 0))
    for backend in BACKENDS.values():
        actual = backend.load_session(path).compute_logits(images)
        np.testing.assert_allclose(actual, model(torch.from_numpy(images)).detach(), rtol=0.03)
