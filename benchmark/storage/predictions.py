"""A run's predictions and diagnostics, and their layout in scores.npz."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ..metrics.calibration import compute_probabilities
from ..metrics.classification import Floats, Labels
from .serialization import Arrays

HEATMAP_NAMES = ("grad_cam", "attention")
_ROBUSTNESS_PREFIX = "robustness_"


@dataclass(frozen=True)
class PredictionSet:
    """A model's logits for labeled images. It is the only input to the statistics."""

    image_paths: NDArray[np.str_]
    labels: Labels
    # Duplicates, and images of one leaf, have the same group ID.
    group_ids: Labels
    # Marks the PlantVillage images of a domain mix.
    is_laboratory: NDArray[np.bool_]
    logits: NDArray[Any]
    temperature: float

    def compute_probabilities(self, *, calibrated: bool = True) -> Floats:
        return compute_probabilities(self.logits, self.temperature if calibrated else 1)


class ImageReferences(NamedTuple):
    """Identifies images by path and by hexadecimal content digest."""

    paths: NDArray[np.str_]
    digests: NDArray[np.str_]


@dataclass(frozen=True)
class Diagnostics:
    example_paths: NDArray[np.str_]
    # Indexed by example, row and column.
    grad_cam: NDArray[Any] | None
    # Indexed by layer, example, row and column.
    attention: NDArray[Any] | None
    embedding: NDArray[Any]
    embedding_labels: Labels
    # For each distortion, rows of strength and accuracy.
    robustness: dict[str, Floats]
    robustness_image_count: int

    def to_arrays(self) -> Arrays:
        heatmaps = dict(zip(HEATMAP_NAMES, (self.grad_cam, self.attention), strict=True))
        return {
            "examples": self.example_paths,
            **{name: maps for name, maps in heatmaps.items() if maps is not None},
            "embedding": self.embedding,
            "embedding_labels": self.embedding_labels,
            "robustness_images": np.array(self.robustness_image_count),
            **{_ROBUSTNESS_PREFIX + name: rows for name, rows in self.robustness.items()},
        }

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        robustness = {
            key.removeprefix(_ROBUSTNESS_PREFIX): value
            for key, value in arrays.items()
            if key.startswith(_ROBUSTNESS_PREFIX)
        }
        image_count = int(robustness.pop("images"))
        return cls(
            arrays["examples"],
            arrays.get("grad_cam"),
            arrays.get("attention"),
            arrays["embedding"],
            arrays["embedding_labels"],
            robustness,
            image_count,
        )


@dataclass(frozen=True)
class RunScores:
    test: PredictionSet
    # Export verifies its output on the validation images, and takes int8 ranges from the calibration images.
    validation_images: ImageReferences
    validation_labels: Labels
    calibration_images: ImageReferences
    diagnostics: Diagnostics | None = None
    # `leafbench evaluate` leaves their duplicates out. None in earlier runs.
    training_images: ImageReferences | None = None

    def to_arrays(self) -> Arrays:
        return {
            **dict(zip(("train_images", "train_digests"), self.training_images or (), strict=False)),
            "images": self.test.image_paths,
            "labels": self.test.labels,
            "groups": self.test.group_ids,
            "is_laboratory": self.test.is_laboratory,
            "logits": self.test.logits,
            "val_images": self.validation_images.paths,
            "val_digests": self.validation_images.digests,
            "val_labels": self.validation_labels,
            "calibration_images": self.calibration_images.paths,
            "calibration_digests": self.calibration_images.digests,
            **(self.diagnostics.to_arrays() if self.diagnostics else {}),
        }

    @classmethod
    def from_arrays(cls, arrays: Arrays, temperature: float) -> Self:
        return cls(
            PredictionSet(
                arrays["images"],
                arrays["labels"],
                arrays["groups"],
                arrays["is_laboratory"],
                arrays["logits"],
                temperature,
            ),
            ImageReferences(arrays["val_images"], arrays["val_digests"]),
            arrays["val_labels"],
            ImageReferences(arrays["calibration_images"], arrays["calibration_digests"]),
            Diagnostics.from_arrays(arrays) if "examples" in arrays else None,
            ImageReferences(arrays["train_images"], arrays["train_digests"]) if "train_images" in arrays else None,
        )
