"""Writes the output files of `leafbench audit`."""

import json
from dataclasses import asdict
from itertools import chain
from pathlib import Path

from ..data.decoding import decode_image
from ..data.preparation import PreparedDataset
from ..utils.concurrency import map_in_threads
from ..utils.filesystem import lock_directory, write_text
from ..utils.formatting import escape_unprintable
from .captions import format_image_credit
from .figures.image_grids import THUMBNAIL_SIZE, draw_duplicate_pairs, select_duplicate_pairs
from .figures.style import remove_figure, save_figure, use_paper_style
from .tables.classes import build_class_table

MAX_DUPLICATE_PAIRS = 120


def write_audit(prepared: PreparedDataset, directory: Path, *, photos: bool) -> None:
    """Write audit.json, the class table and, if `photos` is true, a figure of the duplicates."""
    audit = prepared.audit
    with lock_directory(directory):
        write_text(directory / "audit.json", json.dumps(asdict(audit), indent=1, ensure_ascii=False) + "\n")
        build_class_table(audit).write(directory)
        remove_figure("duplicates", directory)
        if photos and (pairs := select_duplicate_pairs(audit, MAX_DUPLICATE_PAIRS)):
            _write_duplicates_figure(prepared, pairs, directory)


def _write_duplicates_figure(prepared: PreparedDataset, pairs: list[tuple[str, str]], directory: Path) -> None:
    paths, container = list(chain(*pairs)), prepared.container
    # The audit's paths are escaped, and the container's names are not.
    raw_names = {escape_unprintable(name): name for name in container.names}
    images = map_in_threads(lambda path: decode_image(container.read(raw_names.get(path, path)), THUMBNAIL_SIZE), paths)
    with use_paper_style(paths):
        figure = draw_duplicate_pairs(pairs, dict(zip(paths, images, strict=True)))
        save_figure(figure, directory, format_image_credit(prepared.audit), formats=["png"])
