"""Places labels next to points where they overlap nothing."""

from collections.abc import Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_hex, to_rgb
from matplotlib.figure import Figure
from matplotlib.path import Path
from matplotlib.transforms import Affine2D, Bbox

from .style import POINTS_PER_INCH, SMALL_FONT_SIZE, add_legend, apply_layout, measure_text_width

# Lengths are in points.
_CLEARANCE, _LABEL_DISTANCES = 7, (6, 7.5)
_DIRECTIONS = [(1, 0), (-1, 0), (1, 1), (1, -1), (-1, 1), (-1, -1), (0, 1), (0, -1)]


class LabeledPoint(NamedTuple):
    label: str
    x: float
    y: float
    style: dict[str, Any]


def label_points(figure: Figure, ax: Axes, points: Sequence[LabeledPoint]) -> None:
    """Label each point directly if there is room, and in a legend otherwise. The axes must be complete."""
    apply_layout(figure)
    to_points = ax.transData + figure.dpi_scale_trans.inverted() + Affine2D().scale(POINTS_PER_INCH)
    bounds = ax.viewLim.transformed(to_points)
    lines = [line.get_path() for line in ax.lines if line.get_linestyle() != "None"]
    lines += [path for collection in ax.collections for path in collection.get_paths()]
    paths = [to_points.transform_path(path) for path in lines]
    markers = [xy for line in ax.lines for xy in to_points.transform(line.get_xydata())]
    label_boxes: list[Bbox] = []
    legend_entries = []
    for point in points:
        anchor = to_points.transform((point.x, point.y))
        size = np.array([measure_text_width(point.label, SMALL_FONT_SIZE), SMALL_FONT_SIZE])
        # The clearance keeps a label closer to its own marker than to any other.
        occupied = label_boxes + [Bbox([xy, xy]).padded(_CLEARANCE) for xy in markers if not np.allclose(xy, anchor)]
        if (box := _find_free_box(anchor, size, bounds, occupied, paths)) is None:
            legend_entries.append((point.label, point.style))
            continue
        label_boxes.append(box.padded(1.5))
        # A darker shade of the marker's color is legible on white.
        color = to_hex(tuple(0.7 * np.array(to_rgb(point.style["color"]))))
        options: dict[str, Any] = {"ha": "center", "va": "center", "fontsize": SMALL_FONT_SIZE, "color": color}
        x, y = box.get_points().mean(0) - anchor
        ax.annotate(point.label, (point.x, point.y), (x, y), textcoords="offset points", in_layout=False, **options)
    if legend_entries:
        add_legend(figure, legend_entries, SMALL_FONT_SIZE)


def _find_free_box(anchor: Any, size: Any, bounds: Bbox, occupied: list[Bbox], paths: list[Path]) -> Bbox | None:
    for distance, (x, y) in product(_LABEL_DISTANCES, _DIRECTIONS):
        center = anchor + np.array([x, y]) * (distance / np.hypot(x, y) + size / 2)
        box = Bbox([center - size / 2, center + size / 2])
        is_inside = bounds.contains(*box.min) and bounds.contains(*box.max)
        is_free = is_inside and not any(map(box.overlaps, occupied))
        if is_free and not any(path.intersects_bbox(box.padded(1), filled=False) for path in paths):
            return box
    return None
