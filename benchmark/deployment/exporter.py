"""Exports a run, and keeps the file only if it agrees with the original on the run's validation images."""

import logging
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Protocol

import numpy as np
import torch
from numpy.typing import NDArray

from ..data.decoding import Pixels
from ..errors import LeafbenchError
from ..metrics.outlier_threshold import compute_outlier_threshold
from ..runtime.model_loading import load_model
from ..storage.predictions import ImageReferences
from ..storage.run_directory import RunDirectory
from ..storage.run_store import RunStore
from ..storage.serialization import serialize_record
from ..utils.path_index import record_path
from .backends.base import ExportBackend, ModelOutputs, Quantization, concatenate_outputs, to_model_input
from .backends.registry import BACKENDS, get_default_export_path, resolve_output_path
from .export_files import copy_export
from .image_lookup import load_referenced_images
from .torch_model import TorchModel, attach_detector

MAX_LOGIT_DIFFERENCE = 1e-3
# In standard deviations of the validation images' scores.
MAX_SCORE_DIFFERENCE = 0.05
FP32_IMAGE_COUNT, INT8_IMAGE_COUNT = 32, 2000
# The fractions of convolutions left in floating point, tried in this order.
FLOAT_FRACTIONS = (0, 0.1, 0.25, 0.5, 0.75)

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class ExportResult:
    path: Path
    images_checked: int
    max_logit_difference: float
    original_accuracy: float
    exported_accuracy: float
    # The fraction of images with the same top-1 class.
    agreement: float
    # Of the out-of-distribution score, or 0 if the run has no detector.
    max_score_difference: float
    # The requirement that the file does not meet, or None.
    failure: str | None = None


class ExportWriter(Protocol):
    def __call__(self, output_path: Path, *, int8: bool, tolerance: float | None, keep_failed: bool) -> ExportResult:
        """Verify the file, and write it if it passes or if `keep_failed`. A `tolerance` of None is the default."""


def compute_default_tolerance(image_count: int) -> float:
    """Return the accuracy that int8 may lose on `image_count` images.

    If a lossless quantization makes 4% of the images change between correct and wrong, the measured loss has a
    standard deviation of 0.2 / sqrt(image_count). The tolerance is 1.5 times that, and at least one point.
    """
    return max(0.01, 0.3 / math.sqrt(image_count))


def export_run(
    run_path: Path,
    format: str,
    output_path: Path,
    *,
    int8: bool,
    tolerance: float | None,
    data_paths: list[Path],
    model_reference: str | None,
) -> ExportResult:
    (backend := BACKENDS[format]).import_runtime()
    run, max_image_count = RunStore.find_run(run_path), INT8_IMAGE_COUNT if int8 else FP32_IMAGE_COUNT
    with trace_run(run, backend, max_image_count, data_paths, model_reference) as write_export:
        result = write_export(
            resolve_output_path(output_path, backend), int8=int8, tolerance=tolerance, keep_failed=False
        )
    if result.failure:
        remedy = " Raise --int8-tolerance, or export without --int8." * int8
        raise LeafbenchError(f"The export failed its check: {result.failure}. Nothing was written.{remedy}")
    return result


