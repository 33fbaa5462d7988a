"""The Pareto figure of `leafbench select`."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from ...analysis.results import StudyResults
from ...analysis.selection import build_selection_frame
from ...storage.selection import SelectionRecord
from ..tables.selection import describe_validation_set
from .model_comparison import compute_error_bars, find_pareto_front
from .style import PAGE_WIDTH, PlotStyles, ReportFigure, add_legend, assign_plot_styles, create_subplots, set_log_x_axis

_FILL_STYLES = {"fp32": "full", "int8": "none"}
_LIMIT_STYLE: dict[str, Any] = {"color": "0.1", "linewidth": 1.2, "linestyle": ":"}
_FRONT_STYLE: dict[str, Any] = {"color": "0.5", "linewidth": 0.7, "linestyle": "--"}
_SELECTED_STYLE: dict[str, Any] = {
    "marker": "o",
    "markersize": 11,
    "fillstyle": "none",
    "color": "0.1",
    "mew": 0.9,
    "linestyle": "",
}


def draw_selection_figure(record: SelectionRecord, results: StudyResults) -> ReportFigure | None:
    """Return the figure, or None if no candidate has a verified and timed file."""
    is_verified = [bool(item.export and item.export.latency and not item.export.failure) for item in record.candidates]
    if (frame := build_selection_frame(record)[is_verified]).empty:
        return None
    styles = assign_plot_styles([variant.name for variant in results.variants])
    figure, ((latency_axes, size_axes),) = create_subplots(1, 2, PAGE_WIDTH, 2.6, sharey=True)
    _draw_panel(latency_axes, frame, "latency_ms", record.max_latency_ms, styles)
    _draw_panel(size_axes, frame, "file_size_mb", record.max_size_mb, styles)
    latency_axes.set(xlabel=f"Latency on {record.setup.runtime} at batch 1 (ms)", ylabel="Validation accuracy (%)")
    size_axes.set(xlabel="File size (MB)")
    titles = dict(zip(frame["model"], frame["title"], strict=True))
    entries = [(title, styles[name] | {"linestyle": ""}) for name, title in titles.items()]
    entries += [
        (precision, {"marker": "o", "color": "0.3", "fillstyle": _FILL_STYLES[precision], "linestyle": ""})
        for precision in frame["precision"].unique()
    ]
    entries += [("Pareto front", _FRONT_STYLE)]
    entries += [("limit", _LIMIT_STYLE)] * bool(record.max_latency_ms or record.max_size_mb)
    entries += [("selected", _SELECTED_STYLE | {"markersize": 8})] * (record.selected_index is not None)
    add_legend(figure, entries)
    caption = (
        "Validation accuracy of the verified exports, with 95% confidence intervals, against latency and file size. "
        "No file has both a lower cost and a higher accuracy than one on a panel's Pareto front. "
        "Costs over a limit are shaded. "
        f"{describe_validation_set(record)}."
    )
    return ReportFigure("selection", caption, figure)


def _draw_panel(ax: Axes, frame: pd.DataFrame, cost_key: str, limit: float | None, styles: PlotStyles) -> None:
    costs, accuracies = frame[cost_key].to_numpy(float), 100 * frame["val_accuracy"].to_numpy(float)
    front, error_bars = find_pareto_front(costs, accuracies), compute_error_bars(frame, "val_accuracy")
    for row, (name, precision) in enumerate(zip(frame["model"], frame["precision"], strict=True)):
        style: dict[str, Any] = styles[name] | {"fillstyle": _FILL_STYLES[precision], "markersize": 5}
        ax.errorbar(costs[row], accuracies[row], error_bars[:, [row]], elinewidth=0.5, **style)
    is_selected = frame["selected"].to_numpy(bool)
    ax.plot(costs[is_selected], accuracies[is_selected], **_SELECTED_STYLE)
    if limit:
        ax.plot([limit, limit], [0, 1], transform=ax.get_xaxis_transform(), **_LIMIT_STYLE)
    ax.set(xmargin=0.1)
    values = np.append(costs, limit or costs[0])
    if values.max() > 4 * values.min():
        set_log_x_axis(ax)
    right = ax.set_xlim(ax.get_xlim())[1]
    ax.step([*costs[front], right], accuracies[[*front, front[-1]]], where="post", zorder=1, **_FRONT_STYLE)
    if limit:
        ax.axvspan(limit, right, color="0.94", zorder=0)
