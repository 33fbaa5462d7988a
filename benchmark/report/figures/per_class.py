"""Figures of the class distribution, confusion matrices and t-SNE embeddings."""

import math
from collections.abc import Iterator

import numpy as np
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ...analysis.results import StudyResults, VariantResult
from ...metrics.classification import Labels, compute_confusion_matrix
from ...utils.filesystem import sanitize_filename
from ..tables.accuracy import compute_disease_labels
from .style import (
    COLUMN_WIDTH,
    FONT_SIZE,
    PAGE_WIDTH,
    POINTS_PER_INCH,
    SMALL_FONT_SIZE,
    ReportFigure,
    add_legend,
    create_subplots,
    measure_text_width,
    truncate_middle,
    wrap_label,
)

# With more classes, the names do not fit on a page and are omitted.
MAX_NAMED_CLASSES = 80
# Ten colors times eight markers give each named class a unique style.
_CLASS_MARKERS = "o^sPDvX*"
_DIGIT_WIDTH_EM = 0.64
_SPLIT_COLORS = ("#2f5d50", "#e0a030", "#9cc5b4")


def draw_class_figures(results: StudyResults) -> Iterator[ReportFigure]:
    yield _draw_class_distribution(results)
    yield from (_draw_confusion_matrix(results, variant) for variant in results.finished_variants)
    if results.finished_variants and results.has_both_health_groups:
        yield _draw_health_confusion_matrices(results)
    yield _draw_embeddings(results)


def get_confusion_figure_name(variant: VariantResult) -> str:
    return f"confusion_{sanitize_filename(variant.name)}"


def _format_class_names(classes: list[str]) -> list[str]:
    return [truncate_middle(name, 44) for name in classes] if len(classes) <= MAX_NAMED_CLASSES else []


def _create_panels(titles: list[str], width: float) -> tuple[Figure, list[Axes]]:
    """Return a figure with one roughly square panel for each title."""
    panel_count = len(titles)
    column_count = max(2, min(round(width / 1.7), panel_count))
    row_count, panel_inches = math.ceil(panel_count / column_count), width / column_count
    figure, axes = create_subplots(row_count, column_count, width, (min(panel_inches, 2.6) + 0.1) * row_count)
    for ax, title in zip(axes.flat, titles, strict=False):
        ax.set_title(wrap_label(title, int(12 * panel_inches)))
    for unused_ax in axes.flat[panel_count:]:
        unused_ax.axis("off")
    return figure, list(axes.flat[:panel_count])


def _draw_class_distribution(results: StudyResults) -> ReportFigure:
    names, offsets = _format_class_names(results.classes), np.zeros(len(results.classes))
    figure, ((ax,),) = create_subplots(1, 1, COLUMN_WIDTH, 0.7 + 0.115 * (len(names) or 20))
    for (split, counts), color in zip(results.audit.counts.items(), _SPLIT_COLORS, strict=True):
        ax.barh(range(len(offsets)), list(counts.values()), left=offsets, color=color, label=split, linewidth=0)
        offsets = offsets + list(counts.values())
    ax.set(yticks=range(len(names)), yticklabels=names, ylim=(len(offsets) - 0.5, -0.5), xlabel="Images")
    ax.grid(False, axis="y")
    ax.tick_params(labelsize=SMALL_FONT_SIZE)
    figure.legend(loc="outside lower center", ncols=3)
    return ReportFigure("class_distribution", "Images in each class and split.", figure)


