"""Figures with one curve for each model: precision and recall, training, and robustness."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ...analysis.results import StudyResults, VariantResult
from ...metrics.ranking import RECALL_GRID, RankingMetrics
from ...storage.predictions import Diagnostics
from ..captions import format_values
from .style import COLUMN_WIDTH, PAGE_WIDTH, PlotStyles, ReportFigure, add_legend, create_subplots

_HISTORY_AXES = {
    "train_loss": ("Training loss", 1),
    "val_loss": ("Validation loss", 1),
    "val_accuracy": ("Validation accuracy (%)", 100),
    "val_macro_f1": ("Validation macro-F1 (%)", 100),
}
# The axis label of each distortion, and the strength that leaves an image unchanged.
_DISTORTION_AXES = {
    "rotation": ("Rotation (degrees)", 0),
    "scale": ("Scale (zoom factor)", 1),
    "brightness": ("Brightness (factor)", 1),
    "noise": ("Noise (sigma)", 0),
    "blur": ("Blur (sigma, % of width)", 0),
}


def draw_curve_figures(results: StudyResults, styles: PlotStyles) -> Iterator[ReportFigure]:
    variants = results.finished_variants
    rankings = {variant: [seed.ranking for seed in variant.seeds if seed.ranking] for variant in variants}
    if rankings := {variant: seeds for variant, seeds in rankings.items() if seeds}:
        yield _draw_precision_recall(rankings, styles)
    if trained := [variant for variant in variants if variant.runs and not variant.is_ensemble]:
        yield _draw_learning_curves(trained, styles)
    if diagnostics := {variant: variant.diagnostics for variant in trained if variant.diagnostics}:
        yield _draw_robustness(diagnostics, styles)


def _draw_precision_recall(rankings: dict[VariantResult, list[RankingMetrics]], styles: PlotStyles) -> ReportFigure:
    figure, ((ax,),) = create_subplots(1, 1, COLUMN_WIDTH, 2.4)
    entries = []
    for index, (variant, seeds) in enumerate(rankings.items()):
        precisions, style = np.mean([seed.precisions for seed in seeds], axis=0), styles[variant.name]
        ax.plot(100 * RECALL_GRID, 100 * precisions, markevery=(3 * index % 20, 20), **style)
        entries.append((f"{variant.label} ({100 * np.mean([seed.average_precision for seed in seeds]):.1f})", style))
    ax.set(xlabel="Recall (%)", ylabel="Precision (%)", xlim=(0, 100), ylim=(0, 102))
    add_legend(figure, entries)
    caption = (
        "One-versus-rest precision-recall curves, averaged over classes and seeds. "
        "In parentheses: the area under the curve (average precision) in percent."
    )
    return ReportFigure("precision_recall", caption, figure)


def _draw_learning_curves(variants: list[VariantResult], styles: PlotStyles) -> ReportFigure:
    figure, (axes,) = create_subplots(1, len(_HISTORY_AXES), PAGE_WIDTH, 1.9, sharex=True)
    for variant in variants:
        history = pd.DataFrame([epoch.model_dump() for run in variant.runs for epoch in run.history])
        curves, style = history.groupby("epoch").agg(["mean", "min", "max"]), styles[variant.name]
        for ax, (key, (_, scale)) in zip(axes, _HISTORY_AXES.items(), strict=True):
            curve = scale * curves[key]
            ax.plot(curve.index, curve["mean"], markevery=max(1, len(curve) // 5), markersize=3, **style)
            ax.fill_between(curve.index, curve["min"], curve["max"], color=style["color"], alpha=0.15, linewidth=0)
    for ax, (label, _) in zip(axes, _HISTORY_AXES.values(), strict=True):
        ax.set(xlabel="Epoch", ylabel=label)
        ax.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
    _add_variant_legend(figure, variants, styles)
    return ReportFigure("learning_curves", "Learning curves: the mean and range over seeds and folds.", figure)


def _draw_robustness(diagnostics: dict[VariantResult, Diagnostics], styles: PlotStyles) -> ReportFigure:
    figure, (axes,) = create_subplots(1, len(_DISTORTION_AXES), PAGE_WIDTH, 1.9, sharey=True)
    for ax, (distortion, (label, identity_strength)) in zip(axes, _DISTORTION_AXES.items(), strict=True):
        ax.axvline(identity_strength, color="0.5", linestyle=":")
        for variant, item in diagnostics.items():
            strengths, accuracies = item.robustness[distortion].T
            ax.plot(strengths, 100 * accuracies, markersize=3, **styles[variant.name])
        ax.set(xlabel=label)
    axes[0].set(ylabel="Accuracy (%)")
    _add_variant_legend(figure, list(diagnostics), styles)
    image_counts = format_values(item.robustness_image_count for item in diagnostics.values())
    caption = f"Accuracy on {image_counts} distorted test images, for the first seed. Dotted line: no distortion."
    return ReportFigure("robustness", caption, figure)


def _add_variant_legend(figure: Figure, variants: list[VariantResult], styles: PlotStyles) -> None:
    add_legend(figure, [(variant.label, styles[variant.name]) for variant in variants])
