import pandas as pd

from leafbench.report.tables.speed import build_speed_table


def test_speed_table_formats_each_value_under_its_header():
    throughputs = {"plain": 10, "tuned": 20, "bare_step": 50, "leafbench": 40}
    ratios = {"over_plain": 4, "over_tuned": 2, "over_bare_step": 0.8, "of_matmul": 0.25}
    table = build_speed_table(pd.DataFrame([{"model": "Net", "gflops": 120, **throughputs, **ratios}]), "")
    assert {column.header: cell.text for column, cell in zip(table.columns, table.rows[0], strict=True)} == {
        "Model": "Net",
        "Plain": "10.0",
        "Tuned": "20.0",
        "Bare step": "50.0",
        "leafbench": "40.0",
        "/ plain": "4.00x",
        "/ tuned": "2.00x",
        "/ bare step": "0.80x",
        "GFLOP/s": "120",
        "Of matmul": "25%",
    }
