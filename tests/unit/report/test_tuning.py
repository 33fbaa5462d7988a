from dataclasses import replace

from leafbench.analysis.summary import build_summary
from leafbench.analysis.tuning import list_searches
from leafbench.report.conclusions import build_conclusions
from leafbench.report.figures.style import assign_plot_styles
from leafbench.report.figures.tuning import draw_tuning
from leafbench.report.tables.tuning import build_tuning_table
from leafbench.storage.schemas import TuningResult, TuningTrial

TRIALS = [
    TuningTrial(settings={"learning_rate": rate}, state=state, val_accuracy=accuracy)
    for rate, state, accuracy in [
        (0.01, "complete", 0.5),
        (0.001, "complete", 0.75),
        (1.0, "diverged", None),
        (0.1, "pruned", 0.25),
    ]
]


def add_tuning(results, *best_indices):
    tuning = [
        TuningResult(
            run_name=variant.name, fold=None, trials=TRIALS, best_index=index, edge_settings=["learning_rate"] * index
        )
        for variant, index in zip(results.variants, best_indices, strict=False)
    ]
    return replace(results, study=results.study.model_copy(update={"tuning": tuning}))


def test_tuning_table_and_summary_report_best_trial(results):
    results = add_tuning(results, 0, 1)
    assert [[cell.text for cell in row[1:]] for row in build_tuning_table(results).rows] == [
        ["0.01", "50.0", "4", "1", "1", "no"],
        ["0.001", "75.0", "4", "1", "1", "learning rate"],
    ]
    assert build_summary(results)["tuned_learning_rate"].tolist() == [0.01, 0.001]


def test_conclusions_state_trial_count_and_edge_values(results):
    text = " ".join(build_conclusions(add_tuning(results, 0, 1)))
    assert "Every variant was tuned on validation images with the same number of trials (4)." in text
    assert f"at the edge of the values tried for {results.variants[1].title} (0.001), so" in text
    assert "tuned" not in " ".join(build_conclusions(results))


def test_conclusions_name_untuned_variant(results):
    text = " ".join(build_conclusions(add_tuning(results, 0)))
    assert f"Every variant except {results.variants[1].title} was tuned" in text
    assert "edge" not in text


def test_tuning_figure_marks_each_trial_by_state(results):
    styles = assign_plot_styles([variant.name for variant in results.variants])
    (ax,) = draw_tuning(list_searches(add_tuning(results, 1)), styles).figure.axes
    assert ax.get_xscale() == "log"
    assert {line.get_label(): line.get_xydata().tolist() for line in ax.lines[1:]} == {
        "best": [[0.001, 75]],
        "complete": [[0.001, 75], [0.01, 50]],
        "pruned": [[0.1, 25]],
        "diverged": [[1, 0]],
    }
