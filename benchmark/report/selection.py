"""Writes the result of `leafbench select` into an existing report, whose other figures take far longer to draw."""

import re

from ..analysis.results import StudyResults
from ..analysis.selection import load_current_selection
from ..storage.run_store import RunStore
from ..utils.filesystem import write_text
from .captions import append_legend, format_caption_entry
from .figures.selection import draw_selection_figure
from .figures.style import remove_figure, save_figure, use_paper_style
from .html import embed_figure, render_template
from .tables.rendering import remove_table
from .tables.selection import build_selection_table, describe_selection

# The name of the table and of the figure.
_NAME = "selection"


def has_selection_placeholder(store: RunStore) -> bool:
    """Return whether the report exists, and has the HTML comments that enclose the selection."""
    paths = store.report_path, store.captions_path
    return all(path.is_file() for path in paths) and b"<!--selection-section-->" in store.report_path.read_bytes()


def write_selection_report(results: StudyResults) -> None:
    """Replace the table, the figure, its caption and the page's section. Without a current selection, remove them."""
    store, link, section, caption_entry = results.store, "", "", ""
    remove_table(_NAME, store.tables_directory)
    remove_figure(_NAME, store.figures_directory)
    if record := load_current_selection(results):
        (table := build_selection_table(record, results)).write(store.tables_directory)
        figures = {}
        with use_paper_style(candidate.title for candidate in record.candidates):
            if figure := draw_selection_figure(record, results):
                save_figure(figure, store.figures_directory, synthetic=record.synthetic)
                figures[_NAME] = embed_figure(store.figures_directory / f"{_NAME}.png", figure.caption)
                caption = append_legend(figure.caption, table.frame, results.variants)
                caption_entry = "\n" + format_caption_entry(_NAME, figure.figure.get_figwidth(), caption)
        link = '<a href="#selection">Selection</a> '
        section = render_template(
            "selection.html.jinja", sentences=describe_selection(record), tables={_NAME: table}, figures=figures
        )
    captions = store.captions_path.read_text(encoding="utf-8")
    write_text(store.captions_path, re.sub(rf"(?m)\n?^{_NAME} \(.* in wide\)\n.*\n", "", captions) + caption_entry)
    page = store.report_path.read_text(encoding="utf-8")
    for marker, content in (("<!--selection-link-->", link), ("<!--selection-section-->", section)):
        before, _, after = page.split(marker)
        page = marker.join([before, content, after])
    write_text(store.report_path, page)
