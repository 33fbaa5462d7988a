"""The command `select`."""

import logging
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from .. import api
from ..errors import BudgetError
from ..utils.formatting import escape_unprintable
from .options import Int8ToleranceOption, ModelCodeOption

if TYPE_CHECKING:
    import pandas as pd

logger = logging.getLogger(__name__)
app = typer.Typer()


@app.command("select")
def select_model(
    directory: Annotated[Path, Argument(metavar="DIR", help="The output directory of `leafbench run`.")],
    runtime: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="onnx or openvino; append -fp32 or -int8 for one precision. Default: by --export, or onnx.",
        ),
    ] = None,
    max_latency_ms: Annotated[float | None, Option(metavar="N", help="The limit on one image's mean latency.")] = None,
    max_size_mb: Annotated[
        float | None, Option(metavar="N", help="The limit on the file's size, in 10^6 bytes.")
    ] = None,
    export: Annotated[
        Path | None, Option(metavar="PATH", help="Copy the selected model to FILE.onnx, FILE.xml, or a directory.")
    ] = None,
    models: Annotated[str | None, Option(metavar="A,B", help="Names from summary.csv. Default: all.")] = None,
    int8_tolerance: Int8ToleranceOption = None,
    data: Annotated[list[Path] | None, Option(metavar="PATH", help="The study's data set, if it has moved.")] = None,
    model: ModelCodeOption = None,
) -> None:
    """Export and time a study's models, and choose the best by validation accuracy within a budget."""
    try:
        table = api.select(
            directory,
            runtime=runtime,
            max_latency_ms=max_latency_ms,
            max_size_mb=max_size_mb,
            export=export,
            models=models,
            int8_tolerance=int8_tolerance,
            data=data,
            model=model,
        )
    except BudgetError as error:
        _print_candidates(error.table)
        raise
    _print_candidates(table)
    for line in (*table.attrs["answer"], f"The verified file is {table.attrs['path']}"):
        logger.info(escape_unprintable(line))


def _print_candidates(table: "pd.DataFrame") -> None:
    from ..utils.csv import format_csv

    print(table.attrs["overview"] if sys.stdout.isatty() else format_csv(table), end="", flush=True)
