import pytest
import torch
from model_factories import build_model


@pytest.mark.parametrize("parameter_name", ["W", "from_amplitudes.weight"])
@pytest.mark.parametrize("scale_index", range(4))
def test_fa_attention_parameters_receive_gradients(parameter_name, scale_index):
    model, images = build_model("fa_unet").train(), torch.rand(3, 3, 64, 64)
    (gradient,) = torch.autograd.grad(
        model(images).square().sum(), model.attentions[scale_index].get_parameter(parameter_name)
    )
    assert gradient.abs().max() > 1e-7
