"""The fonts, colors and file formats that all figures share."""

import io
import math
import re
import textwrap
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
import seaborn as sns
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.text import Text
from matplotlib.textpath import text_to_path
from matplotlib.ticker import FormatStrFormatter, LogLocator, NullLocator

from ...models.catalog import BUILTIN_MODELS
from ...utils.filesystem import write_bytes

POINTS_PER_INCH = 72
# The widths of one column and of both columns of a page, in inches.
COLUMN_WIDTH, PAGE_WIDTH = 3.4, 7.0
# Omitting the creation date makes the PDF reproducible.
_OPTIONS_BY_FORMAT: dict[str, dict[str, Any]] = {
    "png": {"pil_kwargs": {"compress_level": 3}},
    "pdf": {"metadata": {"CreationDate": None}},
}
# These colors are reserved for the seven models of the default study.
_RESERVED_COLORS = [sns.color_palette("colorblind").as_hex()[index] for index in (7, 0, 2, 4, 9, 3, 1)]
_OTHER_COLORS = [
    *sns.color_palette("dark").as_hex(),
    *sns.color_palette("tab20b").as_hex()[1::2],
    *sns.color_palette("Set2").as_hex(),
]
_BUILTIN_COLORS = dict(zip((spec.name for spec in BUILTIN_MODELS), _RESERVED_COLORS + _OTHER_COLORS, strict=False))
# Text has one of these sizes, in points, when a figure is printed at its own width.
FONT_SIZE, SMALL_FONT_SIZE = 7, 6
SYNTHETIC_MARK = "SYNTHETIC data"
_COLUMN_DPI, _PAGE_DPI = 300, 200
# Lines break at spaces, and after the separators in class names and paths.
_LINE_BREAK_PATTERN = re.compile(r"(\s+|(?<=[_/])(?!_)|(?<=\w-))")
_MARKERS = "osD^vP*Xph<>"

PlotStyles = dict[str, dict[str, Any]]


@dataclass(frozen=True)
class ReportFigure:
    name: str
    caption: str
    figure: Figure


def assign_model_colors(names: list[str]) -> dict[str, str]:
    """Return a color for each name. A built-in model has the same color in every report."""
    used_colors = {_BUILTIN_COLORS.get(name) for name in names}
    unused_colors = cycle([color for color in _OTHER_COLORS if color not in used_colors])
    return {name: _BUILTIN_COLORS.get(name) or next(unused_colors) for name in names}


def assign_plot_styles(names: list[str]) -> PlotStyles:
    """Return the color and marker of each name, as keyword arguments for Matplotlib."""
    colors = assign_model_colors(names)
    return {name: {"color": colors[name], "marker": marker} for name, marker in zip(names, cycle(_MARKERS))}


def create_subplots(
    row_count: int, column_count: int, width: float, height: float, **options: Any
) -> tuple[Figure, Any]:
    """Return a figure of `width` by `height` inches, and its axes as a 2D array."""
    figure = Figure((width, height), layout="constrained")
    # Text measurement reuses this canvas's renderer.
    FigureCanvasAgg(figure)
    return figure, figure.subplots(row_count, column_count, squeeze=False, **options)


def add_legend(figure: Figure, entries: Sequence[tuple[str, dict[str, Any]]], font_size: float = FONT_SIZE) -> None:
    """Add a legend of labels and line styles below the axes, and increase the figure's height to fit it."""
    width = figure.get_figwidth() * POINTS_PER_INCH
    labels = [wrap_label(label, int(width / font_size * 1.3)) for label, _ in entries]
    entry_width = max(measure_text_width(label, font_size) for label in labels) + 3.2 * font_size
    row_count = math.ceil(len(labels) / max(1, width // entry_width))
    column_count = math.ceil(len(labels) / row_count)
    line_count = max(sum(label.count("\n") + 1 for label in column) for column in np.array_split(labels, column_count))
    figure.set_figheight(figure.get_figheight() + (1.45 * line_count + 1) * font_size / POINTS_PER_INCH)
    handles = [Line2D([], [], **style) for _, style in entries]
    figure.legend(handles, labels, loc="outside lower center", ncols=column_count, fontsize=font_size)


def measure_text_width(text: str, font_size: float) -> float:
    """Return the width of the longest line of `text` in points."""
    font = font_manager.FontProperties(size=font_size)
    return max(text_to_path.get_text_width_height_descent(line, font, ismath=False)[0] for line in text.split("\n"))


def set_log_x_axis(ax: Axes) -> None:
    ax.set_xscale("log")
    low, high = ax.get_xlim()
    ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high / low < 300 else (1,)))
    ax.xaxis.set_major_formatter(FormatStrFormatter("%g"))
    ax.xaxis.set_minor_locator(NullLocator())


