"""The table of `leafbench speed`."""

import pandas as pd

from .rendering import Column, Table

_BASELINE_HEADERS = {"plain": "Plain", "tuned": "Tuned", "bare_step": "Bare step"}


def build_speed_table(frame: pd.DataFrame, caption: str) -> Table:
    """Return the table for `frame`, which has each training loop's throughput and leafbench's speedup over it."""
    columns = [
        Column("Model", ("model",)),
        *(Column(header, (key,), "{:.1f}") for key, header in _BASELINE_HEADERS.items()),
        Column("leafbench", ("leafbench",), "{:.1f}"),
        *(Column(f"/ {header.lower()}", (f"over_{key}",), "{:.2f}x") for key, header in _BASELINE_HEADERS.items()),
        Column("GFLOP/s", ("gflops",), "{:.0f}"),
        Column("Of matmul", ("of_matmul",), "{:.0%}"),
    ]
    return Table("speed", "Training speed", caption, frame, columns)
