"""Lays out a table for a two-column LaTeX page, with booktabs as the only package.

The font size is fixed. To fit, text is wrapped, then the table spans both columns, and then it is split into parts.
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

# Lengths are in points. The widths are the article class's, which are narrower than most journals'.
_COLUMN_WIDTH, _PAGE_WIDTH = 229, 468
_FONT_SIZE, _COLUMN_GAP = 8, 7
_MIN_TEXT_WIDTH, _MAX_HEADER_WORD_WIDTH = 75, 56
_MAX_LINES_PER_PART, _MAX_LINES_PER_CELL = 42, 12
# LaTeX can defer only a limited number of floats.
_PARTS_PER_FLUSH = 12
# Upper estimates for Computer Modern at 8 pt, in em. Any other character counts as `_DEFAULT_CHARACTER_WIDTH`.
_CHARACTER_WIDTHS = {
    character: width
    for characters, width in [
        ("il.,:;!'|[]", 0.3),
        (" -fjI", 0.38),
        ("rst()_", 0.42),
        ("cez†", 0.48),
        ("0123456789ago/*$", 0.535),
        ("bdhknpquvxyJS", 0.59),
        ("wABCDEFGHKLNOPQRTUVXYZ+\N{MINUS SIGN}±<>=&", 0.83),
        ("m%#", 0.89),
    ]
    for character in characters
}
_DEFAULT_CHARACTER_WIDTH, _BOLD_FACTOR = 1.1, 1.16
_ESCAPES = str.maketrans(
    {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "†": r"\dag{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}", "*": "{*}"}
    | {"±": r"$\pm$", "\N{MINUS SIGN}": "$-$", "…": r"\dots{}", "\u200b": r"\allowbreak{}"}
    | {character: f"\\{character}" for character in "&%$#_{}"}
)


class LatexColumn(NamedTuple):
    header: str
    is_numeric: bool
    texts: list[str]
    is_bold: list[bool]


class _SizedColumn(NamedTuple):
    column: LatexColumn
    min_width: float
    # The width at which no cell wraps.
    max_width: float


def format_latex_table(name: str, title: str, caption: str, columns: Sequence[LatexColumn]) -> str:
    """Return one float with the label tab:`name`, followed by continuations if the table exceeds a page."""
    sized_columns = [_measure_column(column) for column in columns]
    fits_column = _sum_min_widths(sized_columns) <= _COLUMN_WIDTH
    environment, width = ("table", _COLUMN_WIDTH) if fits_column else ("table*", _PAGE_WIDTH)
    lines = [r"% Needs \usepackage{booktabs}"]
    tabulars = (tabular for group in _group_columns(sized_columns) for tabular in _format_tabulars(group, width))
    for index, tabular in enumerate(tabulars):
        if index and index % _PARTS_PER_FLUSH == 0:
            lines.append(r"\clearpage")
        heading = (
            rf"\addtocounter{{table}}{{-1}}\caption[]{{{_escape(title)} (continued).}}"
            if index
            else rf"\caption[{_escape(title)}]{{{_escape_caption(f'{title}. {caption}')}}}\label{{tab:{name}}}"
        )
        lines += [
            rf"\begin{{{environment}}}[tbp]",
            heading,
            r"\smallskip",
            rf"\centering\fontsize{{{_FONT_SIZE}}}{{9.5}}\selectfont\setlength{{\tabcolsep}}{{{_COLUMN_GAP / 2}pt}}",
            *tabular,
            rf"\end{{{environment}}}",
        ]
    return "\n".join(lines) + "\n"


def _escape(text: str) -> str:
    return text.translate(_ESCAPES)


def _escape_caption(text: str) -> str:
    """Return `text` escaped, with break points inside long words such as URLs."""
    return _escape(re.sub(r"\S{15}(?=\S{5})", "\\g<0>\u200b", text))


def _estimate_width(text: str) -> float:
    return _FONT_SIZE * sum(_CHARACTER_WIDTHS.get(character, _DEFAULT_CHARACTER_WIDTH) for character in text)


def _measure_column(column: LatexColumn) -> _SizedColumn:
    if column.is_numeric:
        column = column._replace(texts=[text.replace("-", "\N{MINUS SIGN}") for text in column.texts])
    cells = zip(column.texts, column.is_bold, strict=True)
    cell_width = max((_estimate_width(text) * _BOLD_FACTOR**is_bold for text, is_bold in cells), default=0)
    word_width = max(map(_estimate_width, column.header.split()), default=0)
    # A long header gets enough width for about three lines.
    header_width = min(_MAX_HEADER_WORD_WIDTH, max(word_width, _estimate_width(column.header) / 3))
    max_width = max(cell_width, header_width)
    return _SizedColumn(column, max_width if column.is_numeric else min(max_width, _MIN_TEXT_WIDTH), max_width)


def _sum_min_widths(columns: list[_SizedColumn]) -> float:
    return sum(column.min_width for column in columns) + _COLUMN_GAP * (len(columns) - 1)


def _group_columns(columns: list[_SizedColumn]) -> list[list[_SizedColumn]]:
    """Return groups that each fit the page's width and start with the first column."""
    groups = [columns[:1]]
    for column in columns[1:]:
        if _sum_min_widths([*groups[-1], column]) > _PAGE_WIDTH:
            groups.append(columns[:1])
        groups[-1].append(column)
    return groups


