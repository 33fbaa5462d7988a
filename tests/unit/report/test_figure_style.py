from itertools import chain, combinations

import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.text import Text

from leafbench.analysis.summary import build_summary
from leafbench.report.figures.model_comparison import ComparisonPlotter
from leafbench.report.figures.per_class import draw_class_figures
from leafbench.report.figures.point_labels import LabeledPoint, label_points
from leafbench.report.figures.style import (
    ReportFigure,
    apply_layout,
    create_subplots,
    save_figure,
    use_paper_style,
    wrap_text,
)


def test_figures_have_page_or_column_width_and_legible_text(results):
    with use_paper_style([]):
        for item in chain(
            ComparisonPlotter(results, build_summary(results)).draw_figures({}), draw_class_figures(results)
        ):
            assert item.figure.get_figwidth() in (3.4, 7), item.name
            assert min(text.get_fontsize() for text in item.figure.findobj(Text)) >= 6, item.name


@pytest.mark.parametrize(
    ("options", "expected"),
    [({}, []), ({"synthetic": True}, ["SYNTHETIC data"]), ({"credit": "CC BY 4.0"}, ["CC BY 4.0"])],
)
def test_save_figure_adds_only_credit_or_synthetic_mark(tmp_path, options, expected):
    figure, _ = create_subplots(1, 1, 2, 1)
    save_figure(ReportFigure("name", "Caption.", figure), tmp_path, formats=["png"], **options)
    assert [text.get_text() for text in figure.texts] == expected


def test_label_points_labels_each_point_once_without_overlap():
    style = {"color": "red", "marker": "o"}
    points = [LabeledPoint("Isolated", 0.1, 0.9, style)]
    points += [LabeledPoint(f"Crowded {index}", 0.5 + index / 200, 0.5, style) for index in range(12)]
    with use_paper_style([]):
        figure, ((ax,),) = create_subplots(1, 1, 3.4, 2.5)
        ax.plot([point.x for point in points], [point.y for point in points], "o")
        ax.set(xlim=(0, 1), ylim=(0, 1))
        label_points(figure, ax, points)
        apply_layout(figure)
        boxes = [text.get_window_extent() for text in ax.texts]
    assert ax.texts[0].get_text() == "Isolated"
    labels = [text.get_text() for text in (*ax.texts, *figure.legends[0].get_texts())]
    assert sorted(labels) == sorted(point.label for point in points)
    assert not any(first.overlaps(second) for first, second in combinations(boxes, 2))


@given(st.text("ab_/- ", max_size=80), st.integers(4, 30))
def test_wrap_text_keeps_all_characters_within_width(text, width):
    lines = wrap_text(text, width, max_lines=80).split("\n")
    assert max(map(len, lines)) <= width
    assert "".join(lines).replace(" ", "") == text.replace(" ", "")


def test_wrap_text_breaks_after_separators():
    assert wrap_text("Apple___Black_rot/leaf.jpg", 12) == "Apple___\nBlack_rot/\nleaf.jpg"
