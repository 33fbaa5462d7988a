"""Figures that show data set images. `--no-photos` omits all of them."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import batched, chain, zip_longest
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure

from ...analysis.misclassifications import IMAGES_PER_CLASS, find_confused_pairs
from ...analysis.results import StudyResults
from ...data.audit import Audit
from ...data.decoding import Pixels
from ...metrics.classification import Labels
from ...storage.serialization import Arrays
from ...utils.heatmap import overlay_heatmap
from .style import PAGE_WIDTH, POINTS_PER_INCH, SMALL_FONT_SIZE, ReportFigure, wrap_label

THUMBNAIL_SIZE = 160
# Misclassified images are large enough to check their labels.
ERROR_IMAGE_SIZE = 320
MAX_CLASSES_SHOWN = 42
MAX_DUPLICATE_PAIRS_SHOWN = 24
IMAGE_FIGURE_NAMES = ("samples", "augmentation", "spectra", "confused_pairs", "grad_cam", "fa_attention", "duplicates")
_MIN_COLUMN_COUNT, _CREDIT_INCHES = 4, 0.3


class Tile(NamedTuple):
    pixels: Pixels
    caption: str = ""


def index_thumbnails(thumbnails: Arrays) -> dict[str, Pixels]:
    """Return the images of photos.npz by path, each at the largest stored size."""
    return {
        str(path): image
        for prefix in ("", "error_")
        for path, image in zip(thumbnails.get(f"{prefix}paths", []), thumbnails.get(f"{prefix}photos", []), strict=True)
    }


def select_duplicate_pairs(audit: Audit, limit: int = MAX_DUPLICATE_PAIRS_SHOWN) -> list[tuple[str, str]]:
    """Return the first and last path of up to `limit` groups: leaks, then the other kinds of group in turn."""
    other_kinds = zip_longest(
        audit.label_conflicts, audit.near_duplicates, audit.repeated_shots, audit.exact_duplicates
    )
    groups = [*audit.leaks, *filter(None, chain.from_iterable(other_kinds))]
    return list(dict.fromkeys((group[0], group[-1]) for group in groups))[:limit]


def draw_duplicate_pairs(pairs: list[tuple[str, str]], images: Mapping[str, Pixels]) -> ReportFigure:
    tiles = [Tile(images[path], path) for pair in pairs for path in pair]
    caption = "Pairs of copies and repeated shots that the audit found, starting with leaks between splits."
    return ReportFigure("duplicates", caption, _draw_grid(list(batched(tiles, 6))))


def draw_image_figures(results: StudyResults, thumbnails: Arrays) -> Iterator[ReportFigure]:
    images = index_thumbnails(thumbnails)
    # The class samples are the first thumbnails.
    samples = zip(thumbnails["photos"], thumbnails["sample_labels"], strict=False)
    tiles = [Tile(image, results.classes[label]) for image, label in samples]
    yield ReportFigure("samples", "One training image of each class.", _draw_grid(list(batched(tiles, 7))))

    originals, augmented, mixed, spectra = (
        [Tile(image) for image in thumbnails[key]] for key in ("originals", "augmented", "mixed", "spectra")
    )
    settings = [run.settings for variant in results.variants for run in variant.runs]
    settings = [item for item in settings if not item.recipe.frozen_features]
    if any(item.augment for item in settings):
        rows = {"Original": originals, "Augmented": augmented}
        rows |= {"CutMix": mixed} if any(item.cutmix for item in settings) else {}
        caption = f"The augmentation of the recipe {results.study.settings.recipe.name}."
        yield ReportFigure("augmentation", caption, _draw_grid(list(rows.values()), list(rows)))
    if any(variant.costs and variant.costs.fft_macs for variant in results.variants):
        figure = _draw_grid([originals, spectra], ["Image", "Spectrum"])
        yield ReportFigure("spectra", "Log-magnitude spectra, the input of the frequency branches.", figure)

    if pairs := [pair for pair in select_duplicate_pairs(results.audit) if set(pair) <= images.keys()]:
        yield draw_duplicate_pairs(pairs, images)
    if results.finished_variants:
        yield from _draw_confused_pairs(results, images)
        yield from _draw_heatmaps(results, images)


def _draw_grid(rows: Sequence[Sequence[Tile | None]], row_labels: Sequence[str] = ()) -> Figure:
    """Draw captioned tiles at the page's width. They share one Axes, which is much faster than one Axes per tile."""
    # Lengths are in units of a tile's side.
    left_margin = 1.15 if row_labels else 0.05
    width = left_margin + 1.05 * max(_MIN_COLUMN_COUNT, *map(len, rows))
    inches_per_tile = PAGE_WIDTH / width
    line_length, line_height = int(19 * inches_per_tile), 1.25 * SMALL_FONT_SIZE / POINTS_PER_INCH / inches_per_tile
    figure, top = Figure(), 0.03
    ax = figure.add_axes((0, 0, 1, 1))
    for row_index, row in enumerate(rows):
        line_count = 0
        for column_index, tile in enumerate(row):
            if tile:
                left, caption = left_margin + 1.05 * column_index, wrap_label(tile.caption, line_length, 4)
                ax.imshow(tile.pixels, extent=(left, left + 1, top + 1, top), cmap="magma", interpolation="none")
                ax.text(left + 0.5, top + 1.02, caption, ha="center", va="top", fontsize=SMALL_FONT_SIZE)
                line_count = max(line_count, len(caption.splitlines()))
        if row_labels:
            label = wrap_label(row_labels[row_index], line_length, 5)
            ax.text(left_margin - 0.05, top + 0.5, label, ha="right", va="center", fontsize=SMALL_FONT_SIZE)
        top += 1.06 + line_height * line_count
    height = top + _CREDIT_INCHES / inches_per_tile
    figure.set_size_inches(PAGE_WIDTH, inches_per_tile * height)
    ax.set(xlim=(0, width), ylim=(height, 0), aspect="auto")
    ax.axis("off")
    return figure


