from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from leafbench.analysis.summary import build_summary
from leafbench.config.study import Contrast
from leafbench.report.figures.model_comparison import ComparisonPlotter
from leafbench.report.figures.study_axes import draw_axis_figures, draw_domain_mix
from leafbench.report.tables.accuracy import build_domain_mix_table
from leafbench.report.tables.significance import build_contrast_table


def create_variant(results, name, title, error_count, **record_fields):
    template = results.variants[0]
    predictions = (results.labels + (np.arange(len(results.labels)) < error_count)) % 3
    record = template.record.model_copy(update=record_fields)
    seeds = [replace(template.seeds[0], predictions=predictions, laboratory_predictions=predictions)]
    return replace(template, name=name, title=title, seeds=seeds, record=record, field_fraction=record.field_fraction)


@pytest.fixture
def grid_results(results):
    """Two models at two sizes and two numbers of shots. The model "a" has one more error, and each step one fewer."""
    variants = [
        create_variant(
            results,
            f"{name}-{size}px-{shots}shot",
            f"{name * 70}, {size} px, {shots}-shot",
            (name == "a") + (size == 32) + (shots == 2),
            factors={"image_size": size, "shots": shots},
            train_image_count=3 * shots,
        )
        for name, size, shots in product("ab", (32, 64), (2, 8))
    ]
    pairs = zip(variants[:4], variants[4:], strict=True)
    contrasts = [Contrast(name="Block", treatment=second.name, baseline=first.name) for first, second in pairs]
    return replace(results, variants=variants, study=results.study.model_copy(update={"contrasts": contrasts}))


def test_axis_figures_have_one_series_for_each_value_of_other_axes(grid_results):
    figures = {item.name: item.figure for item in draw_axis_figures(grid_results)}
    expected_x = {"accuracy_vs_train_images": [6, 24], "accuracy_vs_image_size": [32, 64]}
    assert figures.keys() == expected_x.keys()
    expected_y = 100 - 100 * np.array([[3, 2], [2, 1], [2, 1], [1, 0]]) / len(grid_results.labels)
    for name, figure in figures.items():
        points = np.array([container.lines[0].get_xydata() for container in figure.axes[0].containers], float)
        np.testing.assert_allclose(points[..., 0], [expected_x[name]] * 4, rtol=0.04)
        np.testing.assert_allclose(points[..., 1], expected_y)


def test_recipe_figure_names_each_recipe(results):
    assert list(draw_axis_figures(results)) == []
    variants = [create_variant(results, f"a-{name}", f"A, {name}", 1, factors={"recipe": name}) for name in "xy"]
    (item,) = draw_axis_figures(replace(results, variants=variants))
    assert item.name == "accuracy_by_recipe"
    assert [label.get_text() for label in item.figure.axes[0].get_xticklabels()] == ["x", "y"]


def test_contrasts_at_grid_points_have_distinct_labels(grid_results):
    table = build_contrast_table(grid_results)
    figure = ComparisonPlotter(grid_results, build_summary(grid_results)).draw_contrasts(table.frame).figure
    assert len({label.get_text() for label in figure.axes[0].get_yticklabels()}) == 4
    assert len({row[1].text for row in table.rows}) == 4


def test_domain_mix_figure_keeps_models_apart(results):
    variants = [
        create_variant(
            results, f"{name}-field{percent}", f"{name}, {percent}% field", errors, field_fraction=percent / 100
        )
        for (name, errors), percent in product([("a", 0), ("b", 1000)], (25, 50))
    ]
    results = replace(results, variants=variants, laboratory_images=results.images)
    (ax,) = draw_domain_mix(results, build_domain_mix_table(results).frame).figure.axes
    assert [list(line.get_ydata()) for line in ax.lines] == [[100, 100]] * 3 + [[0, 0]] * 3
