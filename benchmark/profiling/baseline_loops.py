"""Plain and tuned PyTorch training loops, the baselines of the training throughput comparison.

Both follow FAF-Net's recipe, with per-image augmentation.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from joblib import cpu_count
from PIL import Image
from timm.data.loader import create_loader
from torch import Tensor, nn
from torch.nn import functional as F
from torch.utils.data import DataLoader
from torchvision import transforms
from torchvision.datasets import ImageFolder

from ..config.recipe import Recipe
from ..runtime.device import autocast, select_memory_format

Batch = tuple[Tensor, Tensor]


def _select_worker_count() -> int:
    """Return the number of loader workers: 0 on up to two cores, where they would compete with the model."""
    return 0 if cpu_count() <= 2 else min(8, int(cpu_count()) // 2)


def _get_worker_options() -> dict[str, Any]:
    """Return the loader's worker arguments. Persistent workers avoid reimporting torch in every epoch."""
    worker_count = _select_worker_count()
    return {"num_workers": worker_count, "persistent_workers": worker_count > 0}


def _repeat_forever(loader: Any) -> Iterator[Batch]:
    while True:
        yield from loader


def iterate_plain_batches(directory: str, recipe: Recipe) -> Iterator[Batch]:
    """Return an infinite iterator of batches from a torchvision pipeline over the class directories."""
    augmentations = [
        transforms.RandomResizedCrop(recipe.image_size, (recipe.min_crop_area, 1)),
        transforms.RandomHorizontalFlip(),
        transforms.ColorJitter(recipe.brightness, recipe.contrast, recipe.saturation, recipe.hue),
        transforms.ToTensor(),
    ]
    dataset = ImageFolder(directory, transforms.Compose(augmentations))
    loader = DataLoader(dataset, recipe.batch_size, shuffle=True, drop_last=True, **_get_worker_options())
    return _repeat_forever(loader)


def iterate_tuned_batches(directory: str, recipe: Recipe, device: torch.device) -> Iterator[Batch]:
    """Return an infinite iterator of batches from timm's prefetching loader over the class directories."""
    jitter: Any = (recipe.brightness, recipe.contrast, recipe.saturation, recipe.hue)
    loader = create_loader(
        ImageFolder(directory),
        (3, recipe.image_size, recipe.image_size),
        recipe.batch_size,
        is_training=True,
        scale=(recipe.min_crop_area, 1),
        color_jitter=jitter,
        mean=(0, 0, 0),  # the models normalize their own inputs
        std=(1, 1, 1),
        pin_memory=device.type == "cuda",
        device=device,
        **_get_worker_options(),
    )
    return _repeat_forever(loader)


def build_step_function(
    model: nn.Module, device: torch.device, dtype: torch.dtype, *, tuned: bool
) -> Callable[[Batch], None]:
    """Return a function that runs one Adam step. `tuned` enables channels-last inputs and the fused optimizer."""
    memory_format = select_memory_format(device) if tuned else torch.contiguous_format
    optimizer = torch.optim.Adam(model.train().parameters(), 6e-4, fused=tuned or None)

    def run_step(batch: Batch) -> None:
        images, labels = batch
        with autocast(device, dtype):
            logits = model(images.to(device).contiguous(memory_format=memory_format))
            loss = F.cross_entropy(logits, labels.to(device))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

    return run_step


def decode_one_by_one(paths: list[str], size: int) -> None:
    """Decode and resize each image sequentially with Pillow, discarding the results."""
    for path in paths:
        with Image.open(path) as image:
            np.asarray(image.convert("RGB").resize((size, size), Image.Resampling.BILINEAR))
