"""Generates the tables in docs/papers.md that set each published number beside the reference results."""

import re
from functools import cache
from pathlib import Path

import pandas as pd

from leafbench.analysis.loading import load_results
from leafbench.analysis.results import StudyResults
from leafbench.analysis.summary import build_summary
from leafbench.models.catalog import BUILTIN_MODELS
from leafbench.report.captions import format_study_caption
from leafbench.report.published_results import PUBLISHED_SCORES
from leafbench.report.tables.common import MODEL
from leafbench.report.tables.rendering import Column, Table
from leafbench.storage.run_store import RunStore
from leafbench.utils.filesystem import write_text

PAPERS_PATH = Path(__file__).parent.parent / "docs" / "papers.md"
REFERENCE_DIRECTORY = PAPERS_PATH.parent.parent / "results" / "reference"
# The comment names a data set, or a Markdown table in the reference results.
GENERATED_BLOCK = re.compile(r"(<!-- generated: (\S+) -->\n).*?(?=<!-- /generated -->)", re.DOTALL)


@cache
def load_reference_studies() -> list[StudyResults]:
    return [load_results(RunStore(path.parent)) for path in sorted(REFERENCE_DIRECTORY.glob("*/study.json"))]


def group_studies_by_protocol(dataset: str) -> dict[str, list[StudyResults]]:
    """Return the studies of a published model on a fixed split and without a teacher. `paper` always has a key."""
    studies_by_protocol: dict[str, list[StudyResults]] = {"paper": []}
    for results in load_reference_studies():
        audit, settings = results.audit, results.study.settings
        is_published = any(variant.name in PUBLISHED_SCORES[dataset] for variant in results.variants)
        if audit.dataset == dataset and is_published and not (settings.folds or results.study.teacher_model):
            qualifiers = ", official data" * (not audit.differs_from_official) + ", leaks kept" * audit.keeps_leaks
            studies_by_protocol.setdefault(settings.recipe.name + qualifiers, []).append(results)
    return dict(sorted(studies_by_protocol.items()))


def build_score_table(dataset: str) -> Table:
    titles = {spec.name: spec.title for spec in BUILTIN_MODELS}
    frame = pd.DataFrame(PUBLISHED_SCORES[dataset].values(), index=list(PUBLISHED_SCORES[dataset]))
    frame["title"] = [titles.get(name, name) for name in frame.index]
    frame["table"] = frame["source"].str.extract(r"Table (\d)")
    accuracy_columns = [Column("Quoted accuracy (%)", ("accuracy",), "{:.2f}", 100)]
    f1_columns = [Column("Quoted macro-F1 (%)", ("macro_f1",), "{:.2f}", 100)]
    captions = []
    for protocol_name, studies in group_studies_by_protocol(dataset).items():
        accuracy_key, f1_key = f"{protocol_name}_accuracy", f"{protocol_name}_f1"
        frame[accuracy_key] = "not run"
        for results in studies:
            captions.append(format_study_caption(results))
            for row in build_summary(results).query("model in @frame.index").itertuples():
                frame.loc[row.model, accuracy_key] = (
                    f"{100 * row.accuracy:.1f} ({100 * row.accuracy_low:.1f} to {100 * row.accuracy_high:.1f})"
                )
                frame.loc[row.model, f1_key] = row.macro_f1
        accuracy_columns.append(Column(f"Under {protocol_name}", (accuracy_key,)))
        f1_columns.append(Column(f"Under {protocol_name}", (f1_key,), "{:.1f}", 100))
    columns = [
        MODEL,
        Column("Table", ("table",)),
        *accuracy_columns,
        *f1_columns * int(frame["macro_f1"].notna().any()),
    ]
    return Table(dataset, dataset, " ".join(dict.fromkeys(captions)), frame, columns)


def render_block(match: re.Match[str]) -> str:
    opening_comment, name = match.groups()
    if name in PUBLISHED_SCORES:
        return opening_comment + build_score_table(name).to_markdown().rstrip() + "\n"
    return opening_comment + (REFERENCE_DIRECTORY / name).read_text(encoding="utf-8")


def render_papers() -> str:
    """Return the page's text with its generated blocks rebuilt from the records."""
    return GENERATED_BLOCK.sub(render_block, PAPERS_PATH.read_text(encoding="utf-8"))


if __name__ == "__main__":
    write_text(PAPERS_PATH, render_papers())
