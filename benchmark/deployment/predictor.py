"""Classifies images with a finished run or an exported file."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import batched
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from PIL import Image

from ..config.run_options import check_range
from ..data.decoding import Pixels, UnreadableImageError
from ..errors import LeafbenchError
from ..metrics.calibration import compute_probabilities
from ..storage.run_directory import RunDirectory
from ..storage.run_store import RunStore
from ..storage.schemas import ModelMetadata
from ..storage.serialization import parse_record
from ..utils.concurrency import map_in_threads
from ..utils.filesystem import PathLike, sanitize_filename
from ..utils.formatting import escape_unprintable
from ..utils.hashing import hash_json
from ..utils.logging import log_to_stderr, track_progress
from .backends.base import ModelOutputs, concatenate_outputs, to_model_input
from .backends.registry import BACKENDS, get_default_export_path, load_export
from .image_inputs import ImageArgument, ImageInput, iterate_image_inputs

BATCH_SIZE = 64

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Predictor:
    metadata: ModelMetadata
    compute_outputs: Callable[[Pixels], ModelOutputs]
    compute_heatmaps: Callable[[Pixels], NDArray[Any]] | None = None

    def predict(
        self, images: ImageArgument | Iterable[ImageArgument], *, top: int = 3, heatmaps: PathLike | None = None
    ) -> pd.DataFrame:
        """Return one row per readable image.

        Args:
            images: An image file, a directory that is searched recursively, a file's bytes, a binary file object, a
                PIL image, an RGB array, or an iterable of these.
            top: The number of classes to list for each image.
            heatmaps: A directory in which to write a Grad-CAM image for each input.

        `attrs["unreadable"]` of the result maps each skipped image to the reason.
        """
        check_range("--top", top, 1, 1000)
        if heatmaps and not self.compute_heatmaps:
            raise LeafbenchError("Heat maps need gradients, which an exported file lacks. Specify the run directory.")
        inputs: Iterable[ImageInput] = iterate_image_inputs(images)
        # An iterator, such as a video's frames, may not fit in memory.
        image_count = None if isinstance(images, Iterator) else len(inputs := list(inputs))
        unreadable: dict[str, str] = {}
        names, outputs = [], []
        with log_to_stderr(), track_progress("Predicting", image_count) as advance:
            for batch in batched(self._decode_images(inputs, unreadable), BATCH_SIZE):
                pixels = np.stack([image for _, image in batch])
                names += [escape_unprintable(name) for name, _ in batch]
                outputs.append(self.compute_outputs(pixels))
                if heatmaps and self.compute_heatmaps:
                    _write_heatmaps(batch, self.compute_heatmaps(pixels), Path(heatmaps).expanduser())
                advance(len(batch))
        if not names:
            raise LeafbenchError("None of the given inputs is a readable image.")
        table = self._build_table(names, concatenate_outputs(outputs), top)
        table.attrs["unreadable"] = unreadable
        return table

    def compute_logits(self, pixels: Pixels) -> NDArray[Any]:
        return self.compute_outputs(pixels).logits

    def _decode_images(self, inputs: Iterable[ImageInput], unreadable: dict[str, str]) -> Iterator[tuple[str, Pixels]]:
        """Yield the names and pixels of the readable images, and add the others to `unreadable`."""
        copies = (item.copy_source() for item in inputs)
        for name, result in map_in_threads(lambda item: (item.name, item.try_decode(self.metadata.image_size)), copies):
            if isinstance(result, UnreadableImageError):
                unreadable[name] = str(result)
                logger.warning(f"Skipping {name}: {result}.")
            else:
                yield name, result

    def _build_table(self, names: list[str], outputs: ModelOutputs, top: int) -> pd.DataFrame:
        probabilities = compute_probabilities(outputs.logits, self.metadata.temperature)
        classes = np.array(self.metadata.classes)
        scores, threshold = outputs.out_of_distribution_score, self.metadata.out_of_distribution_threshold
        # The negation also flags a score of NaN.
        is_flagged = None if scores is None or threshold is None else ~(scores <= threshold)
        columns: dict[str, Any] = {"image": names}
        for rank, labels in enumerate(np.argsort(-probabilities, kind="stable").T[:top], start=1):
            suffix = f"_{rank}" if rank > 1 else ""
            columns[f"predicted{suffix}"] = classes[labels]
            columns[f"confidence{suffix}"] = probabilities[np.arange(len(names)), labels].round(6)
            if rank == 1 and self.metadata.healthy:
                health = np.where(np.isin(classes[labels], self.metadata.healthy), "healthy", "diseased")
                columns["health"] = health if is_flagged is None else np.where(is_flagged, "", health)
        columns["out_of_distribution"] = is_flagged
        return pd.DataFrame(columns)


def load_predictor(path: Path, *, model_reference: str | None = None, device_name: str | None = None) -> Predictor:
    """Load a run, an exported file, or the directory that an export was written to."""
    if (path := resolve_export_path(path)).is_file():
        session = load_export(path)
        if not session.metadata:
            raise LeafbenchError(f"{path} was not exported by leafbench, so its classes are unknown.")
        metadata = parse_record(session.metadata, ModelMetadata, path)
        return Predictor(metadata, lambda pixels: session.compute_outputs(to_model_input(pixels)))
    run = RunStore.find_run(path)
    # These import torch, which an exported file does not need.
    from ..runtime.device import resolve_device
    from ..runtime.model_loading import load_model
    from .torch_model import TorchModel, attach_detector

    classifier, record = load_model(run, model_reference)
    model = TorchModel(
        attach_detector(classifier, run, record), record.metadata.image_size, resolve_device(device_name)
    )
    return Predictor(record.metadata, model.compute_outputs, model.compute_heatmaps)


def resolve_export_path(path: Path) -> Path:
    """Return the exported file in the directory `path`, or `path` itself if it is a run or has no such file."""
    exports = (get_default_export_path(path, backend) for backend in reversed(BACKENDS.values()))
    return path if RunDirectory(path).is_finished else next((export for export in exports if export.is_file()), path)


def _write_heatmaps(batch: Sequence[tuple[str, Pixels]], heatmaps: NDArray[Any], directory: Path) -> None:
    from ..utils.heatmap import overlay_heatmap

    directory.mkdir(parents=True, exist_ok=True)
    for (name, image), heatmap in zip(batch, heatmaps, strict=True):
        # The digest distinguishes files of the same name in different directories.
        filename = f"{sanitize_filename(escape_unprintable(Path(name).stem))[:60]}-{hash_json(name)[:8]}.jpg"
        Image.fromarray(overlay_heatmap(image, heatmap)).save(directory / filename, quality=90)
