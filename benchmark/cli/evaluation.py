"""The commands `evaluate` and `split`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from .. import api
from .options import (
    ColumnsOption,
    DatasetOption,
    DeviceOption,
    HealthyOption,
    KeepLeaksOption,
    LabelsOption,
    LayoutOption,
    ModelCodeOption,
    MultiLabelOption,
    NoPhotosOption,
    OutputOption,
)
from .output import print_summary

app = typer.Typer()


@app.command("evaluate")
def evaluate_sources(
    sources: Annotated[
        list[Path],
        Argument(metavar="SOURCE...", help="A study, a run, an exported file, or a CSV of image and predicted."),
    ],
    dataset: DatasetOption,
    data: Annotated[
        list[str] | None,
        Option(metavar="[NAME=]PATH", help="A local copy of a built-in --dataset, or the models' training data."),
    ] = None,
    layout: LayoutOption = None,
    labels: LabelsOption = None,
    columns: ColumnsOption = None,
    multi_label: MultiLabelOption = None,
    class_map: Annotated[
        Path | None, Option(metavar="FILE", help="A CSV that pairs classes, with the header dataset,model.")
    ] = None,
    model: ModelCodeOption = None,
    device: DeviceOption = None,
    keep_leaks: Annotated[
        bool, Option("--keep-leaks", help="Also score the duplicates of training and validation images.")
    ] = False,
    healthy: HealthyOption = None,
    no_photos: NoPhotosOption = False,
    out: OutputOption = None,
) -> None:
    """Score finished models and external predictions on a labeled data set, and write the report."""
    summary = api.evaluate(
        sources,
        dataset,
        data=data,
        layout=layout,
        labels=labels,
        columns=columns,
        multi_label=multi_label,
        class_map=class_map,
        model=model,
        device=device,
        keep_leaks=keep_leaks,
        healthy=healthy,
        photos=not no_photos,
        out=out,
    )
    print_summary(summary)


@app.command("split")
def write_split(
    dataset: DatasetOption,
    out: Annotated[Path, Option(metavar="DIR", help="A new or empty directory.")],
    data: Annotated[Path | None, Option(metavar="PATH", help="A local copy of a built-in data set.")] = None,
    layout: LayoutOption = None,
    labels: LabelsOption = None,
    columns: ColumnsOption = None,
    multi_label: MultiLabelOption = None,
    keep_leaks: KeepLeaksOption = False,
) -> None:
    """Write the training, validation and test images as class directories, for other tools."""
    table = api.split(
        dataset,
        out=out,
        data=data,
        layout=layout,
        labels=labels,
        columns=columns,
        multi_label=multi_label,
        keep_leaks=keep_leaks,
    )
    counts = table["split"].value_counts(sort=False)
    print(f"In {out}: split.csv, {', '.join(f'{name} ({count:,} images)' for name, count in counts.items())}")
