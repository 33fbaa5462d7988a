"""Generates the README's table and figure from the reference comparisons on PlantDoc's test split."""

import re
from dataclasses import replace
from pathlib import Path

import pandas as pd

from leafbench.analysis.loading import load_results
from leafbench.analysis.results import StudyResults
from leafbench.analysis.summary import build_summary
from leafbench.report.captions import DEVIATION_LEGEND, append_legend
from leafbench.report.figures.model_comparison import ComparisonPlotter
from leafbench.report.figures.style import PAGE_WIDTH, save_figure, use_paper_style
from leafbench.report.tables.common import ACCURACY, ACCURACY_INTERVAL, MACS, MODEL, PARAMS, SEEDS
from leafbench.report.tables.rendering import Column, Table
from leafbench.storage.run_store import RunStore
from leafbench.utils.filesystem import write_text

README_PATH = Path(__file__).parent.parent / "README.md"
REFERENCE_DIRECTORY = README_PATH.parent / "results" / "reference"
# The studies in the table, and the copy of PlantDoc that each used. A later study's variant replaces an earlier one's.
DATA_LABEL_BY_DIRECTORY = {
    "plantdoc-comparison-best": "official",
    "plantdoc-comparison-paper": "224 px copy",
    "plantdoc-comparison-quick": "224 px copy",
    "plantdoc-comparison-quick-fa-unet": "300 px copy",
    "plantdoc-comparison-quick-official": "official",
    "plantdoc-comparison-quick-taught": "224 px copy",
}
CAPTION = "PlantDoc's 236 test images. The input size is 300 px under the paper recipe, and 224 px otherwise."
GENERATED_BLOCK = re.compile(r"(?<=<!-- results -->\n).*(?=<!-- /results -->)", re.DOTALL)


def load_study(directory_name: str) -> StudyResults:
    """Return the study with its recipe in each variant's title."""
    results = load_results(RunStore(REFERENCE_DIRECTORY / directory_name))
    recipe = results.study.settings.recipe.name + (", distilled" if results.study.teacher_model else "")
    # The name selects the color, so a model keeps its usual color under the quick recipe.
    suffix = "" if recipe == "quick" else f" ({recipe})"
    variants = [
        replace(variant, name=variant.name + suffix, title=f"{variant.title} ({recipe})")
        for variant in results.finished_variants
    ]
    return replace(results, variants=variants)


def load_merged_results() -> tuple[StudyResults, pd.DataFrame]:
    """Return all variants, and their summary in order of decreasing accuracy.

    The copies order and group the test images differently, so each study is summarized separately.
    """
    studies = {name: load_study(name) for name in DATA_LABEL_BY_DIRECTORY}
    summary = pd.concat(
        build_summary(studies[name]).assign(data=label) for name, label in DATA_LABEL_BY_DIRECTORY.items()
    )
    summary = summary.drop_duplicates("model", keep="last")
    variants = {variant.name: variant for results in studies.values() for variant in results.variants}
    merged = replace(next(iter(studies.values())), variants=list(variants.values()))
    return merged, summary.sort_values("accuracy", ascending=False, kind="stable", ignore_index=True)


def render_readme(results: StudyResults, summary: pd.DataFrame) -> str:
    """Return the README's text with its generated block rebuilt."""
    model_column, data_column = MODEL._replace(header="Model (recipe)"), Column("Data", ("data",))
    columns = [model_column, data_column, SEEDS, ACCURACY, ACCURACY_INTERVAL, PARAMS, MACS]
    caption = append_legend(f"{CAPTION} {DEVIATION_LEGEND}", summary, results.variants)
    table = Table("results", "Results", caption, summary, columns)
    return GENERATED_BLOCK.sub(lambda _: table.to_markdown(), README_PATH.read_text(encoding="utf-8"))


def write_figure(results: StudyResults, summary: pd.DataFrame) -> None:
    with use_paper_style([]):
        figure = ComparisonPlotter(results, summary).draw_accuracy_versus_cost(summary, "macs", PAGE_WIDTH)
        save_figure(figure, REFERENCE_DIRECTORY, formats=["png"])


def main() -> None:
    results, summary = load_merged_results()
    write_text(README_PATH, render_readme(results, summary))
    write_figure(results, summary)


if __name__ == "__main__":
    main()
