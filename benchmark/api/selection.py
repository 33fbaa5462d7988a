"""The function that chooses the model to deploy."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ..config.choices import check_choice
from ..config.run_options import parse_name_list
from ..config.selection_options import SelectionOptions, parse_int8_tolerance, parse_runtime
from ..errors import LeafbenchError
from ..models.name_checks import check_model_name
from ..utils.filesystem import PathLike
from ..utils.logging import log_to_stderr
from .conversions import to_string_list

if TYPE_CHECKING:
    import pandas as pd


@log_to_stderr()
def select(
    directory: PathLike,
    *,
    runtime: str | None = None,
    max_latency_ms: float | None = None,
    max_size_mb: float | None = None,
    export: PathLike | None = None,
    models: str | Sequence[str] | None = None,
    int8_tolerance: float | None = None,
    data: PathLike | Sequence[PathLike] | None = None,
    model: str | None = None,
) -> pd.DataFrame:
    """Export and measure a study's models, and choose the one with the best validation accuracy within the limits.

    The keywords are the options of `leafbench select`. The result has one row per model and precision. Its `attrs`
    are those of `compare`, and the selected file under "path". If nothing fits, BudgetError holds the rows as `table`.
    """
    export_path = Path(export).expanduser() if export else None
    format, precisions = parse_runtime(runtime, export_path)
    options = SelectionOptions(
        format=format,
        precisions=precisions,
        max_latency_ms=max_latency_ms,
        max_size_mb=max_size_mb,
        export_path=export_path,
        models=parse_name_list(models or []),
        int8_tolerance=parse_int8_tolerance(int8_tolerance),
        data_paths=[Path(path).expanduser() for path in to_string_list(data)],
        model_reference=model,
    )
    if model:
        check_model_name(model)
    from ..storage.run_store import RunStore

    store = RunStore(Path(directory).expanduser())
    if not store.study_path.is_file():
        raise LeafbenchError(
            f"{store.directory} contains no {store.study_path.name}. Specify the output directory of `leafbench run`."
        )
    for name in options.models:
        check_choice("--models", name, [variant.name for variant in store.read_study().variants])
    from ..experiments.select.selection import run_selection

    return run_selection(store, options)