@contextmanager
def trace_run(
    run: RunDirectory, backend: ExportBackend, max_image_count: int, data_paths: list[Path], model_reference: str | None
) -> Iterator[ExportWriter]:
    """Trace the run's model and compute its validation logits once, for any number of exported files."""
    model, record = load_model(run, model_reference)
    scores, image_size, metadata = (
        run.read_scores(record),
        record.metadata.image_size,
        serialize_record(record.metadata),
    )
    # The images are sorted by class, so evenly spaced indices cover all classes.
    image_count = len(scores.validation_labels)
    sample_count = min(image_count, max_image_count)
    indices = np.linspace(0, image_count - 1, sample_count).round().astype(int)
    references = ImageReferences(*(values[indices] for values in scores.validation_images))
    pixels, labels = load_referenced_images(references, image_size, data_paths), scores.validation_labels[indices]

    with TemporaryDirectory() as temporary_directory:
        traced_path = Path(temporary_directory, "traced.onnx")
        candidate_path = get_default_export_path(Path(temporary_directory, "export"), backend)
        candidate_path.parent.mkdir()
        backend.trace_model(scored_model := attach_detector(model, run, record), image_size, metadata, traced_path)
        reference = TorchModel(scored_model, image_size, torch.device("cpu"))
        expected, expected_scores = _compute_in_batches(reference.compute_outputs, pixels)

        def write_and_compare(quantization: Quantization | None) -> ExportResult:
            backend.write_model(traced_path, metadata, candidate_path, quantization)
            actual, actual_scores = _run_export(backend, candidate_path, pixels)
            if quantization and actual_scores is not None:
                # Quantization noise moves all features away from those of the training images.
                update = {"out_of_distribution_threshold": compute_outlier_threshold(actual_scores)}
                backend.replace_metadata(candidate_path, serialize_record(record.metadata.model_copy(update=update)))
            return ExportResult(
                path=candidate_path,
                images_checked=len(pixels),
                max_logit_difference=float(np.abs(actual - expected).max()),
                original_accuracy=float(np.mean(expected.argmax(1) == labels)),
                exported_accuracy=float(np.mean(actual.argmax(1) == labels)),
                agreement=float(np.mean(actual.argmax(1) == expected.argmax(1))),
                max_score_difference=_compute_score_difference(actual_scores, expected_scores),
            )

        def write_export(output_path: Path, *, int8: bool, tolerance: float | None, keep_failed: bool) -> ExportResult:
            if int8:
                calibration_pixels = load_referenced_images(scores.calibration_images, image_size, data_paths)
                tolerance = compute_default_tolerance(sample_count) if tolerance is None else tolerance
                result = _search_quantization(write_and_compare, to_model_input(calibration_pixels), tolerance)
            elif not (result := write_and_compare(None)).max_logit_difference <= MAX_LOGIT_DIFFERENCE:
                failure = (
                    f"logits differ by {result.max_logit_difference:.2g}, over the limit of {MAX_LOGIT_DIFFERENCE}"
                )
                result = replace(result, failure=failure)
            elif not result.max_score_difference <= MAX_SCORE_DIFFERENCE:
                failure = f"out-of-distribution scores differ by {result.max_score_difference:.2g}"
                result = replace(result, failure=f"{failure}, over the limit of {MAX_SCORE_DIFFERENCE}")
            if keep_failed or not result.failure:
                copy_export(candidate_path, output_path)
                record_path(record.weights_id, run.path)
            return replace(result, path=output_path)

        yield write_export


def _search_quantization(
    write_and_compare: Callable[[Quantization], ExportResult], calibration_images: NDArray[np.float32], tolerance: float
) -> ExportResult:
    """Return the result of the most complete quantization that loses at most `tolerance`, or else the last one."""
    for fraction in FLOAT_FRACTIONS:
        result = write_and_compare(Quantization(calibration_images, fraction))
        logger.info(
            f"int8 in {1 - fraction:.0%} of the convolutions: validation accuracy {result.exported_accuracy:.1%}"
        )
        if (loss := result.original_accuracy - result.exported_accuracy) <= tolerance + 1e-9:
            return result
    return replace(result, failure=f"int8 loses {100 * loss:.3g} points, over the tolerance of {100 * tolerance:.3g}")


def _run_export(backend: ExportBackend, path: Path, pixels: Pixels) -> ModelOutputs:
    session = backend.load_session(path)
    return _compute_in_batches(lambda batch: session.compute_outputs(to_model_input(batch)), pixels)


def _compute_score_difference(actual: NDArray[Any] | None, expected: NDArray[Any] | None) -> float:
    return 0.0 if actual is None or expected is None else float(np.abs(actual - expected).max())


def _compute_in_batches(compute_outputs: Callable[[Pixels], ModelOutputs], pixels: Pixels) -> ModelOutputs:
    return concatenate_outputs(compute_outputs(pixels[start : start + 8]) for start in range(0, len(pixels), 8))
