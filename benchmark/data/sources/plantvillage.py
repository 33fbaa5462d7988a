"""PlantVillage (Hughes and Salathé, CC BY-SA 3.0): laboratory images, often several per leaf."""

import json
import posixpath
from dataclasses import replace
from pathlib import Path

from ...errors import LeafbenchError
from ..class_names import extract_letters
from ..containers import Container, open_container
from ..layouts.class_directories import read_class_directories
from ..layouts.manifest import Manifest, Sample
from .download import Download, download_file
from .remote_files import HubFile
from .resolutions import sample_resolutions

OFFICIAL_RESOLUTION = (256, 256)
FRUIT_CROPS = ("apple", "cherry", "grape", "peach")
_REPOSITORY, _REVISION = "mohanty/PlantVillage", "9e97599868962bd0079b8db4b7f1efa9185fa1e7"
# These directories contain processed versions of the images in `color`.
_DERIVED_DIRECTORIES = {"grayscale", "segmented"}

# Leaf IDs by image key. A key that occurs in several classes has several IDs.
LeafMap = dict[str, list[str]]


def _parse_leaf_map(content: bytes) -> LeafMap:
    try:
        return {
            key: [leaf_ids] if isinstance(leaf_ids, str) else list(leaf_ids)
            for key, leaf_ids in json.loads(content).items()
        }
    except (ValueError, AttributeError, TypeError) as error:
        raise LeafbenchError("leaf-map.json is corrupt. Download it again, or delete it.") from error


ARCHIVE = Download(
    HubFile(_REPOSITORY, _REVISION, "data.zip"),
    "plantvillage.zip",
    max_bytes=2_184_723_441,
    sha256="fba30c6a7965e49be94b47a62f8aff6cfb1c35c27f475f22092b56db41745e84",
)
LEAF_MAP = Download(
    HubFile(_REPOSITORY, _REVISION, "leaf_grouping/leaf-map.json"),
    "plantvillage-leaf-map.json",
    max_bytes=2**28,
    validate_file=lambda path: _parse_leaf_map(path.read_bytes()),
)


def load_manifest(local_path: Path | None, *, fruit_only: bool = False) -> Manifest:
    """Return the manifest of the color images in `local_path`, or in the downloaded archive, grouped by leaf."""
    container = open_container(local_path or download_file(ARCHIVE))
    leaf_map = _load_local_leaf_map(container) if local_path else _parse_leaf_map(download_file(LEAF_MAP).read_bytes())
    names = [name for name in container.names if _DERIVED_DIRECTORIES.isdisjoint(name.lower().split("/"))]
    manifest = read_class_directories(container, [name for name in names if "/color/" in f"/{name.lower()}"] or names)
    samples = [
        sample._replace(group=f"{sample.label}/{_find_leaf_id(sample, leaf_map) or _build_image_key(sample)}")
        for sample in manifest.samples
        if not fruit_only or sample.label.lower().startswith(FRUIT_CROPS)
    ]
    if not samples:
        raise LeafbenchError(f"{container.location} has no PlantVillage class of the crops {', '.join(FRUIT_CROPS)}.")
    official_image_count, official_class_count = (11_796, 12) if fruit_only else (54_305, 38)
    class_count = len({sample.label for sample in samples})
    differences = []
    if (len(samples), class_count) != (official_image_count, official_class_count):
        differences.append(
            f"it has {len(samples):,} of {official_image_count:,} images, "
            f"in {class_count} of {official_class_count} classes"
        )
    if (resolutions := sample_resolutions(manifest)) and OFFICIAL_RESOLUTION not in resolutions:
        width, height = max(resolutions)
        differences.append(f"its images were resized to {width}x{height}")
    notes = [f"The local data differs from the official PlantVillage: {difference}." for difference in differences]
    if leaf_map:
        mapped_count = sum(_find_leaf_id(sample, leaf_map) is not None for sample in samples)
        notes.append(
            f"The leaf map covers {mapped_count:,} of {len(samples):,} images ({mapped_count / len(samples):.1%}). "
            "Any others are grouped by content, which finds only some images of the same leaf."
        )
    else:
        notes.append("The local data has no leaf-map.json, so images of the same leaf may be in different splits.")
    return replace(manifest, samples=samples, notes=notes, differs_from_official=bool(differences))


def _load_local_leaf_map(container: Container) -> LeafMap:
    """Return the leaf map in or above `container`, or an empty map if there is none."""
    for name in container.names:
        if posixpath.basename(name) == "leaf-map.json":
            return _parse_leaf_map(container.read(name))
    # The official release stores it next to data.zip, or two levels above raw/color.
    for directory in container.location.resolve().parents[:2]:
        for path in (directory / "leaf-map.json", directory / "leaf_grouping" / "leaf-map.json"):
            if path.is_file():
                return _parse_leaf_map(path.read_bytes())
    return {}


def _build_image_key(sample: Sample) -> str:
    """Return the key of `sample` in the leaf map. Keys are unique only within a class."""
    image_id = posixpath.splitext(posixpath.basename(sample.name))[0].rpartition("___")[2]
    return image_id.lower().partition("copy")[0].strip() or image_id


def _find_leaf_id(sample: Sample, leaf_map: LeafMap) -> str | None:
    image_key = _build_image_key(sample)
    # Tomato___Target_Spot's files are named `Com.G_TgS_FL 8360`, and its keys in the map `com.g_fl 8360`.
    leaf_ids = leaf_map.get(image_key) or leaf_map.get(image_key.replace("com.g_tgs_fl", "com.g_fl"), [])
    if len(leaf_ids) > 1:
        # Distributions differ in the punctuation of class names.
        leaf_ids = [leaf_id for leaf_id in leaf_ids if extract_letters(sample.label) in extract_letters(leaf_id)]
    return leaf_ids[0] if leaf_ids else None
