"""Renders a table as Markdown, CSV, LaTeX and terminal text. Each format escapes user-supplied text."""

import io
import re
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

import pandas as pd
from rich import box
from rich.console import Console
from rich.table import Table as TerminalTable
from rich.text import Text

from ...utils.csv import format_csv
from ...utils.filesystem import write_text
from ...utils.formatting import escape_unprintable
from .latex import LatexColumn, format_latex_table


class Column(NamedTuple):
    header: str
    # The frame's columns that fill `number_format`. Sorting and `best` use the first.
    keys: tuple[str, ...]
    # A `str.format` template, or None for a text column.
    number_format: str | None = None
    scale: float = 1
    # Which extreme is printed in bold.
    best: Literal["max", "min"] | None = None
    # The frame's column of standard deviations. Each one that exists follows its value after "±".
    deviation_key: str | None = None

    @property
    def is_numeric(self) -> bool:
        return self.number_format is not None


class Cell(NamedTuple):
    text: str
    value: float | None
    is_best: bool


@dataclass(frozen=True)
class Table:
    name: str
    title: str
    caption: str
    frame: pd.DataFrame
    all_columns: list[Column]

    @property
    def columns(self) -> list[Column]:
        """The columns that have at least one value."""
        return [
            column
            for column in self.all_columns
            if column.keys[0] in self.frame and self.frame[column.keys[0]].notna().any()
        ]

    @property
    def rows(self) -> list[tuple[Cell, ...]]:
        return list(zip(*map(self._format_cells, self.columns), strict=True))

    def write(self, directory: Path) -> None:
        """Write the table to `directory` as NAME.md, NAME.csv and NAME.tex."""
        for suffix, text in (("md", self.to_markdown()), ("csv", format_csv(self.frame)), ("tex", self.to_latex())):
            write_text(directory / f"{self.name}.{suffix}", text)

    def to_markdown(self) -> str:
        lines = [
            [_escape_markdown(column.header) for column in self.columns],
            ["--:" if column.is_numeric else "---" for column in self.columns],
            *(
                [f"**{cell.text}**" if cell.is_best else _escape_markdown(cell.text) for cell in row]
                for row in self.rows
            ),
        ]
        return "".join(f"| {' | '.join(line)} |\n" for line in lines) + f"\n{_escape_markdown(self.caption)}\n"

    def to_latex(self) -> str:
        columns = []
        for column in self.columns:
            cells = self._format_cells(column)
            texts, is_bold = [cell.text for cell in cells], [cell.is_best for cell in cells]
            columns.append(LatexColumn(column.header, column.is_numeric, texts, is_bold))
        return format_latex_table(self.name, self.title, self.caption, columns)

    def to_text(self) -> str:
        table = TerminalTable(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
        for column in self.columns:
            table.add_column(Text(column.header), justify="right" if column.is_numeric else "left", overflow="fold")
        for row in self.rows:
            table.add_row(*(Text(cell.text, "bold" if cell.is_best else "") for cell in row))
        output, width = io.StringIO(), shutil.get_terminal_size((160, 24)).columns
        Console(file=output, width=width, force_jupyter=False).print(table, Text(self.caption))
        return output.getvalue()

    def _format_cells(self, column: Column) -> list[Cell]:
        if column.number_format is None:
            values = self.frame[column.keys[0]]
            return [
                Cell("" if pd.isna(value) else escape_unprintable(" ".join(str(value).split())), None, False)
                for value in values
            ]
        rows: list[Any] = (self.frame[list(column.keys)].astype(float) * column.scale).to_numpy().tolist()
        texts = ["" if pd.isna(row).any() else column.number_format.format(*row) for row in rows]
        text_by_value = {row[0]: text for row, text in zip(rows, texts, strict=True) if text}
        # Values tie if they are equal after rounding. If all of them tie, none is marked.
        best_text = None
        if column.best and len(set(text_by_value.values())) > 1:
            best_text = text_by_value[max(text_by_value) if column.best == "max" else min(text_by_value)]
        deviations = self.frame.reindex(columns=[column.deviation_key]).to_numpy(float)[:, 0] * column.scale
        suffixes = ["" if pd.isna(value) else f" ± {column.number_format.format(value)}" for value in deviations]
        return [
            Cell(text + suffix, row[0] if text else None, text == best_text)
            for row, text, suffix in zip(rows, texts, suffixes, strict=True)
        ]


def remove_table(name: str, directory: Path) -> None:
    for suffix in ("md", "csv", "tex"):
        (directory / f"{name}.{suffix}").unlink(missing_ok=True)


def _escape_markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&~$])", r"\\\1", text)
