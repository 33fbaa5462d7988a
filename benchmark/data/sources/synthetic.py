"""Synthetic leaves, for running the suite offline. Scores on them do not apply to real images."""

import io
import zipfile
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from ...errors import LeafbenchError
from ...utils.filesystem import get_cache_directory, lock_directory, write_atomically
from ..containers import ZipContainer
from ..layouts.class_directories import read_class_directories
from ..layouts.manifest import Manifest

IMAGE_SIZE = 128
IMAGES_PER_CLASS = {"train": 32, "val": 4, "test": 8}
# The RGB color, count and radius in pixels of each class's spots.
SPOTS_BY_CLASS = {
    "synthetic healthy": ((0, 0, 0), 0, 0),
    "synthetic blight": ((70, 45, 25), 4, 12),
    "synthetic mildew": ((230, 232, 225), 12, 6),
    "synthetic rust": ((225, 125, 30), 24, 4),
}


def draw_leaf(label: str, rng: np.random.Generator) -> Image.Image:
    """Return a random leaf on a soil background, with the spots of class `label`."""
    soil = (rng.normal(0, 25, (8, 8, 1)) + np.array([120, 105, 85])).clip(0, 255).astype(np.uint8)
    image = Image.fromarray(soil).resize((IMAGE_SIZE, IMAGE_SIZE), Image.Resampling.BICUBIC)
    canvas = ImageDraw.Draw(image)
    center = complex(*rng.uniform(0.42, 0.58, 2)) * IMAGE_SIZE
    axis = rng.uniform(0.38, 0.5) * IMAGE_SIZE * np.exp(1j * rng.uniform(0, np.pi))
    aspect_ratio = rng.uniform(0.45, 0.7)

    def to_pixel_position(along: float, across: float) -> tuple[float, float]:
        """Return the pixel position of leaf coordinates in -1..1, along and across the midrib."""
        position = center + axis * complex(along, across * aspect_ratio * (1 - along**2))
        return position.real, position.imag

    outline_positions = np.linspace(-1, 1, 24)
    green = tuple(int(level) for level in rng.normal((60, 140, 55), 12))
    canvas.polygon(
        [to_pixel_position(along * side, side) for side in (1, -1) for along in outline_positions], fill=green
    )
    canvas.line([to_pixel_position(-1, 0), to_pixel_position(1, 0)], fill=(150, 190, 110))
    color, spot_count, radius = SPOTS_BY_CLASS[label]
    for along, across in rng.uniform(-0.75, 0.75, (spot_count, 2)):
        canvas.circle(to_pixel_position(along, across), radius * rng.uniform(0.6, 1.1), fill=color)
    return image


def load_manifest(local_path: Path | None) -> Manifest:
    """Return the manifest of the synthetic data set, generating its archive on first use."""
    if local_path:
        raise LeafbenchError(
            f"--data needs --dataset NAME to identify the data set. For custom data, use --dataset {local_path}."
        )
    path = get_cache_directory("demo") / "demo-1.zip"
    with lock_directory(path.parent):
        if not zipfile.is_zipfile(path):
            _write_archive(path)
    return read_class_directories(ZipContainer(path))


def _write_archive(path: Path) -> None:
    rng = np.random.default_rng(0)
    with write_atomically(path) as temporary_path, zipfile.ZipFile(temporary_path, "w") as archive:
        for split, count in IMAGES_PER_CLASS.items():
            for label in SPOTS_BY_CLASS:
                for index in range(count):
                    draw_leaf(label, rng).save(content := io.BytesIO(), "PNG")
                    archive.writestr(f"{split}/{label}/{index}.png", content.getvalue())