def _plot_confusion_counts(
    ax: Axes, labels: Labels, predictions: Labels, classes: list[str], cell_points: float
) -> None:
    """Plot the confusion matrix summed over `predictions`, which has one row per seed, with the counts that fit."""
    counts = sum((compute_confusion_matrix(labels, row, len(classes)) for row in predictions), np.zeros((), np.int64))
    fractions, names = counts / np.maximum(counts.sum(1, keepdims=True), 1), _format_class_names(classes)
    ax.imshow(fractions, cmap="Blues", vmin=0, vmax=1, interpolation="none")
    font_size = FONT_SIZE if cell_points > 25 else SMALL_FONT_SIZE
    for row, column in np.argwhere(counts) if names else []:
        count, color = counts[row, column], "white" if fractions[row, column] > 0.55 else "0.1"
        if _DIGIT_WIDTH_EM * font_size * len(str(count)) <= cell_points:
            ax.text(column, row, count, ha="center", va="center", color=color, fontsize=font_size, in_layout=False)
    ax.tick_params(labelsize=SMALL_FONT_SIZE)
    has_short_names = all(len(name) * _DIGIT_WIDTH_EM * SMALL_FONT_SIZE <= cell_points for name in names)
    ax.set_xticks(range(len(names)), names, rotation=0 if has_short_names else 90)
    ax.set(yticks=range(len(names)), yticklabels=names, xlabel="Predicted", ylabel="True")
    ax.grid(False)


def _draw_confusion_matrix(results: StudyResults, variant: VariantResult) -> ReportFigure:
    names = _format_class_names(results.classes)
    # Lengths are in points. The margin holds the class names and the axis label.
    margin = 22 + max((measure_text_width(name, SMALL_FONT_SIZE) for name in names), default=0)
    fits_column = margin + 16 * len(names) <= COLUMN_WIDTH * POINTS_PER_INCH
    # With too many names for the page's width, the figure grows instead of its text shrinking.
    inches = COLUMN_WIDTH if fits_column else max(PAGE_WIDTH, (margin + 7 * len(names)) / POINTS_PER_INCH)
    figure, ((ax,),) = create_subplots(1, 1, inches, inches)
    cell_points = (inches * POINTS_PER_INCH - margin) / len(results.classes)
    _plot_confusion_counts(ax, results.labels, variant.predictions, results.classes, cell_points)
    seeds = f", summed over {len(variant.seeds)} seeds" if len(variant.seeds) > 1 else ""
    caption = (
        f"Confusion matrix of {variant.title}{seeds}. Numbers are image counts, shown where they fit; the color is "
        "normalized by true class."
    )
    return ReportFigure(get_confusion_figure_name(variant), caption, figure)


def _draw_health_confusion_matrices(results: StudyResults) -> ReportFigure:
    disease_labels, titles = compute_disease_labels(results), [variant.label for variant in results.finished_variants]
    figure, axes = _create_panels(titles, COLUMN_WIDTH if len(titles) < 3 else PAGE_WIDTH)
    for ax, variant in zip(axes, results.finished_variants, strict=True):
        labels, predictions = disease_labels[results.labels], disease_labels[variant.predictions]
        _plot_confusion_counts(ax, labels, predictions, ["healthy", "diseased"], cell_points=36)
    return ReportFigure("health_confusion", "Confusion matrices for healthy or diseased, summed over seeds.", figure)


def _draw_embeddings(results: StudyResults) -> ReportFigure:
    pixel_embedding = results.study.pixel_embedding
    panels = [("Pixels", np.array(pixel_embedding.points), np.array(pixel_embedding.labels))] + [
        (variant.label, variant.diagnostics.embedding, variant.diagnostics.embedding_labels)
        for variant in results.finished_variants
        if variant.diagnostics
    ]
    names, colors = _format_class_names(results.classes), np.array(sns.color_palette("tab10"))
    figure, axes = _create_panels([title for title, *_ in panels], PAGE_WIDTH)
    for ax, (_, points, labels) in zip(axes, panels, strict=True):
        for marker_index, marker in enumerate(_CLASS_MARKERS[: math.ceil(len(results.classes) / len(colors))]):
            mask = labels // len(colors) % len(_CLASS_MARKERS) == marker_index
            x, y = points[mask].T
            ax.scatter(x, y, c=colors[labels[mask] % len(colors)], marker=marker, s=7, linewidths=0)
        ax.set(xticks=[], yticks=[])
    if names:
        styles = [
            {"color": colors[label % len(colors)], "marker": _CLASS_MARKERS[label // len(colors)], "linestyle": ""}
            for label in range(len(names))
        ]
        add_legend(figure, list(zip(names, styles, strict=True)), SMALL_FONT_SIZE)
    return ReportFigure("tsne", "t-SNE of the test images' pixels, and of each model's features.", figure)
