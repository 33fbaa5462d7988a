"""The table of tuned settings."""

import pandas as pd

from ...analysis.results import StudyResults
from ...analysis.tuning import collect_tuned_settings, list_searches
from .common import MODEL, create_study_table
from .rendering import Column, Table


def build_tuning_table(results: StudyResults) -> Table:
    """Return one row for each search, with its best trial."""
    rows = []
    for search in list_searches(results):
        result, states = search.result, [trial.state for trial in search.result.trials]
        rows.append(
            {
                "model": search.variant.name,
                "title": search.title + "†" * search.variant.reconstructed,
                **search.best_settings,
                "val_accuracy": result.trials[result.best_index].val_accuracy,
                "trials": len(states),
                "pruned": states.count("pruned"),
                "diverged": states.count("diverged"),
                "at_edge": ", ".join(result.edge_settings).replace("_", " ") or "no",
            }
        )
    frame = pd.DataFrame(rows)
    columns = [
        MODEL,
        *(
            Column(key.replace("_", " ").capitalize(), (key,), "{:.3g}" if frame[key].dtype == float else None)
            for key in collect_tuned_settings(results)
            if key in frame
        ),
        Column("Validation accuracy (%)", ("val_accuracy",), "{:.1f}", 100),
        *(Column(key.capitalize(), (key,), "{:.0f}") for key in ("trials", "pruned", "diverged")),
        Column("At edge", ("at_edge",)),
    ]
    note = (
        "The settings and validation accuracy of each best trial. Trials are shortened runs of the first seed. "
        "At edge: the best value is the lowest or highest one tried."
    )
    return create_study_table(results, "tuning", "Tuning", note, frame, columns)
