"""Writes the summary, tables, figures and HTML report of an output directory."""

import logging
from functools import partial
from itertools import batched, chain

import pandas as pd
from matplotlib.text import Text

from ..analysis.costs import build_profile_summary, load_variant_costs
from ..analysis.results import StudyResults
from ..analysis.summary import build_summary
from ..storage.run_store import RunStore
from ..utils.csv import format_csv
from ..utils.filesystem import write_text
from ..utils.forking import run_in_forks
from .captions import RECONSTRUCTED_LEGEND, format_caption_entry, format_image_credit, format_study_caption
from .evaluation import TRAINING_FIGURE_NAMES
from .figures.image_grids import IMAGE_FIGURE_NAMES, draw_image_figures
from .figures.model_comparison import ComparisonPlotter
from .figures.per_class import draw_class_figures
from .figures.style import ReportFigure, remove_figure, save_figure, use_paper_style
from .html import write_html_report
from .selection import write_selection_report
from .tables.costs import build_cost_tables
from .tables.rendering import Table
from .tables.study import build_study_tables

_MAX_FIGURES_IN_MEMORY = 32

logger = logging.getLogger(__name__)


def build_report(results: StudyResults, *, photos: bool = True) -> None:
    """Write a study's outputs. If `photos` is false, delete the stored data that shows data set images."""
    logger.info("Writing the tables, figures and report.")
    store, summary = results.store, build_summary(results)
    tables = {table.name: table for table in build_study_tables(results, summary)}
    _write_tables(store, summary, list(tables.values()))

    if not photos:
        store.remove_image_data()
    # An earlier build's figures may show images that this build must omit.
    for name in IMAGE_FIGURE_NAMES:
        remove_figure(name, store.figures_directory)
    thumbnails = store.read_thumbnails()

    captions: dict[str, str] = {}
    caption_entries = []
    user_texts = [results.audit.dataset, *results.classes, *(variant.title for variant in results.variants)]
    with use_paper_style([*user_texts, *thumbnails.get("paths", [])]):
        figures = chain(
            ComparisonPlotter(results, summary).draw_figures(tables) if results.finished_variants else (),
            draw_class_figures(results),
            draw_image_figures(results, thumbnails) if thumbnails else (),
        )
        included = (figure for figure in figures if not (results.evaluation and figure.name in TRAINING_FIGURE_NAMES))
        for batch in batched(included, _MAX_FIGURES_IN_MEMORY):
            captions |= {figure.name: figure.caption for figure in batch}
            caption_entries += [_format_caption_entry(results, figure) for figure in batch]
            run_in_forks([partial(_save_report_figure, results, figure) for figure in batch])
    write_text(store.captions_path, "\n".join(caption_entries))
    write_html_report(results, tables, captions, thumbnails)
    write_selection_report(results)


def build_profile_report(store: RunStore) -> pd.DataFrame:
    """Write a profile's summary.csv and tables, and return the summary."""
    profile = store.read_profile()
    summary = build_profile_summary(store, profile)
    costs = [
        load_variant_costs(store, variant, profile.cost_setup, runtime)
        for variant in profile.variants
        for runtime in profile.failures
    ]
    tables = build_cost_tables(summary, profile.cost_setup, profile.variants, costs)
    _write_tables(store, summary, tables)
    overview = "".join(table.to_text() for table in tables if len(table.frame))
    summary.attrs = {"folder": store.directory, "overview": overview}
    return summary


def _save_report_figure(results: StudyResults, figure: ReportFigure) -> None:
    if figure.name in IMAGE_FIGURE_NAMES:
        save_figure(figure, results.store.figures_directory, format_image_credit(results.audit))
    else:
        save_figure(figure, results.store.figures_directory, synthetic=results.audit.synthetic)


def _format_caption_entry(results: StudyResults, figure: ReportFigure) -> str:
    """Return the figure's name and width, and on a second line a caption that stands without the page."""
    caption = f"{figure.caption} {format_study_caption(results)}"
    if any("†" in text.get_text() for text in figure.figure.findobj(Text)):
        caption += f" {RECONSTRUCTED_LEGEND}" * any(variant.reconstructed for variant in results.variants)
    return format_caption_entry(figure.name, figure.figure.get_figwidth(), caption)


def _write_tables(store: RunStore, summary: pd.DataFrame, tables: list[Table]) -> None:
    write_text(store.summary_path, format_csv(summary))
    for table in tables:
        table.write(store.tables_directory)
