"""Figures that compare the models."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from ...analysis.results import StudyResults
from ...analysis.tuning import list_searches
from ..tables.rendering import Table
from .curves import draw_curve_figures
from .point_labels import LabeledPoint, label_points
from .study_axes import draw_axis_figures, draw_domain_mix
from .style import (
    COLUMN_WIDTH,
    PAGE_WIDTH,
    SMALL_FONT_SIZE,
    ReportFigure,
    assign_plot_styles,
    create_subplots,
    set_log_x_axis,
    wrap_label,
)
from .tuning import draw_tuning

# The axis label and scale factor of each summary column.
_COST_AXES = {
    "latency_ms": ("Latency at batch 1 (ms)", 1),
    "macs": ("MACs (G)", 1e-9),
    "params": ("Parameters (M)", 1e-6),
}


def find_pareto_front(costs: Any, accuracies: Any) -> list[int]:
    """Return the indices of the non-dominated points, in order of increasing cost."""
    front: list[int] = []
    for index in np.lexsort((-np.asarray(accuracies), costs)).tolist():
        if not front or accuracies[index] > accuracies[front[-1]]:
            front.append(index)
    return front


class ComparisonPlotter:
    """Draws each variant with the same color and marker in every figure."""

    def __init__(self, results: StudyResults, summary: pd.DataFrame) -> None:
        self.results, self.summary = results, summary[summary["seeds"] > 0]
        self.plot_styles = assign_plot_styles([variant.name for variant in results.variants])

    def draw_figures(self, tables: dict[str, Table]) -> Iterator[ReportFigure]:
        """Yield every figure for which the study has data."""
        yield self.draw_accuracy()
        if len(profiled := self.summary.dropna(subset="latency_ms")):
            yield self.draw_efficiency(profiled)
            yield from (self.draw_accuracy_versus_cost(profiled, cost_key) for cost_key in _COST_AXES)
        if "versus_best" in tables:
            yield self.draw_differences_from_best(tables["versus_best"].frame)
        if "gains" in tables:
            yield self.draw_contrasts(tables["gains"].frame)
        if "domain_mix" in tables:
            yield draw_domain_mix(self.results, tables["domain_mix"].frame)
        yield from draw_axis_figures(self.results)
        if searches := list_searches(self.results):
            yield draw_tuning(searches, self.plot_styles)
        yield from draw_curve_figures(self.results, self.plot_styles)

    def draw_accuracy(self) -> ReportFigure:
        figure, axes = _create_row_panels(self.summary["title"], 2)
        for ax, key, label in zip(axes, ("accuracy", "macro_f1"), ("Accuracy (%)", "Macro-F1 (%)"), strict=True):
            error_bars = compute_error_bars(self.summary, key)
            for row, (name, value) in enumerate(zip(self.summary["model"], 100 * self.summary[key], strict=True)):
                ax.errorbar(value, row, xerr=error_bars[:, [row]], capsize=2, **self.plot_styles[name])
                ax.annotate(
                    f"{value:.1f}",
                    (value, row),
                    (0, 3.5),
                    textcoords="offset points",
                    ha="center",
                    size=SMALL_FONT_SIZE,
                )
            ax.set(xlabel=label, xmargin=0.1)
        return ReportFigure("accuracy", "Accuracy and macro-F1, with 95% confidence intervals.", figure)

    def draw_efficiency(self, frame: pd.DataFrame) -> ReportFigure:
        panels = _COST_AXES | {"peak_memory_mb": ("Peak memory (MiB)", 1)}
        figure, axes = _create_row_panels(frame["title"], len(panels), PAGE_WIDTH)
        colors = [self.plot_styles[name]["color"] for name in frame["model"]]
        for ax, (key, (label, scale)) in zip(axes, panels.items(), strict=True):
            values = frame[key].to_numpy(float) * scale
            bar_labels = [f"{value:.3g}" if value < 1000 else f"{value:.0f}" for value in values]
            ax.bar_label(
                ax.barh(range(len(frame)), values, color=colors), bar_labels, padding=2, fontsize=SMALL_FONT_SIZE
            )
            ax.set(xlabel=label, xmargin=0.3)
        return ReportFigure("efficiency", "Inference costs. Lower is better.", figure)

    def draw_accuracy_versus_cost(
        self, frame: pd.DataFrame, cost_key: str, width: float = COLUMN_WIDTH
    ) -> ReportFigure:
        label, scale = _COST_AXES[cost_key]
        figure, ((ax,),) = create_subplots(1, 1, width, 2.8)
        costs, accuracies = frame[cost_key].to_numpy(float) * scale, 100 * frame["accuracy"].to_numpy(float)
        eligible_names = [variant.name for variant in self.results.ranked_variants if not variant.is_still_improving]
        eligible_rows = np.flatnonzero(frame["model"].isin(eligible_names))
        front = eligible_rows[find_pareto_front(costs[eligible_rows], accuracies[eligible_rows])]
        error_bars = compute_error_bars(frame, "accuracy")
        ax.step(costs[front], accuracies[front], "--", where="post", color="0.5", linewidth=0.7)
        ax.plot(costs[front], accuracies[front], "o", markersize=8.5, fillstyle="none", color="0.3", mew=0.6)
        styles = [self.plot_styles[name] for name in frame["model"]]
        for row, style in enumerate(styles):
            ax.errorbar(costs[row], accuracies[row], error_bars[:, [row]], elinewidth=0.6, **style)
        ax.set(xlabel=label, ylabel="Accuracy (%)", xmargin=0.15)
        if costs.max() > 4 * costs.min() > 0:
            set_log_x_axis(ax)
        label_points(figure, ax, list(map(LabeledPoint, frame["title"], costs, accuracies, styles)))
        caption = (
            f"Accuracy, with 95% confidence intervals, against cost: {label}. Circled and dashed: the Pareto front. "
            "No model has both lower cost and higher accuracy than a circled one."
        )
        if len(eligible_rows) < len(frame):
            caption += " The front excludes models that failed or were still improving."
        return ReportFigure(f"accuracy_vs_{cost_key.removesuffix('_ms')}", caption, figure)

    def draw_differences_from_best(self, frame: pd.DataFrame) -> ReportFigure:
        styles = [self.plot_styles[name] for name in frame["name"]]
        figure = _draw_differences(frame["title"], frame, "difference", styles, "Difference from the best (points)")
        caption = (
            f"Each model's accuracy minus that of the most accurate one, {self.results.best_variant.title}, with "
            "simultaneous 95% confidence intervals."
        )
        return ReportFigure("versus_best", caption, figure)

    def draw_contrasts(self, frame: pd.DataFrame) -> ReportFigure:
        row_labels, styles = frame["part"] + " on " + frame["added_to"], [{"marker": "o", "color": "0.15"}] * len(frame)
        figure = _draw_differences(row_labels, frame, "gain", styles, "Accuracy difference (points)")
        return ReportFigure(
            "gains", "The effect of each component, with simultaneous 95% confidence intervals.", figure
        )


def _create_row_panels(row_labels: pd.Series, panel_count: int, width: float = COLUMN_WIDTH) -> tuple[Figure, Any]:
    """Return a figure and its `panel_count` axes, which share a categorical y axis."""
    labels = [wrap_label(label, 22, 4) for label in row_labels]
    row_height = max(0.24, 0.06 + 0.115 * max(label.count("\n") + 1 for label in labels))
    figure, (axes,) = create_subplots(1, panel_count, width, 0.5 + row_height * len(labels))
    for ax in axes:
        ax.set(yticks=[], ylim=(len(labels) - 0.5, -0.6))
    axes[0].set_yticks(range(len(labels)), labels)
    axes[0].grid(False, axis="y")
    return figure, axes


def _draw_differences(
    row_labels: pd.Series, frame: pd.DataFrame, key: str, styles: list[dict[str, Any]], axis_label: str
) -> Figure:
    """Return a figure with each row's value of column `key` and its interval, and a line at zero."""
    figure, (ax,) = _create_row_panels(row_labels, 1)
    ax.axvline(0, color="0.3", linewidth=1)
    error_bars = compute_error_bars(frame, key)
    for row, (value, style) in enumerate(zip(100 * frame[key], styles, strict=True)):
        ax.errorbar(value, row, xerr=error_bars[:, [row]], capsize=2, **style)
    ax.set(xlabel=axis_label)
    return figure


def compute_error_bars(frame: pd.DataFrame, key: str) -> Any:
    """Return the distances from column `key` to its lower and upper bounds, in percent, with shape (2, rows)."""
    return 100 * np.abs(frame[[f"{key}_low", f"{key}_high"]].to_numpy(float).T - frame[key].to_numpy(float))
