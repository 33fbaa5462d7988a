"""Resolves the values of --dataset and --data to sources and local paths."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

from ...config.choices import check_dataset_name
from ...config.layout_options import LayoutOptions
from ...errors import LeafbenchError
from ...utils.formatting import escape_unprintable
from ..containers import strip_extension
from ..layouts.detection import read_dataset
from ..layouts.manifest import Manifest
from . import plantdoc, plantpathology, plantvillage, synthetic


@dataclass(frozen=True)
class Source:
    name: str
    # Takes the local path that replaces the download, or None.
    load_manifest: Callable[[Path | None], Manifest]
    is_builtin: bool = True
    synthetic: bool = False
    credit: str = ""
    # The healthy classes, for a data set whose class names do not contain "healthy".
    healthy: Sequence[str] = ()
    # The paper whose protocol applies to this data set.
    paper: Literal["faf-net", "fa-unet"] = "faf-net"


_PLANTVILLAGE_CREDIT = "PlantVillage: Hughes and Salathé, CC BY-SA 3.0."

SOURCES = {
    source.name: source
    for source in (
        Source("demo", synthetic.load_manifest, synthetic=True),
        Source(
            "plantdoc",
            plantdoc.load_manifest,
            credit="PlantDoc: Singh et al., CC BY 4.0.",
            healthy=plantdoc.HEALTHY_CLASSES,
        ),
        Source("plantvillage", plantvillage.load_manifest, credit=_PLANTVILLAGE_CREDIT, paper="fa-unet"),
        Source(
            "plantvillage-fruit",
            partial(plantvillage.load_manifest, fruit_only=True),
            credit=_PLANTVILLAGE_CREDIT,
            paper="fa-unet",
        ),
        Source(
            "plantpathology",
            plantpathology.load_manifest,
            credit="Plant Pathology 2021 (FGVC8), from Kaggle.",
            paper="fa-unet",
        ),
    )
}


def resolve_source(dataset: str, layout_options: LayoutOptions | None = None) -> Source:
    """Return the built-in source named `dataset`, or a custom source for the path `dataset`."""
    layout_options = layout_options or LayoutOptions()
    if dataset.lower() in SOURCES and (dataset in SOURCES or not Path(dataset).exists()):
        if layout_options != LayoutOptions():
            raise LeafbenchError(
                f"--layout, --labels, --columns and --multi-label do not apply to the built-in data set {dataset}. "
                "Omit them, or pass its files as --dataset PATH."
            )
        return SOURCES[dataset.lower()]
    check_dataset_name(dataset)
    path = Path(dataset).expanduser()
    name = path.resolve().name if path.is_dir() else strip_extension(path.name)
    return Source(escape_unprintable(name), partial(_load_custom_manifest, path, layout_options), is_builtin=False)


def parse_local_paths(values: Sequence[str | Path], default_name: str, used_names: set[str]) -> dict[str, Path]:
    """Return the local path by source name. Each of `values` is NAME=PATH, or PATH for the source `default_name`."""
    local_paths = {}
    for value in map(str, values):
        match = re.fullmatch(f"({'|'.join(SOURCES)})=(.+)", value)
        name, path = (match[1], match[2]) if match else (default_name, value)
        if name not in used_names:
            raise LeafbenchError(f"--data specifies a path for {name}, which this command does not use.")
        if name in local_paths:
            raise LeafbenchError(f"--data specifies two paths for {name}. For another data set, use --data NAME=PATH.")
        local_paths[name] = Path(path).expanduser()
        if not local_paths[name].exists():
            raise LeafbenchError(f"--data {path} does not exist.")
    return local_paths


def _load_custom_manifest(path: Path, layout_options: LayoutOptions, local_path: Path | None) -> Manifest:
    """Return the manifest of the directory, archive or label file at `path`. `local_path` must be None."""
    if local_path:
        raise LeafbenchError("--data applies only to built-in data sets. For custom data, use only --dataset PATH.")
    return read_dataset(path, layout_options)
