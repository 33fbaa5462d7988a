"""Tables that compare measured values with published ones."""

import pandas as pd

from ...analysis.results import StudyResults
from ..published_results import FAF_NET_COSTS, PUBLISHED_SCORES
from .common import ACCURACY, ACCURACY_INTERVAL, IMAGE_SIZE, MACRO_F1, MODEL, PARAMS, THOP_MACS, create_study_table
from .rendering import Column, Table


def build_published_scores_table(results: StudyResults, summary: pd.DataFrame) -> Table:
    # A user's directory may have the same name as a built-in data set.
    scores = PUBLISHED_SCORES.get(results.audit.dataset, {}) if results.audit.is_builtin else {}
    rows = summary.to_dict("records") + [{"model": name, "title": name} for name in results.study.quoted_models]
    keys = ("quoted_accuracy", "quoted_macro_f1", "source")
    frame = pd.DataFrame(
        [row | dict(zip(keys, scores[row["model"]], strict=True)) for row in rows if row["model"] in scores]
    )
    columns = [
        MODEL,
        ACCURACY._replace(best=None),
        ACCURACY_INTERVAL,
        Column("Quoted accuracy (%)", ("quoted_accuracy",), "{:.2f}", 100),
        MACRO_F1._replace(best=None),
        Column("Quoted macro-F1 (%)", ("quoted_macro_f1",), "{:.2f}", 100),
        Column("Quoted from", ("source",)),
    ]
    note = (
        "Quoted values come from one run of 100 epochs on the paper's split. A run with another recipe, or on "
        "another copy of the data, neither confirms nor refutes them."
    )
    return create_study_table(results, "papers", "Comparison with published results", note, frame, columns)


def build_published_costs_table(costs: pd.DataFrame, input_description: str) -> Table:
    published = pd.DataFrame(FAF_NET_COSTS, columns=["model", "quoted_params", "quoted_macs_thop"])
    frame = costs.filter(["model", "title", "image_size", "params", "macs_thop"]).merge(published)
    columns = [
        MODEL,
        IMAGE_SIZE,
        PARAMS._replace(best=None),
        Column("Quoted (M)", ("quoted_params",), "{:.3f}", 1e-6),
        THOP_MACS._replace(best=None),
        Column("Quoted (G)", ("quoted_macs_thop",), "{:.3f}", 1e-9),
    ]
    caption = f"Measured at {input_description}. Quoted: FAF-Net's Table 4, which matches 300 px and 28 classes."
    return Table("paper_costs", "Comparison with FAF-Net's published costs", caption, frame, columns)
