"""Chooses the output directory and the runs to skip. A run with other settings is never reused or overwritten."""

import logging
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cache, partial
from itertools import count
from pathlib import Path
from typing import Any

from ..errors import CorruptRecordError, LeafbenchError, SettingsConflictError
from ..storage.run_directory import RunDirectory
from ..storage.run_store import RunStore
from ..training.trainer import TRAINING_REVISION
from ..utils.filesystem import lock_directory
from .plan import Plan
from .run_spec import RunSpec

_SETTING_DESCRIPTIONS = {
    "data_fingerprint": "data set or split",
    "code_digest": "version of the model's code",
    "build_digest": "set of layers or loaded weights",
    "model_revision": "revision of the built-in model",
    "training_revision": "revision of leafbench's training code",
    "search": "--tune or search table",
}

logger = logging.getLogger(__name__)


@contextmanager
def acquire_output_directory(plan: Plan) -> Iterator[RunStore]:
    """Lock and yield `--out`, or else the first default directory that has no conflicting run."""
    requested, default = plan.options.out, plan.default_directory
    for number in count(1):
        directory = default if number == 1 else Path(f"{default}-{number}")
        if requested:
            directory = Path(requested).expanduser()
        if directory.is_file():
            raise LeafbenchError(f"--out {directory} is a file. Specify a directory.")
        with lock_directory(directory):
            if not (conflict := _find_settings_conflict(plan, store := RunStore(directory))):
                yield store
                return
        if requested:
            raise _build_conflict_error(directory, conflict)


def find_pending_runs(plan: Plan, store: RunStore, runs: list[RunSpec]) -> list[RunSpec]:
    """Return the `runs` to train, after copying matching runs from other studies and quarantining corrupt ones."""
    list_reusable_runs, pending = cache(partial(_index_reusable_runs, plan, store)), []
    for spec in runs:
        directory = spec.get_directory(store)
        if directory.contains_valid_run(spec.matches_settings):
            directory.remove_unfinished_run_files()
            continue
        directory.quarantine_finished_run()
        directory.delete_stale_checkpoint(spec.matches_settings)
        for source in list_reusable_runs()[spec.model.name, spec.seed, spec.dataset.fingerprint]:
            if source.contains_valid_run(spec.matches_settings):
                directory.copy_from(source)
                logger.info(f"Reusing {spec.label} from {source.path}.")
                break
        else:
            pending.append(spec)
    return pending


def _index_reusable_runs(plan: Plan, store: RunStore) -> dict[tuple[str, int, str], list[RunDirectory]]:
    """Return the runs that still have weights, in this and sibling studies, by model, seed and data fingerprint."""
    index = defaultdict(list)
    for sibling in store.list_siblings():
        with suppress(LeafbenchError, OSError):
            # A second --out for one study is an intentional repeat.
            is_repeat = plan.options.out and sibling.read_study().settings.study == plan.study.name
            if is_repeat and not sibling.directory.samefile(store.directory):
                continue
            for run in sibling.list_finished_runs():
                if run.weights_path.exists() and (settings := run.read_settings()):
                    index[settings.model, settings.seed, settings.data_fingerprint].append(run)
    return index


def _find_settings_conflict(plan: Plan, store: RunStore) -> str | None:
    """Return a description of the first setting in which `store` differs from `plan`."""
    with suppress(CorruptRecordError):
        if store.has_runs() and (stored_study := store.read_study().settings) != plan.settings:
            return _describe_difference(plan.settings.model_dump(), stored_study.model_dump())
    planned_directories = {run.get_directory(store).path for run in plan.runs}
    # The report also shows the variants of earlier commands.
    for run in store.list_finished_runs():
        settings = None if run.path in planned_directories else run.read_settings()
        if settings and settings.training_revision != TRAINING_REVISION:
            return _SETTING_DESCRIPTIONS["training_revision"]
        if settings and settings.initialization == "custom" and all(settings.model != r.model.name for r in plan.runs):
            return f"treatment of custom models ({settings.model} was trained by an earlier release)"
    return _find_run_conflict(plan.runs, store, ["learning_rate", *plan.study.search] if plan.options.tune else [])


def check_tuned_runs(runs: list[RunSpec], store: RunStore) -> None:
    """Reject stored seeds with other tuned settings, which occur if trials were deleted and then repeated."""
    if conflict := _find_run_conflict(runs, store, []):
        raise _build_conflict_error(store.directory, conflict)


def _build_conflict_error(directory: Path, conflict: str) -> SettingsConflictError:
    return SettingsConflictError(
        f"{directory} contains runs with another {conflict}. They are preserved: choose another --out."
    )


def _find_run_conflict(runs: list[RunSpec], store: RunStore, tuned_keys: list[str]) -> str | None:
    # The report pools all stored seeds of a variant, so those that the plan does not include must match too.
    specs = (replace(run, seed=seed) for run in runs if run.seed == 0 for seed in store.list_seeds(run.name))
    for spec in specs:
        stored = spec.get_directory(store).read_settings()
        if stored and (aligned := spec.normalize_stored_settings(stored, tuned_keys)) != spec.settings:
            return _describe_difference(spec.settings.model_dump(), aligned.model_dump())
    return None


def _describe_difference(requested: dict[str, Any], stored: dict[str, Any]) -> str:
    key = next(key for key in requested if requested[key] != stored[key])
    if key == "recipe":
        return f"recipe ({_describe_difference(requested[key], stored[key])})"
    return _SETTING_DESCRIPTIONS.get(key, f"{key}: {stored[key]}, not {requested[key]}")
