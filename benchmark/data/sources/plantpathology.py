"""Plant Pathology 2021 (Kaggle competition FGVC8): field images of apple leaves, some with several labels."""

import posixpath
from dataclasses import replace
from pathlib import Path

from ...config.layout_options import LayoutOptions
from ...errors import LeafbenchError
from ..containers import open_container
from ..layouts.detection import read_single_label_file
from ..layouts.manifest import Manifest
from .download import Download, download_file
from .remote_files import KaggleCompetitionArchive
from .resolutions import sample_resolutions

OFFICIAL_IMAGE_COUNT = 18_632
# Most official images are 4,000 px wide.
MIN_OFFICIAL_LONGEST_SIDE = 2500


def _read_train_csv(path: Path) -> Manifest:
    container = open_container(path)
    csv_name = next((name for name in container.names if posixpath.basename(name).lower() == "train.csv"), None)
    if csv_name is None:
        raise LeafbenchError(f"{path} is not Plant Pathology 2021: it has no train.csv.")
    return read_single_label_file(container, csv_name, LayoutOptions(multi_label="classes"))


ARCHIVE = Download(
    KaggleCompetitionArchive("plant-pathology-2021-fgvc8"),
    "plantpathology.zip",
    max_bytes=32 * 2**30,
    validate_file=_read_train_csv,
)


def load_manifest(local_path: Path | None) -> Manifest:
    """Return the manifest of the single-label images in `local_path`, or in the downloaded archive."""
    manifest = _read_train_csv(local_path or download_file(ARCHIVE))
    row_count = len(manifest.samples)
    samples = [sample for sample in manifest.samples if len(sample.label.split()) == 1]
    notes = [f"{row_count - len(samples):,} images with several labels are excluded, as in FA-Unet's paper."]
    differences = []
    if row_count != OFFICIAL_IMAGE_COUNT:
        differences.append(f"it has {row_count:,} of {OFFICIAL_IMAGE_COUNT:,} labeled images")
    longest_side = max(map(max, sample_resolutions(manifest)), default=MIN_OFFICIAL_LONGEST_SIDE)
    if longest_side < MIN_OFFICIAL_LONGEST_SIDE:
        differences.append(f"its images were resized to about {longest_side} px on the longer side")
    notes += [f"The local data differs from the official Plant Pathology 2021: {item}." for item in differences]
    return replace(manifest, samples=samples, notes=notes, differs_from_official=bool(differences))
