"""The tuning stage: gives every variant the same number of trials, and applies the best one's settings."""

import logging
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from ..config.recipe import Recipe
from ..config.recipe_loader import Overrides, RecipeStack
from ..config.study import SearchRange, SearchSpace
from ..storage.run_store import RunStore
from ..storage.schemas import TrialRecord, TuningResult, TuningTrial
from ..tuning.search import check_search_space, complete_search_space, propose_settings
from .plan import Plan
from .run_spec import RunSpec, TrialSpec

# A trial runs the whole schedule in this fraction of the epochs, so that six trials cost at most two runs.
TRIAL_EPOCH_DIVISOR = 3

logger = logging.getLogger(__name__)


def count_trial_epochs(recipe: Recipe) -> int:
    return max(1, recipe.epochs // TRIAL_EPOCH_DIVISOR)


def validate_search(plan: Plan) -> None:
    """Reject a search space that contains an invalid value of a setting."""
    check_search_space(plan.study.search, plan.options.tune)
    for key, values in plan.study.search.items():
        for value in (values.low, values.high) if isinstance(values, SearchRange) else values:
            _apply_settings(plan.recipe, {key: value})


def tune_runs(
    plan: Plan, store: RunStore, execute: Callable[[list[RunSpec]], None]
) -> tuple[list[RunSpec], list[TuningResult]]:
    """Return the plan's runs with tuned recipes, and the trials. `execute` trains the trials that have no record.

    Each fold is tuned separately, because one fold's validation images are another fold's test images.
    """
    searches = {(run.name, run.fold): _Search(run, plan.study.search) for run in plan.runs if run.seed == 0}
    for _ in range(plan.options.tune or 0):
        trials = {search: search.build_next_trial() for search in searches.values() if not search.failure}
        pending = [trial for trial in trials.values() if not _read_matching_trial(trial, store)]
        for trial in pending:
            trial.get_directory(store).delete_stale_checkpoint(trial.matches_settings)
        execute(pending)
        for search, trial in trials.items():
            if record := _read_matching_trial(trial, store):
                search.trials.append(record)
            else:
                search.failure = f"tuning failed: {trial.get_directory(store).read_failure()}"
    runs = []
    for run in plan.runs:
        search = searches[run.name, run.fold]
        if search.failure:
            run.get_directory(store).write_failure(search.failure)
        else:
            runs.append(replace(run, recipe=_apply_settings(run.recipe, search.get_settings(search.best_trial))))
    results = [search.build_result() for search in searches.values() if not search.failure]
    for result in results:
        best = result.trials[result.best_index]
        logger.info(f"Tuned {result.run_name}: {best.settings}, validation accuracy {best.val_accuracy or 0:.1%}")
    return runs, results


class _Search:
    def __init__(self, run: RunSpec, space: SearchSpace) -> None:
        self.run, self.space = run, complete_search_space(space, run.recipe)
        self.trials: list[TrialRecord] = []
        self.failure: str | None = None

    @property
    def best_trial(self) -> TrialRecord:
        return max(self.trials, key=lambda trial: (trial.state == "complete", trial.score))

    def get_settings(self, trial: TrialRecord) -> dict[str, Any]:
        return {key: getattr(trial.settings.recipe, key) for key in self.space}

    def build_next_trial(self) -> RunSpec:
        run = self.run
        settings = propose_settings(self.space, run.recipe, self.trials) | {"epochs": count_trial_epochs(run.recipe)}
        split = replace(run.dataset.split, test=run.dataset.split.test[:0])
        return replace(
            run,
            recipe=_apply_settings(run.recipe, settings),
            dataset=replace(run.dataset, split=split),
            trial=TrialSpec(len(self.trials), list(self.trials)),
        )

    def build_result(self) -> TuningResult:
        trials = [
            TuningTrial(settings=self.get_settings(trial), state=trial.state, val_accuracy=trial.val_accuracy)
            for trial in self.trials
        ]
        best_index, edge_settings = self.trials.index(self.best_trial), []
        for key, values in self.space.items():
            trial_values = [trial.settings[key] for trial in trials]
            if (isinstance(values, SearchRange) or key == "learning_rate") and trial_values[best_index] in (
                min(trial_values),
                max(trial_values),
            ):
                edge_settings.append(key)
        return TuningResult(
            run_name=self.run.name,
            fold=self.run.fold,
            trials=trials,
            best_index=best_index,
            edge_settings=edge_settings,
        )


def _apply_settings(recipe: Recipe, settings: dict[str, Any]) -> Recipe:
    return RecipeStack(recipe.name, recipe, [Overrides("The search table", settings)]).resolve()


def _read_matching_trial(trial: RunSpec, store: RunStore) -> TrialRecord | None:
    record = trial.get_directory(store).read_trial()
    return record if record and trial.matches_settings(record.settings) else None
