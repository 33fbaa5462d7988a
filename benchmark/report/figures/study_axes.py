"""Figures of accuracy along each axis that varies in a study."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.ticker import NullLocator

from ...analysis.results import StudyResults, VariantResult
from ...config.factors import describe_factor
from .point_labels import LabeledPoint, label_points
from .style import COLUMN_WIDTH, ReportFigure, add_legend, assign_plot_styles, create_subplots, wrap_label

_TRAINING_SIZE = ("accuracy_vs_train_images", "Training images", "against the number of training images")
# The figure's name, its x label and the end of its caption.
_AXIS_FIGURES = {
    "shots": _TRAINING_SIZE,
    "train_fraction": _TRAINING_SIZE,
    "image_size": ("accuracy_vs_image_size", "Image size (px)", "against the image size"),
    "recipe": ("accuracy_by_recipe", "Recipe", "under each recipe"),
}
# The label and line style of each column of the domain_mix table.
_TEST_SETS = {"mixed": ("Mixed", "-"), "field": ("Field images", "--"), "laboratory": ("Laboratory images", ":")}


class _Series(NamedTuple):
    """The variants that differ only in one axis, each with its value of that axis."""

    label: str
    style: dict[str, Any]
    values: dict[VariantResult, Any]


def draw_axis_figures(results: StudyResults) -> Iterator[ReportFigure]:
    for axis in _AXIS_FIGURES:
        factors = {variant: variant.record.factors for variant in results.ranked_variants if variant.record}
        values = {variant: factors[variant][axis] for variant in results.variants if axis in factors.get(variant, ())}
        if len(set(values.values())) > 1:
            yield _draw_accuracy_along_axis(results, axis, _group_series(axis, values))


def draw_domain_mix(results: StudyResults, frame: pd.DataFrame) -> ReportFigure:
    figure, ((ax,),) = create_subplots(1, 1, COLUMN_WIDTH, 2.3)
    fractions = {variant: variant.field_fraction for variant in results.finished_variants if variant.field_fraction}
    all_series = _group_series("field_fraction", fractions)
    for series in all_series:
        rows = frame[frame["model"].isin([variant.name for variant in series.values])].sort_values("field_share")
        for key, (_, line_style) in _TEST_SETS.items():
            ax.plot(100 * rows["field_share"], 100 * rows[key], linestyle=line_style, **series.style)
    ax.set(xlabel="Field images in training (%)", ylabel="Accuracy (%)")
    entries = [(series.label, series.style) for series in all_series]
    add_legend(figure, entries + [(label, {"color": "0.2", "linestyle": line}) for label, line in _TEST_SETS.values()])
    return ReportFigure("domain_mix", "Accuracy against the fraction of field images in training.", figure)


def _group_series(axis: str, values: dict[VariantResult, Any]) -> list[_Series]:
    groups: dict[str, dict[VariantResult, Any]] = {}
    labels = {}
    for variant, value in values.items():
        name_text, title_text = describe_factor(axis, value)
        name = "".join(variant.name.rsplit(f"-{name_text}", 1))
        labels[name] = "".join(variant.label.rsplit(f", {title_text}", 1))
        groups.setdefault(name, {})[variant] = value
    return [_Series(labels[name], style, groups[name]) for name, style in assign_plot_styles(list(groups)).items()]


def _draw_accuracy_along_axis(results: StudyResults, axis: str, all_series: list[_Series]) -> ReportFigure:
    name, x_label, description = _AXIS_FIGURES[axis]
    figure, ((ax,),) = create_subplots(1, 1, COLUMN_WIDTH, 2.4)
    x_values = {variant: value for series in all_series for variant, value in series.values.items()}
    if _AXIS_FIGURES[axis] is _TRAINING_SIZE:
        x_values = {variant: variant.record.train_image_count for variant in x_values if variant.record}
    if is_categorical := axis == "recipe":
        recipes = list(dict.fromkeys(x_values.values()))
        x_values = {variant: recipes.index(recipe) for variant, recipe in x_values.items()}
        ax.set_xticks(range(len(recipes)), [wrap_label(recipe, 44 // len(recipes) + 1) for recipe in recipes])
        ax.set_xlim(-0.5, len(recipes) - 0.5)
    else:
        ax.set(xscale="log", xmargin=0.12)
        ticks = _select_log_ticks(sorted(set(x_values.values())))
        ax.set_xticks(ticks, [f"{tick:,}" for tick in ticks])
        ax.xaxis.set_minor_locator(NullLocator())
    points, range_ratio = [], max(x_values.values()) / (min(x_values.values()) or 1)
    for index, series in enumerate(all_series):
        variants = sorted(series.values, key=x_values.__getitem__)
        x = np.array([x_values[variant] for variant in variants], float)
        # A small horizontal offset keeps the series' intervals apart.
        offset = (index - (len(all_series) - 1) / 2) / max(len(all_series), 4)
        x = x + 0.6 * offset if is_categorical else x * range_ratio ** (0.06 * offset)
        accuracy, low, high = 100 * np.array([results.estimate_accuracy(variant) for variant in variants]).T
        errors, line_style = np.abs([low - accuracy, high - accuracy]), "none" if is_categorical else "-"
        ax.errorbar(x, accuracy, errors, elinewidth=0.6, linestyle=line_style, **series.style)
        points.append(LabeledPoint(series.label, x[-1], accuracy[-1], series.style))
    ax.set(xlabel=x_label, ylabel="Accuracy (%)")
    label_points(figure, ax, points)
    return ReportFigure(name, f"Accuracy {description}, with 95% confidence intervals.", figure)


def _select_log_ticks(values: list[int]) -> list[int]:
    """Return those of the ascending `values` that are far enough apart on a log axis to be labeled."""
    ticks = values[:1]
    for value in values[1:]:
        if value / ticks[-1] > (values[-1] / values[0]) ** 0.13:
            ticks.append(value)
    return ticks