def _allocate_widths(columns: list[_SizedColumn], total_width: float) -> list[float]:
    """Return each column's width. The spare width is shared in proportion to what the columns lack."""
    deficit = sum(column.max_width - column.min_width for column in columns)
    fraction = (total_width - _sum_min_widths(columns)) / deficit if deficit else 0
    return [column.min_width + fraction * (column.max_width - column.min_width) for column in columns]


def _wrap_to_width(text: str, width: float) -> list[str]:
    """Return lines no wider than `width`, broken at a space, else after punctuation, else anywhere."""
    lines: list[str] = []
    while _estimate_width(text) > width + 1e-6:
        end = next(end for end in range(1, len(text)) if _estimate_width(text[: end + 1]) > width + 1e-6)
        if len(lines) == _MAX_LINES_PER_CELL - 1:
            return [*lines, text[: end - 4] + "…"]
        match = re.match(r".+ ", text[: end + 1]) or re.match(r".+[-_/:.]", text[:end])
        end = match.end() if match else end
        lines.append(text[:end].rstrip())
        text = text[end:]
    return [*lines, text]


def _format_cell(lines: list[str], alignment: str, baseline: str) -> str:
    content = r"\\".join(map(_escape, lines))
    if len(lines) == 1:
        return content
    return rf"\begin{{tabular}}[{baseline}]{{@{{}}{alignment}@{{}}}}{content}\end{{tabular}}"


def _format_tabulars(sized_columns: list[_SizedColumn], total_width: float) -> Iterator[list[str]]:
    """Return the source lines of one tabular environment for each page of rows."""
    alignments, headers, cells_by_column, header_line_count = "", [], [], 1
    for (column, *_), width in zip(sized_columns, _allocate_widths(sized_columns, total_width), strict=True):
        alignments += (alignment := "r" if column.is_numeric else "l")
        headers.append(_format_cell(header_lines := _wrap_to_width(column.header, width), alignment, "b"))
        header_line_count = max(header_line_count, len(header_lines))
        cells = []
        for text, is_bold in zip(column.texts, column.is_bold, strict=True):
            source = _format_cell(lines := _wrap_to_width(text, width), alignment, "t")
            cells.append((rf"\textbf{{{source}}}" if is_bold else source, len(lines)))
        cells_by_column.append(cells)

    pages: list[list[str]] = [[]]
    line_count = header_line_count
    for row in zip(*cells_by_column, strict=True):
        sources, line_counts = zip(*row, strict=True)
        if line_count + max(line_counts) > _MAX_LINES_PER_PART:
            pages.append([])
            line_count = header_line_count
        pages[-1].append(" & ".join(sources) + r" \\")
        line_count += max(line_counts)
    head = [rf"\begin{{tabular}}{{@{{}}{alignments}@{{}}}}", r"\toprule", " & ".join(headers) + r" \\", r"\midrule"]
    return ([*head, *rows, r"\bottomrule", r"\end{tabular}"] for rows in pages)
