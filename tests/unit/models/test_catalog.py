import pytest
import torch
from model_factories import build_model
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.nn import functional as F

from leafbench.models.catalog import BUILTIN_MODELS
from leafbench.runtime.acceleration.cpu_convolution import enable_fast_convolutions
from leafbench.runtime.inference import move_to_device

CPU = torch.device("cpu")
TRAINABLE_SPECS = [spec for spec in BUILTIN_MODELS if spec.builder]


@pytest.mark.parametrize("spec", TRAINABLE_SPECS, ids=lambda spec: spec.name)
def test_builtin_model_has_all_gradients_and_fits_batch(spec):
    size = 75 if spec.name == "inception_v3" else 28 if "dinov2" in spec.name else 64 if "net" in spec.name else 32
    model = move_to_device(build_model(spec.name, 2, size), CPU).train()
    labels = torch.tensor([0, 1, 0, 1])
    images = 0.3 * torch.rand(4, 3, size, size) + 0.7 * F.one_hot(labels, 3).view(4, 3, 1, 1)
    optimizer = torch.optim.Adam(model.parameters(), 2e-4, fused=True)
    with enable_fast_convolutions(model):
        for step in range(40):
            logits, health_logits = model.forward_training(images, images)
            loss = F.cross_entropy(logits, labels)
            if step and loss < 0.45 and torch.equal(logits.argmax(1), labels):
                return
            optimizer.zero_grad()
            (loss if health_logits is None else loss + F.cross_entropy(health_logits, labels)).backward()
            assert not [name for name, parameter in model.named_parameters() if parameter.grad is None]
            optimizer.step()
    pytest.fail(f"Model did not fit the batch in 40 steps: loss={loss:.2f}")


@pytest.mark.parametrize("name", ["faf_net", "fa_unet", "hssnet", "yolov5_ca", "dinov2_small", "dinov2_small_pool"])
def test_builtin_model_runs_under_cuda_autocast(name):
    """CUDA autocast has different casting rules from CPU autocast. Fake tensors apply them without a GPU."""
    model = build_model(name)
    with FakeTensorMode(allow_non_fake_inputs=True), torch.no_grad():
        weights = {
            key: torch.empty(tensor.shape, dtype=tensor.dtype, device="cuda")
            for key, tensor in model.state_dict().items()
        }
        torch.set_autocast_enabled("cuda", True)
        try:
            logits = torch.func.functional_call(model, weights, torch.empty(2, 3, 64, 64, device="cuda"))
        finally:
            torch.set_autocast_enabled("cuda", False)
    assert (logits.shape, logits.dtype) == ((2, 3), torch.float16)
