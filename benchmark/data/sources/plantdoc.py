"""PlantDoc (Singh et al., CC BY 4.0): field images with an official train and test split."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

from ...errors import LeafbenchError
from ..containers import open_container
from ..layouts.class_directories import read_class_directories
from ..layouts.manifest import Manifest
from .download import Download, download_file
from .remote_files import HttpFile
from .resolutions import sample_resolutions

OFFICIAL_SPLIT_SIZES = {"train": 2342, "test": 236}
UNTESTED_CLASS = "Tomato two spotted spider mites leaf"
HEALTHY_CLASSES = (
    *("Apple leaf", "Bell_pepper leaf", "Blueberry leaf", "Cherry leaf", "Peach leaf"),
    *("Raspberry leaf", "Soyabean leaf", "Strawberry leaf", "Tomato leaf", "grape leaf"),
)


def _count_split_sizes(manifest: Manifest) -> Counter[str | None]:
    return Counter(sample.split for sample in manifest.samples)


def _validate_archive(archive_path: Path) -> None:
    manifest = read_class_directories(open_container(archive_path))
    if _count_split_sizes(manifest) != OFFICIAL_SPLIT_SIZES:
        expected_count = sum(OFFICIAL_SPLIT_SIZES.values())
        raise LeafbenchError(f"the archive contains {len(manifest.samples):,} images, expected {expected_count:,}")


ARCHIVE = Download(
    HttpFile("https://codeload.github.com/pratikkayal/PlantDoc-Dataset/zip/5467f6012d78d1c446145d5f582da6096f852ae8"),
    "plantdoc.zip",
    max_bytes=4 * 2**30,
    validate_file=_validate_archive,
)


def load_manifest(local_path: Path | None) -> Manifest:
    """Return the manifest of `local_path`, or of the downloaded archive, without UNTESTED_CLASS."""
    manifest = read_class_directories(open_container(local_path or download_file(ARCHIVE)))
    split_sizes = _count_split_sizes(manifest)
    if not split_sizes["train"] or not split_sizes["test"]:
        raise LeafbenchError(
            f"{local_path} is not PlantDoc: it has no train and test directories. Use --dataset {local_path}."
        )
    differences = []
    if split_sizes != OFFICIAL_SPLIT_SIZES:
        differences.append(
            f"it has {split_sizes['train']:,} of {OFFICIAL_SPLIT_SIZES['train']:,} training images "
            f"and {split_sizes['test']:,} of {OFFICIAL_SPLIT_SIZES['test']:,} test images"
        )
    # The official images vary in resolution, so a uniform resolution indicates resizing.
    if len(resolutions := sample_resolutions(manifest)) == 1:
        width, height = resolutions.pop()
        differences.append(f"its images were resized to {width}x{height}")
    notes = [f"The local data differs from the official PlantDoc: {difference}." for difference in differences]
    samples = [sample for sample in manifest.samples if sample.label.replace("_", " ") != UNTESTED_CLASS]
    if len(samples) < len(manifest.samples):
        notes.append(f"'{UNTESTED_CLASS}' has no test images and is excluded, as in FAF-Net's paper.")
    return replace(manifest, samples=samples, notes=notes, differs_from_official=bool(differences))
