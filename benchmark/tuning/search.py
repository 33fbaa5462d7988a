"""Proposes and prunes trials. The Optuna study is rebuilt from the records each time, so a search can resume."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import TrialState, create_trial

from ..config.recipe import Recipe
from ..config.study import SearchRange, SearchSpace
from ..errors import LeafbenchError
from ..storage.schemas import EpochMetrics, TrialRecord
from .learning_rate_search import INITIAL_TRIAL_COUNT, RANGE_FACTOR, propose_learning_rate


def complete_search_space(space: SearchSpace, recipe: Recipe) -> SearchSpace:
    """Return `space` with the default range of the learning rate, unless it has one."""
    low, high = (float(f"{recipe.learning_rate * factor:.3g}") for factor in (1 / RANGE_FACTOR, RANGE_FACTOR))
    return {"learning_rate": SearchRange(low=low, high=high, log=True)} | space


def check_search_space(space: SearchSpace, trial_count: int | None) -> None:
    if trial_count and trial_count <= INITIAL_TRIAL_COUNT and space.keys() - {"learning_rate"}:
        raise LeafbenchError(
            f"The first {INITIAL_TRIAL_COUNT} trials vary only the learning rate. The search table needs more --tune."
        )
    if unsearchable_keys := space.keys() & {"epochs", "image_size", "frozen_features"}:
        raise LeafbenchError(
            f"The search table cannot vary {min(unsearchable_keys)}. Compare its values as variants or as an axis."
        )


def propose_settings(space: SearchSpace, recipe: Recipe, previous: Sequence[TrialRecord]) -> dict[str, Any]:
    """Return the next trial's recipe settings. The learning rate is bracketed before any other setting varies."""
    rates = space["learning_rate"]
    if isinstance(rates, SearchRange) and (len(space) == 1 or len(previous) < INITIAL_TRIAL_COUNT):
        scores = {trial.settings.recipe.learning_rate: trial.score for trial in previous}
        return {"learning_rate": propose_learning_rate(scores, recipe.learning_rate, rates.low, rates.high)}
    if isinstance(rates, list) and len(space) == 1 and len(previous) < len(rates):
        return {"learning_rate": rates[len(previous)]}
    distributions = {key: _create_distribution(values, getattr(recipe, key)) for key, values in space.items()}
    with _create_study(sampler=optuna.samplers.TPESampler(n_startup_trials=2, seed=len(previous))) as study:
        for trial in previous:
            values = {key: getattr(trial.settings.recipe, key) for key in space}
            # The recipe's own value of a setting may lie outside the space.
            values = {key: value for key, value in values.items() if _contains(space[key], value)}
            study.add_trial(
                create_trial(params=values, distributions={k: distributions[k] for k in values}, value=trial.score)
            )
        return dict(study.ask(distributions).params)


def should_prune(history: Sequence[EpochMetrics], epoch_count: int, previous: Sequence[TrialRecord]) -> bool:
    """Return whether, from half of `epoch_count` on, the best accuracy is below the median of the earlier trials."""
    if len(history) == epoch_count:
        return False
    pruner = optuna.pruners.MedianPruner(n_startup_trials=2, n_warmup_steps=(epoch_count + 1) // 2)
    with _create_study(pruner=pruner) as study:
        for record in previous:
            if record.state == "complete":
                curve = {metrics.epoch: metrics.val_accuracy for metrics in record.history}
                study.add_trial(create_trial(state=TrialState.COMPLETE, value=record.score, intermediate_values=curve))
        trial = study.ask()
        for metrics in history:
            trial.report(metrics.val_accuracy, metrics.epoch)
        return trial.should_prune()


@contextmanager
def _create_study(**options: Any) -> Iterator[optuna.Study]:
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    try:
        yield optuna.create_study(direction="maximize", **options)
    finally:
        optuna.logging.set_verbosity(verbosity)


def _create_distribution(values: SearchRange | list[Any], default: object) -> BaseDistribution:
    if isinstance(values, list):
        return CategoricalDistribution(values)
    if isinstance(default, int):
        return IntDistribution(int(values.low), int(values.high), log=values.log)
    return FloatDistribution(values.low, values.high, log=values.log)


def _contains(values: SearchRange | list[Any], value: Any) -> bool:
    return bool(value in values if isinstance(values, list) else values.low <= value <= values.high)
