import re
from pathlib import Path

import pandas as pd

from leafbench.analysis.loading import load_results
from leafbench.analysis.summary import build_summary
from leafbench.report.tables.rendering import Column, Table
from leafbench.report.tables.study import build_study_tables
from leafbench.storage.run_store import RunStore

REFERENCE_DIRECTORY = Path(__file__).parents[3] / "results" / "reference"
AWKWARD_NAMES = [
    "timm:vit_base_patch14_reg4_dinov2.lvd142m_with_a_long_suffix, 25% of training images, 224 px",
    "W" * 90,
    "MW@%" * 20,
    "il" * 90,
    r"[a] *b* _c|d & $\frac$ 50% #é ~^<>{}",
    "Corn_(maize)___Cercospora_leaf_spot Gray_leaf_spot",
    "a long failure message " * 60,
]


def create_table(names, column_count, header="Accuracy (%)"):
    frame = pd.DataFrame({"name": names, "value": [-88.8 - index for index in range(len(names))], "sd": 10.0})
    columns = [Column(header, ("value",), "{:.1f}", best="max", deviation_key="sd")] * column_count
    caption = f"From https://example.org/{'path' * 30}."
    return Table("example", "Example", caption, frame, [Column("Model", ("name",)), *columns])


def test_reference_tables_fit_two_column_page(compile_tables):
    sources = []
    for name in ("plantdoc-faf-ablation-quick", "plantdoc-comparison-quick"):
        results = load_results(RunStore(REFERENCE_DIRECTORY / name))
        latex = {table.name: table.to_latex() for table in build_study_tables(results, build_summary(results))}
        assert all(source.count(rf"\label{{tab:{name}}}") == 1 for name, source in latex.items())
        sources += latex.values()
    assert compile_tables(sources) == []
    assert r"\begin{table}" in latex["versus_best"]
    accuracies = 100 * pd.Series([(row == results.labels).mean() for row in results.variants[0].predictions])
    assert rf"VGG16 & {accuracies.mean():.1f} $\pm$ {accuracies.std():.1f} &" in latex["overview"]


def test_tables_with_awkward_names_fit_two_column_page(compile_tables):
    tables = [create_table(AWKWARD_NAMES, column_count) for column_count in (1, 2, 3, 7, 20)]
    tables += [create_table(["a", "b"], 9, header) for header in AWKWARD_NAMES]
    assert compile_tables([table.to_latex() for table in tables]) == []


def test_long_table_continues_with_every_row_once(compile_tables):
    names = [f"class{index}" for index in range(2500)]
    source = create_table(names, 1).to_latex()
    assert re.findall(r"class\d+", source) == names
    assert compile_tables([source]) == []


def test_wide_table_continues_with_every_column_once():
    source = create_table(["first", "second"], 20).to_latex()
    assert source.count("88.8") == 20
    assert source.count("first") == source.count(r"\begin{table*}") > 1
