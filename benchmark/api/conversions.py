"""Converts the API's arguments and results."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ..utils.filesystem import PathLike

if TYPE_CHECKING:
    import pandas as pd

    from ..analysis.results import StudyResults


def to_string_list(value: PathLike | Sequence[PathLike] | None) -> list[str]:
    return [str(value)] if isinstance(value, str | Path) else [str(item) for item in value or ()]


def summarize_results(results: StudyResults) -> pd.DataFrame:
    from ..analysis.summary import build_summary
    from ..report.conclusions import build_conclusions
    from ..report.tables.overview import build_overview_table

    summary = build_summary(results)
    summary.attrs = {
        "folder": results.store.directory,
        "answer": build_conclusions(results),
        "overview": build_overview_table(results, summary).to_text(),
    }
    return summary