def _draw_confused_pairs(results: StudyResults, images: Mapping[str, Pixels]) -> Iterator[ReportFigure]:
    def create_tiles(image_indices: list[int], label: int) -> list[Tile | None]:
        class_name = results.classes[label]
        tiles = [Tile(images[path], class_name) for path in results.images.paths[image_indices] if path in images]
        return [*tiles, *[None] * (IMAGES_PER_CLASS - len(tiles))]

    pairs = find_confused_pairs(results, results.best_variant)
    rows = [
        create_tiles(pair.error_indices, pair.true_label) + create_tiles(pair.reference_indices, pair.predicted_label)
        for pair in pairs
    ]
    if any(map(any, rows)):
        row_labels = [f"{pair.error_count} predicted as {results.classes[pair.predicted_label]}" for pair in pairs]
        caption = (
            f"The most frequent confusions of {results.best_variant.title}. Left: misclassified images. "
            "Right: images of the predicted class."
        )
        yield ReportFigure("confused_pairs", caption, _draw_grid(rows, row_labels))


def _draw_heatmaps(results: StudyResults, images: Mapping[str, Pixels]) -> Iterator[ReportFigure]:
    diagnostics = {
        variant: variant.diagnostics
        for variant in results.finished_variants
        if variant.diagnostics and set(variant.diagnostics.example_paths) <= images.keys()
    }
    if not diagnostics:
        return
    paths = next(iter(diagnostics.values())).example_paths
    test_sets = [results.images, *filter(None, [results.laboratory_images])]
    test_paths = [path for test_set in test_sets for path in test_set.paths]
    examples, indices = [images[path] for path in paths], [test_paths.index(path) for path in paths]

    def create_row(prefix: str, labels: Sequence[Labels], heatmaps: Any = None) -> list[Tile]:
        pixels = examples if heatmaps is None else map(overlay_heatmap, examples, heatmaps)
        return list(
            map(Tile, pixels, (f"{prefix}: {results.classes[label]}" for label in np.concatenate(labels)[indices]))
        )

    true_row = create_row("True", [test_set.labels for test_set in test_sets])
    grad_cam_rows = [
        (
            variant.label,
            create_row("Predicted", [variant.predictions[0], variant.seeds[0].laboratory_predictions], item.grad_cam),
        )
        for variant, item in diagnostics.items()
        if item.grad_cam is not None
    ]
    attention_rows = [
        (f"{variant.label}, skip {number}", [Tile(image) for image in map(overlay_heatmap, examples, heatmaps)])
        for variant, item in diagnostics.items()
        if item.attention is not None
        for number, heatmaps in enumerate(item.attention, start=1)
    ]
    attention_caption = "The magnitude of FA-attention's output at each skip connection, finest first."
    for name, caption, labeled_rows in (
        ("grad_cam", "Grad-CAM of the first seed's predicted class. Red marks the highest attribution.", grad_cam_rows),
        ("fa_attention", attention_caption, attention_rows),
    ):
        if labeled_rows:
            row_labels, rows = zip(("Image", true_row), *labeled_rows, strict=True)
            yield ReportFigure(name, caption, _draw_grid(rows, row_labels))
