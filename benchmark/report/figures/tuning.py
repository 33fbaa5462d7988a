"""The figure of the tuning trials."""

from typing import Any

from ...analysis.tuning import VariantSearch
from ...storage.schemas import TuningTrial
from .style import COLUMN_WIDTH, PlotStyles, ReportFigure, add_legend, create_subplots, set_log_x_axis

_TRIAL_STYLES: dict[str, dict[str, Any]] = {
    "best": {"marker": "o", "markersize": 9, "fillstyle": "none", "markeredgewidth": 0.9},
    "complete": {},
    "pruned": {"markerfacecolor": "white", "markeredgewidth": 0.8},
    "diverged": {"marker": "x", "markeredgewidth": 1.2},
}


def draw_tuning(searches: list[VariantSearch], styles: PlotStyles) -> ReportFigure:
    figure, ((ax,),) = create_subplots(1, 1, COLUMN_WIDTH, 2.4)
    # If other settings vary too, the trials do not lie on one curve.
    has_curves = all(len(search.best_settings) == 1 for search in searches)
    for variant, result in searches:
        style = styles[variant.name]
        trials = sorted(result.trials, key=lambda trial: trial.settings["learning_rate"])
        trials_by_state = {state: [trial for trial in trials if trial.state == state] for state in _TRIAL_STYLES}
        trials_by_state["best"] = [result.trials[result.best_index]]
        if has_curves:
            scored_trials = [trial for trial in trials if trial.val_accuracy is not None]
            ax.plot(*_get_coordinates(scored_trials), color=style["color"], linewidth=0.8)
        for state, selected in trials_by_state.items():
            if selected:
                ax.plot(*_get_coordinates(selected), linestyle="", label=state, **style | _TRIAL_STYLES[state])
    set_log_x_axis(ax)
    ax.set(xlabel="Learning rate", ylabel="Validation accuracy (%)", ymargin=0.08)
    states = {"best"} | {trial.state for search in searches for trial in search.result.trials} - {"complete"}
    entries = [(variant.label, styles[variant.name]) for variant in dict.fromkeys(item.variant for item in searches)]
    entries += [
        (f"{state.capitalize()} trial", {"color": "0.2", "marker": "o", "linestyle": ""} | style)
        for state, style in _TRIAL_STYLES.items()
        if state in states
    ]
    add_legend(figure, entries)
    caption = "Validation accuracy of each tuning trial. Trials are shortened runs of the first seed."
    caption += " A pruned trial was stopped early." * ("pruned" in states)
    caption += " Diverged trials are drawn at zero." * ("diverged" in states)
    caption += " Other settings vary between trials too." * (not has_curves)
    return ReportFigure("tuning", caption, figure)


def _get_coordinates(trials: list[TuningTrial]) -> tuple[list[float], list[float]]:
    return [trial.settings["learning_rate"] for trial in trials], [100 * (trial.val_accuracy or 0) for trial in trials]
