"""The interface of an export format. Backends import torch only to export, so that exported files load quickly."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from ...data.decoding import Pixels

if TYPE_CHECKING:
    from torch import nn

METADATA_KEY = "leafbench"
# The key of the weights' SHA-256 digest. The runtimes load corrupt weights without an error.
CHECKSUM_KEY = "leafbench_sha256"


class Quantization(NamedTuple):
    calibration_images: NDArray[np.float32]
    # The fraction of the convolutions, from the input on, that stay in floating point.
    float_fraction: float


class ModelOutputs(NamedTuple):
    """The field names are the names of an exported graph's outputs."""

    logits: NDArray[Any]
    # None if the model has no detector.
    out_of_distribution_score: NDArray[Any] | None = None


def concatenate_outputs(batches: Iterable[Sequence[Any]]) -> ModelOutputs:
    """Join batches that each have the fields of `ModelOutputs`, or only the first."""
    return ModelOutputs(*(np.concatenate(parts) for parts in zip(*batches, strict=True) if parts[0] is not None))


class ExportSession(NamedTuple):
    """A loaded exported file."""

    # Maps a batch of one image to the graph's outputs.
    infer: Callable[[NDArray[Any]], Sequence[Any]]
    metadata: str | None

    def compute_outputs(self, images: NDArray[Any]) -> ModelOutputs:
        """Process float32 N x 3 x H x W `images` one at a time: on a CPU, batching only costs memory."""
        return concatenate_outputs(self.infer(image[None])[: len(ModelOutputs._fields)] for image in images)

    def compute_logits(self, images: NDArray[Any]) -> NDArray[Any]:
        return self.compute_outputs(images).logits


class ExportBackend(Protocol):
    name: str
    suffix: str
    precisions: tuple[str, ...]

    def import_runtime(self) -> Any:
        """Import the library that runs this format, or raise an error that names the extra to install."""

    def trace_model(self, model: "nn.Module", image_size: int, metadata: str, path: Path) -> None:
        """Write an intermediate representation of `model`, from which `write_model` can be called repeatedly."""

    def write_model(self, traced_path: Path, metadata: str, path: Path, quantization: Quantization | None) -> None:
        """Write the deployable file at `path`, and any companion files beside it."""

    def replace_metadata(self, path: Path, metadata: str) -> None:
        """Change the metadata of a file from `write_model`."""

    def has_intact_weights(self, path: Path) -> bool:
        """Return whether the weights match the checksum from `write_model`, or True if the file has none."""

    def load_session(self, path: Path, precision: str = "fp32", thread_count: int = 0) -> ExportSession: ...


def to_model_input(pixels: Pixels) -> NDArray[np.float32]:
    """Convert uint8 N x H x W x 3 pixels to float32 N x 3 x H x W in [0, 1]."""
    return np.divide(pixels.transpose(0, 3, 1, 2), 255, dtype=np.float32, order="C")
