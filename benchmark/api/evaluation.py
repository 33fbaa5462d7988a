"""The functions that score finished models and external predictions, and that write a split for other tools."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ..config.choices import check_dataset_name
from ..config.evaluation_options import EvaluationOptions
from ..config.layout_options import LayoutOptions, parse_columns
from ..models.name_checks import check_model_name
from ..utils.filesystem import PathLike
from ..utils.logging import log_to_stderr
from .conversions import summarize_results, to_string_list

if TYPE_CHECKING:
    import pandas as pd


@log_to_stderr()
def evaluate(
    sources: PathLike | Sequence[PathLike],
    dataset: PathLike,
    *,
    data: PathLike | Sequence[PathLike] | None = None,
    layout: str | None = None,
    labels: PathLike | None = None,
    columns: str | Mapping[str, str] | None = None,
    multi_label: str | None = None,
    class_map: PathLike | None = None,
    model: str | None = None,
    device: str | None = None,
    keep_leaks: bool = False,
    healthy: str | Sequence[str] | None = None,
    photos: bool = True,
    out: PathLike | None = None,
) -> pd.DataFrame:
    """Score studies, runs, exported files and CSVs of predictions on `dataset`, and return summary.csv.

    The keywords are the options of `leafbench evaluate`. The result has the same `attrs` as that of `compare`.
    """
    options = EvaluationOptions(
        sources=to_string_list(sources),
        dataset=str(dataset),
        data=to_string_list(data),
        layout_options=LayoutOptions(
            layout=layout, labels=labels, columns=parse_columns(columns), multi_label=multi_label
        ),
        class_map=class_map,
        model=model,
        device=device,
        keep_leaks=keep_leaks,
        healthy=to_string_list(healthy),
        photos=photos,
        out=out,
    )
    if model:
        check_model_name(model)
    from ..experiments.evaluate.evaluation import run_evaluation

    return summarize_results(run_evaluation(options))


@log_to_stderr()
def split(
    dataset: PathLike,
    *,
    out: PathLike,
    data: PathLike | None = None,
    layout: str | None = None,
    labels: PathLike | None = None,
    columns: str | Mapping[str, str] | None = None,
    multi_label: str | None = None,
    keep_leaks: bool = False,
) -> pd.DataFrame:
    """Write the split that `compare` uses to the new directory `out`, and return its split.csv."""
    layout_options = LayoutOptions(
        layout=layout, labels=labels, columns=parse_columns(columns), multi_label=multi_label
    )
    check_dataset_name(str(dataset))
    from ..data.sources.registry import parse_local_paths, resolve_source
    from ..data.split_export import export_split

    source = resolve_source(str(dataset), layout_options)
    local_path = parse_local_paths(to_string_list(data), source.name, {source.name}).get(source.name)
    return export_split(source, local_path, Path(out).expanduser(), keep_leaks=keep_leaks)
