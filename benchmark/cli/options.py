"""The options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Option

from ..config import choices

DATASET_NAMES = ", ".join(choices.DATASET_NAMES)
LAYOUT_NAMES = ", ".join(choices.LAYOUT_NAMES)
RUNTIME_NAMES = ", ".join(choices.RUNTIME_NAMES)

DATASET_HELP = f"{DATASET_NAMES}, or a directory, archive or label file."

DatasetOption = Annotated[str, Option(metavar="NAME|PATH", help=DATASET_HELP)]
LayoutOption = Annotated[str | None, Option(metavar="NAME", help=f"{LAYOUT_NAMES}. Default: detected.")]
LabelsOption = Annotated[str | None, Option(metavar="FILE", help="The label file, or a pattern that matches several.")]
ColumnsOption = Annotated[
    str | None, Option(metavar="ROLE=HEADER,...", help="The label file's image, label, split and group columns.")
]
MultiLabelOption = Annotated[
    str | None, Option(metavar="drop|classes", help="Exclude multi-label images, or make each combination a class.")
]
ModelsOption = Annotated[
    str | None, Option(metavar="A,B", help="Names from `leafbench list`, timm:NAME or FILE.py:FUNCTION.")
]
StudyOption = Annotated[str, Option(metavar="NAME|FILE", help="A study from `leafbench list`, or a TOML file.")]
DeviceOption = Annotated[str | None, Option(metavar="NAME", help="cpu, cuda, cuda:N or mps. Default: the fastest.")]
KeepLeaksOption = Annotated[
    bool, Option("--keep-leaks", help="Keep the split as published, including duplicates of test images.")
]
HealthyOption = Annotated[
    list[str] | None, Option(metavar="A,B", help="The healthy classes. Default: those named healthy.")
]
NoPhotosOption = Annotated[bool, Option("--no-photos", help="Omit the data set's images from all output files.")]
OutputOption = Annotated[Path | None, Option(metavar="DIR", help="The output directory. Default: under results/.")]
ModelCodeOption = Annotated[
    str | None, Option(metavar="FILE.py:FUNCTION", help="The code of a custom model, if it has moved.")
]
RecipeOverrideOption = Annotated[int | None, Option(help="Overrides the recipe's value.")]
ImageSizeOption = Annotated[int, Option(help="The input's width and height, in pixels.")]
Int8ToleranceOption = Annotated[
    float | None,
    Option(metavar="POINTS", help="The validation accuracy that int8 may lose. Default: 1, or more below 900 images."),
]
