"""Runs a model without gradients."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from ..models.classifier import Classifier
from .acceleration.conv_bn_fusion import ConvBnPair, fuse_conv_bn
from .acceleration.cpu_convolution import enable_fast_convolutions
from .batch_loader import BatchLoader
from .device import autocast, convert_memory_format, select_memory_format


def move_to_device(model: Classifier, device: torch.device) -> Classifier:
    """Move `model` to `device`, with its 2-D convolution weights in the memory format for that device."""
    for layer in model.to(device).modules():
        if isinstance(layer, nn.Conv2d):
            layer.weight.data = layer.weight.data.to(memory_format=select_memory_format(device))
    return model


def create_dummy_batch(batch_size: int, image_size: int, device: torch.device) -> Tensor:
    """Return fixed noise, without using the global random state."""
    noise = torch.rand(batch_size, image_size, image_size, 3, generator=torch.Generator().manual_seed(0))
    return convert_memory_format(noise.permute(0, 3, 1, 2).to(device))


def select_inference_batch_size(device: torch.device, image_size: int) -> int:
    """Return a batch size inversely proportional to the image area. Small activations stay in the CPU caches."""
    return max(2, min(256, (8 if device.type == "cpu" else 64) * 224**2 // image_size**2))


@contextmanager
def enter_eval_mode(model: nn.Module, fusable_pairs: Sequence[ConvBnPair] = ()) -> Iterator[None]:
    """Call `model.eval()`, disable gradients and enable the inference fast paths."""
    model.eval()
    with torch.no_grad(), enable_fast_convolutions(model), fuse_conv_bn(list(fusable_pairs)):
        yield


def compute_logits(model: nn.Module, batches: Iterable[Tensor], dtype: torch.dtype = torch.float32) -> Tensor:
    """Return fp32 logits on the CPU, computed under autocast to `dtype`. Call it within `enter_eval_mode`."""
    logits = []
    for images in batches:
        with autocast(images.device, dtype):
            logits.append(model(images).float())
    return torch.cat(logits).cpu()


def supports_image_size(model: nn.Module, image_size: int, device: torch.device) -> bool:
    try:
        with enter_eval_mode(model):
            model(create_dummy_batch(2, image_size, device))
    except (RuntimeError, AssertionError, ValueError):
        return False
    return True


class InferenceSession:
    """A model on a device, with its inference fast paths."""

    def __init__(self, model: Classifier, device: torch.device, fusable_pairs: Sequence[ConvBnPair] = ()) -> None:
        self.model, self.device, self.fusable_pairs = model, device, fusable_pairs

    def iterate_batches(self, loader: BatchLoader) -> Iterator[Tensor]:
        return (images for images, _ in loader(select_inference_batch_size(self.device, loader.reader.size)))

    def predict_batches(self, batches: Iterable[Tensor], dtype: torch.dtype = torch.float32) -> Tensor:
        with enter_eval_mode(self.model, self.fusable_pairs):
            return compute_logits(self.model, batches, dtype)

    def predict(self, loader: BatchLoader, dtype: torch.dtype = torch.float32) -> Tensor:
        """Return the logits of all images of `loader`, in order."""
        return self.predict_batches(self.iterate_batches(loader), dtype)
