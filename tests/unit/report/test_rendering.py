import re

import pandas as pd

from leafbench.report.tables.rendering import Column, Table


def test_table_marks_best_values_and_ties_after_rounding():
    frame = pd.DataFrame({"accuracy": [0.5, 0.9, 0.9001], "latency": [3, 2, None]})
    columns = [Column("A", ("accuracy",), "{:.1f}", 100, "max"), Column("L", ("latency",), "{:.0f}", best="min")]
    latex = Table("name", "Title", "", frame, columns).to_latex()
    assert re.findall(r"textbf\{(.*?)\}", latex) == ["90.0", "2", "90.0"]


def test_column_keys_may_contain_spaces():
    frame = pd.DataFrame({"lower bound": [1], "upper bound": [2]})
    table = Table("name", "Title", "", frame, [Column("Range", ("lower bound", "upper bound"), "{:.0f} to {:.0f}")])
    assert table.rows[0][0].text == "1 to 2"
