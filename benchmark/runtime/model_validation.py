"""Checks a model's output on a dummy batch."""

import torch

from ..errors import LeafbenchError
from ..models.classifier import Classifier
from .device import is_out_of_memory
from .inference import create_dummy_batch, enter_eval_mode, move_to_device


def compute_dummy_logits(name: str, model: Classifier, image_size: int) -> torch.Tensor:
    """Return the output for two images on the CPU. `name` identifies the model in errors."""
    cpu = torch.device("cpu")
    try:
        with enter_eval_mode(model):
            output = move_to_device(model, cpu)(create_dummy_batch(2, image_size, cpu))
    except Exception as error:
        if is_out_of_memory(error):
            raise
        cause = str(error).partition("\n")[0]
        remedy = "Use .reshape: images are channels-last" if "view size" in cause else "Try another --image-size"
        raise LeafbenchError(f"{name} fails on RGB images of {image_size} px ({cause}). {remedy}.") from error
    if not isinstance(output, torch.Tensor):
        raise LeafbenchError(f"{name} returns a {type(output).__name__}. It must return one tensor of logits.")
    return output


def check_model_output(name: str, model: Classifier, num_classes: int, image_size: int) -> None:
    logits = compute_dummy_logits(name, model, image_size)
    if (shape := tuple(logits.shape)) != (2, num_classes):
        raise LeafbenchError(
            f"{name} returns shape {shape} for 2 images. It must return logits of shape (2, {num_classes})."
        )


def check_training_output(name: str, model: Classifier, num_classes: int, image_size: int) -> None:
    """Reject outputs on which training would fail or silently learn little. This updates BatchNorm's statistics."""
    images, targets = create_dummy_batch(2, image_size, torch.device("cpu")), torch.eye(2, num_classes)
    _check_not_probabilities(name, compute_dummy_logits(name, model, image_size))
    with torch.no_grad():
        output: object = model.train().forward_training(images, images, targets)[0]
    if not isinstance(output, torch.Tensor):
        raise LeafbenchError(
            f"{name} returns a {type(output).__name__} in training mode. It must return one tensor of logits, or "
            "(logits, loss) with a scalar auxiliary loss."
        )
    _check_not_probabilities(name, output)


def _check_not_probabilities(name: str, output: torch.Tensor) -> None:
    if (output >= 0).all() and torch.allclose(output.float().sum(1), torch.ones(2), atol=1e-4):
        raise LeafbenchError(f"{name} returns probabilities. It must return logits: remove the final softmax.")
