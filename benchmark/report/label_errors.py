"""Writes the ranking of label errors, and a sheet of the likeliest ones."""

import math
from pathlib import Path

import numpy as np
import pandas as pd

from ..data.audit import Audit
from ..data.dataset import Dataset
from ..utils.csv import format_csv
from ..utils.filesystem import write_text
from .captions import format_image_credit
from .figures.style import ReportFigure, create_subplots, remove_figure, save_figure, truncate_middle, use_paper_style

LABEL_ERRORS_NAME = "label_errors"
SHEET_IMAGE_COUNT, SHEET_COLUMN_COUNT = 40, 5


def write_label_errors(ranking: pd.DataFrame, dataset: Dataset, audit: Audit, directory: Path, *, photos: bool) -> None:
    write_text(directory / f"{LABEL_ERRORS_NAME}.csv", format_csv(ranking))
    remove_figure(LABEL_ERRORS_NAME, directory)
    if not photos:
        return
    rows, index_by_path = ranking.head(SHEET_IMAGE_COUNT), {path: index for index, path in enumerate(dataset.paths)}
    images = dataset.images.read(np.array([index_by_path[path] for path in rows["image"]]))
    row_count = math.ceil(len(rows) / SHEET_COLUMN_COUNT)
    with use_paper_style([*dataset.classes, *rows["image"]]):
        figure, axes = create_subplots(row_count, SHEET_COLUMN_COUNT, 2.1 * SHEET_COLUMN_COUNT, 2.5 * row_count + 0.3)
        for ax in axes.flat:
            ax.axis("off")
        for rank, (ax, image, row) in enumerate(zip(axes.flat, images, rows.itertuples(), strict=False), start=1):
            lines = f"{rank}. {row.image}", f"Label: {row.label}", f"Suggested: {row.suggested_label} ({row.score:.2f})"
            ax.imshow(image)
            ax.set_title("\n".join(truncate_middle(line, 42) for line in lines), fontsize=6, loc="left")
        sheet = ReportFigure(LABEL_ERRORS_NAME, "The likeliest label errors.", figure)
        save_figure(sheet, directory, format_image_credit(audit))
