"""Loads batches from the image cache, either from a copy in GPU memory or through prefetch threads."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from ..data.dataset import Dataset
from ..data.splits import Indices
from ..utils.concurrency import map_in_threads
from .device import get_total_memory
from .image_ops import to_float

MAX_RESIDENT_MEMORY_FRACTION = 0.25
_UPLOAD_BATCH_SIZE = 256


def split_into_batches(image_count: int, batch_size: int) -> list[slice]:
    """Return consecutive slices that cover `image_count` images.

    A final batch of one image is merged into the preceding batch, because BatchNorm requires at least two.
    """
    starts = list(range(0, max(1, image_count - 1), batch_size))
    return [slice(start, end) for start, end in zip(starts, [*starts[1:], image_count], strict=True)]


class BatchLoader:
    """Yields the images of `dataset` at `image_indices`, with their labels, on `device`.

    If `resident` is true, all images are copied to the device once. The default does so on CUDA devices when they
    need less than `MAX_RESIDENT_MEMORY_FRACTION` of the total memory.
    """

    def __init__(
        self, dataset: Dataset, image_indices: Indices, device: torch.device, resident: bool | None = None
    ) -> None:
        self.reader, self.image_indices, self.device = dataset.images, image_indices, device
        self.labels = torch.from_numpy(dataset.labels[image_indices]).to(device)
        shape = (len(image_indices), self.reader.size, self.reader.size, 3)
        if resident is None:
            resident = device.type == "cuda" and bool(
                np.prod(shape) < MAX_RESIDENT_MEMORY_FRACTION * get_total_memory(device)
            )
        self.resident_pixels = torch.empty(shape, dtype=torch.uint8, device=device) if resident else None
        if self.resident_pixels is not None:
            batch_slices = split_into_batches(len(image_indices), _UPLOAD_BATCH_SIZE)
            batches = self._stream_batches([image_indices[batch_slice] for batch_slice in batch_slices])
            for batch_slice, pixels in zip(batch_slices, batches, strict=True):
                self.resident_pixels[batch_slice] = pixels

    def __len__(self) -> int:
        return len(self.image_indices)

    def __call__(self, batch_size: int, order: Tensor | None = None) -> Iterator[tuple[Tensor, Tensor]]:
        """Yield (float images in [0, 1], labels). `order` is a CPU tensor of indices into `image_indices`."""
        order = torch.arange(len(self)) if order is None else order
        device_order = order.to(self.device)
        batch_slices = split_into_batches(len(self), batch_size)
        if self.resident_pixels is None:
            batch_indices = [self.image_indices[order[batch_slice].numpy()] for batch_slice in batch_slices]
            batches = self._stream_batches(batch_indices)
        else:
            batches = (self.resident_pixels[device_order[batch_slice]] for batch_slice in batch_slices)
        for batch_slice, pixels in zip(batch_slices, batches, strict=True):
            yield to_float(pixels), self.labels[device_order[batch_slice]]

    def _stream_batches(self, batch_indices: Sequence[Indices]) -> Iterator[Tensor]:
        """Yield one uint8 NHWC tensor on the device for each index array, reading ahead in threads."""
        is_cuda = self.device.type == "cuda"

        def read_batch(indices: Indices) -> Tensor:
            pixels = torch.from_numpy(self.reader.read(indices))
            return pixels.pin_memory() if is_cuda else pixels

        for pixels in map_in_threads(read_batch, batch_indices, thread_count=4 if is_cuda else 1, prefetch_count=2):
            yield pixels.to(self.device, non_blocking=is_cuda)