def wrap_text(text: str, width: int, max_lines: int = 3) -> str:
    wrapper = textwrap.TextWrapper(width, max_lines=max_lines, placeholder="…")
    wrapper.wordsep_re = _LINE_BREAK_PATTERN
    return wrapper.fill(text)


def wrap_label(text: str, width: int, max_lines: int = 3) -> str:
    """Wrap `text`. If it is too long, its middle is removed, because the ends distinguish the variants."""
    return wrap_text(truncate_middle(text, width * max_lines), width, 2 * max_lines)


def truncate_middle(text: str, max_length: int = 52) -> str:
    return text if len(text) <= max_length else f"{text[: max_length // 2]}…{text[-max_length // 2 + 1 :]}"


@contextmanager
def use_paper_style(user_texts: Iterable[str]) -> Iterator[None]:
    """Apply the Matplotlib settings, with fonts that cover the characters of `user_texts`."""
    settings: Any = sns.axes_style("whitegrid") | sns.plotting_context("paper")
    settings |= {
        # A class name may contain "$".
        "text.parse_math": False,
        # Journals require TrueType fonts.
        "pdf.fonttype": 42,
        # A user's matplotlibrc must not bring back a layout engine or change the size.
        "figure.autolayout": False,
        "figure.constrained_layout.use": False,
        "savefig.bbox": "standard",
        "font.family": _select_fonts(user_texts),
        "grid.color": "0.9",
        "grid.linewidth": 0.5,
        "axes.linewidth": 0.6,
        "lines.linewidth": 1,
        "lines.markersize": 4,
        **dict.fromkeys(("font.size", "axes.labelsize", "axes.titlesize", "legend.fontsize"), FONT_SIZE),
        **dict.fromkeys(("xtick.labelsize", "ytick.labelsize"), FONT_SIZE),
        **dict.fromkeys(("xtick.major.size", "ytick.major.size"), 0),
        # A fixed position saves measuring the axes for each title.
        "axes.titley": 1,
        "axes.titlepad": 3,
        "legend.frameon": False,
        "legend.handlelength": 1.6,
        "legend.handletextpad": 0.5,
        "legend.columnspacing": 1,
        "legend.labelspacing": 0.3,
    }
    with matplotlib.rc_context(settings), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def save_figure(
    report_figure: ReportFigure,
    directory: Path,
    credit: str = "",
    *,
    synthetic: bool = False,
    formats: Iterable[str] = tuple(_OPTIONS_BY_FORMAT),
) -> None:
    """Write the figure in each format. `credit` is printed below it, and `synthetic` prints a mark above it."""
    figure = report_figure.figure
    if credit:
        figure.supxlabel(textwrap.fill(credit, int(figure.get_figwidth() * 20)), fontsize=SMALL_FONT_SIZE, color="0.35")
    if synthetic:
        figure.set_figheight(figure.get_figheight() + 0.18)
        figure.suptitle(SYNTHETIC_MARK, fontsize=FONT_SIZE, color="firebrick")
    figure.set_dpi(_COLUMN_DPI if figure.get_figwidth() <= COLUMN_WIDTH else _PAGE_DPI)
    apply_layout(figure)
    # A ligature makes the PDF embed a second font subset, and subsetting is the slowest step.
    for text in figure.findobj(Text):
        text.set_fontfeatures(["-liga"])
    # With any layout engine, even "none", savefig draws the figure twice.
    figure.set_layout_engine(None)
    for suffix in formats:
        figure.savefig(content := io.BytesIO(), format=suffix, dpi=figure.dpi, **_OPTIONS_BY_FORMAT[suffix])
        write_bytes(directory / f"{report_figure.name}.{suffix}", content.getvalue())


def apply_layout(figure: Figure) -> None:
    if engine := figure.get_layout_engine():
        engine.execute(figure)


def remove_figure(name: str, directory: Path) -> None:
    for suffix in _OPTIONS_BY_FORMAT:
        (directory / f"{name}.{suffix}").unlink(missing_ok=True)


def _select_fonts(texts: Iterable[str]) -> list[str]:
    """Return the default font family, then installed fallbacks for the characters that it lacks."""
    families = ["DejaVu Sans"]
    missing = {ord(character) for text in texts for character in text if character.isprintable()}
    missing -= font_manager.get_font(font_manager.findfont(families[0])).get_charmap().keys()
    for font in sorted(font_manager.fontManager.ttflist, key=lambda font: font.name) if missing else []:
        with suppress(OSError, RuntimeError):
            covered = missing & font_manager.get_font(font.fname).get_charmap().keys()
            if covered and "Last Resort" not in font.name:
                families.append(font.name)
                missing -= covered
    return families
