"""Prints a command's summary, and sets its exit status."""

from typing import TYPE_CHECKING

import typer

if TYPE_CHECKING:
    import pandas as pd


def print_summary(summary: "pd.DataFrame") -> None:
    from ..storage.run_store import RunStore

    print(summary.attrs["overview"], *summary.attrs.get("answer", []), sep="\n")
    store = RunStore(summary.attrs["folder"])
    outputs = (store.report_path, store.summary_path, store.tables_directory, store.figures_directory)
    print(f"\nIn {store.directory}: {', '.join(path.name for path in outputs if path.exists())}")


def exit_on_failure(summary: "pd.DataFrame") -> None:
    if "failure" in summary and summary["failure"].notna().any():
        raise typer.Exit(1)
