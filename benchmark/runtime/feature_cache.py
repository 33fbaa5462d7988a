"""A disk cache of a frozen backbone's output for each image, shared between epochs and runs.

Entries are keyed by hashes of the backbone's code and weights and of the input tensor, so they never go stale.
"""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor, nn

from ..utils.concurrency import map_in_threads
from ..utils.filesystem import check_disk_space, get_cache_directory
from ..utils.hashing import append_checksum, hash_bytes, verify_and_strip_checksum
from .acceleration.forward_override import override_forward
from .inference import select_inference_batch_size


class FeatureCache:
    def __init__(self, backbone: nn.Module, image_count: int, code_key: str = "") -> None:
        """`image_count` is the expected number of images, used to check the disk space before the first write."""
        self._backbone, self._unchecked_image_count = backbone, image_count
        digest = hashlib.sha256((repr(backbone) + code_key).encode())
        for tensor in backbone.state_dict().values():
            digest.update(_view_as_bytes(tensor))
        self._directory = get_cache_directory("features") / digest.hexdigest()[:16]

    @contextmanager
    def enable(self) -> Iterator[None]:
        """Serve the backbone's forward passes from the cache. The backbone must be in evaluation mode."""
        with override_forward(self._backbone, self._load_or_compute_features):
            yield

    def _load_or_compute_features(self, images: Tensor) -> Tensor:
        device = images.device
        dtype = torch.get_autocast_dtype(device.type) if torch.is_autocast_enabled(device.type) else images.dtype
        directory = self._directory / f"{device.type}-{str(dtype).removeprefix('torch.')}-{images.shape[-1]}"

        def read_entry(image: Tensor) -> tuple[Path, Tensor | None]:
            path = directory / hash_bytes(_view_as_bytes(image)).hex()
            return path, _read_features(path)

        entries = list(map_in_threads(read_entry, images.permute(0, 2, 3, 1).cpu()))
        features_by_index = {index: features for index, (_, features) in enumerate(entries) if features is not None}
        missing_indices = [index for index in range(len(images)) if index not in features_by_index]
        batch_size = select_inference_batch_size(device, images.shape[-1])
        for start in range(0, len(missing_indices), batch_size):
            batch_indices = missing_indices[start : start + batch_size]
            with torch.no_grad():
                computed = type(self._backbone).forward(self._backbone, images[batch_indices]).to("cpu", dtype)
            self._prepare_directory(directory, computed[0].nbytes)
            for index, features in zip(batch_indices, computed, strict=True):
                features_by_index[index] = features
                _write_features(entries[index][0], features)
        return torch.stack([features_by_index[index] for index in range(len(images))]).to(device)

    def _prepare_directory(self, directory: Path, bytes_per_image: int) -> None:
        """Create `directory` and, on the first call, check that the disk can hold the uncached features."""
        directory.mkdir(parents=True, exist_ok=True)
        image_count, self._unchecked_image_count = self._unchecked_image_count, 0
        if image_count:
            cached_count = sum(1 for _ in directory.iterdir())
            check_disk_space(directory, (image_count - cached_count) * bytes_per_image, "frozen features")


def _view_as_bytes(tensor: Tensor) -> memoryview:
    return tensor.cpu().reshape(-1).view(torch.uint8).numpy().data


def _write_features(path: Path, features: Tensor) -> None:
    path.write_bytes(append_checksum(safetensors.torch.save({"features": features.contiguous()})))


def _read_features(path: Path) -> Tensor | None:
    """Return the features in `path`, or None if it is missing, corrupt or still being written by another process."""
    with suppress(FileNotFoundError):
        if content := verify_and_strip_checksum(path.read_bytes()):
            return safetensors.torch.load(content)["features"]
    return None
