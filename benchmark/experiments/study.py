"""Executes a study: tuning, the runs, profiling, and the report."""

import logging
from contextlib import closing, suppress
from dataclasses import replace

import torch

from ..analysis.loading import load_results
from ..analysis.results import StudyResults
from ..config.run_options import RunOptions
from ..errors import CorruptRecordError
from ..models.custom import get_model_file
from ..profiling.profiler import Profiler, build_cost_setup
from ..report.builder import build_report
from ..runtime.allocator import retain_freed_memory
from ..runtime.worker_pool import WorkerPool
from ..storage.evaluation import EvaluationStore
from ..storage.run_store import RunStore
from ..storage.schemas import CostSetup, StudyRecord
from ..utils.dependencies import import_optional
from ..utils.path_index import record_path
from .evaluate.study_target import evaluate_study, load_study_target
from .executors.base import ExecutionContext, Executor
from .executors.ray_cluster import import_ray
from .executors.registry import create_executor
from .plan import Plan
from .planner import build_plan
from .preflight import log_plan, prepare_schedule
from .run_reuse import acquire_output_directory, check_tuned_runs, find_pending_runs
from .run_spec import RunSpec
from .thumbnails import compute_pixel_embedding, write_thumbnails
from .tuning import tune_runs, validate_search

logger = logging.getLogger(__name__)


def run_study(options: RunOptions, pool: WorkerPool) -> StudyResults:
    """`pool` is closed after profiling, which frees its servers' memory for the report."""
    if options.cluster:
        import_ray(options.cluster)
    if options.tensorboard:
        import_optional("tensorboard", extra="tensorboard", purpose="--tensorboard")
    validate_search(plan := build_plan(options))
    target = load_study_target(plan)
    # Seeding the runs must not change the caller's random state.
    rng_devices = [plan.device] if plan.device.type == "cuda" else []
    with acquire_output_directory(plan) as store, torch.random.fork_rng(rng_devices), retain_freed_memory():
        with pool:
            profiler = Profiler(store, pool, plan.device, limits_time=plan.limits_profiling_time, reads_cache=True)
            study = _train_study(plan, store, profiler)
            failures = _profile_runs(plan, profiler)
        store.write_study(study.model_copy(update={"failures": study.failures | failures}))
        results = load_results(store)
        if target and results.finished_variants:
            return evaluate_study(plan, store, target)
        EvaluationStore(store).remove_evaluation()
        if options.photos:
            write_thumbnails(results, plan.dataset, plan.recipe)
        build_report(results, photos=options.photos)
        return results


def _train_study(plan: Plan, store: RunStore, profiler: Profiler) -> StudyRecord:
    """Tune and train what has not finished, and return the study's record."""
    if plan.options.tune:
        pending = [run for run in plan.runs if not run.get_directory(store).is_finished]
    else:
        pending = find_pending_runs(plan, store, plan.runs)
    log_plan(plan, pending)
    unprofiled = [
        run
        for name, run in {run.cost_name: run for run in pending}.items()
        if not profiler.find_costs(name, run.model, _build_run_cost_setup(plan, run))
    ]
    schedule = prepare_schedule(plan, pending, unprofiled, profiler.pool)
    for run in plan.runs:
        if run.seed == 0 and (file := get_model_file(run.model)):
            record_path(run.model.code_digest, file.path)
    store.write_study(study := _build_study_record(plan, store))
    with closing(create_executor(ExecutionContext(plan.options, schedule, profiler.pool))) as executor:
        dispatcher = _RunDispatcher(plan, store, executor)
        if plan.options.tune:
            runs, tuning = tune_runs(plan, store, dispatcher.execute_runs)
            check_tuned_runs(runs, store)
            store.write_study(study := study.model_copy(update={"tuning": study.tuning + tuning}))
            pending = find_pending_runs(plan, store, runs)
        dispatcher.execute_runs(pending)
    return study


class _RunDispatcher:
    def __init__(self, plan: Plan, store: RunStore, executor: Executor) -> None:
        self.plan, self.store, self.executor = plan, store, executor
        self.teacher_logits: dict[bytes, torch.Tensor] = {}

    def execute_runs(self, runs: list[RunSpec]) -> None:
        for run in self.executor.execute_runs([self._attach_teacher_logits(run) for run in runs], self.store):
            if failure := run.get_directory(self.store).read_failure():
                logger.warning(f"  FAILED {run.label}: {failure}")

    def _attach_teacher_logits(self, run: RunSpec) -> RunSpec:
        """Compute the logits once per training set, in this process, so that cluster workers need no teacher."""
        if not (teacher := run.teacher):
            return run
        if (key := teacher.record.weights_id.encode() + run.dataset.split.train.tobytes()) not in self.teacher_logits:
            logger.info(f"Computing the logits of {teacher.record.model} for {len(run.dataset.split.train):,} images.")
            reader = next(iter(self.plan.load_splits(teacher.image_size).datasets.values())).images
            self.teacher_logits[key] = teacher.compute_logits(run.dataset, reader, self.plan.device)
        return replace(run, teacher_logits=self.teacher_logits[key])


def _profile_runs(plan: Plan, profiler: Profiler) -> dict[str, str]:
    """Measure each trained model at its image size, and return the failure reasons."""
    failures: dict[str, str] = {}
    for name, run in {run.cost_name: run for run in plan.runs if run.get_directory(profiler.store).is_finished}.items():
        failures |= profiler.record_costs({name: run.model}, _build_run_cost_setup(plan, run))
    return failures


def _build_run_cost_setup(plan: Plan, run: RunSpec) -> CostSetup:
    return build_cost_setup(len(plan.dataset.classes), run.recipe.image_size, plan.device)


def _build_study_record(plan: Plan, store: RunStore) -> StudyRecord:
    """Return the plan's record, merged with the variants that earlier commands started in `store`."""
    previous = None
    with suppress(CorruptRecordError):
        if (stored := store.read_study()).settings == plan.settings:
            previous = stored
    planned_names = {name for variant in plan.variants for item in variant.runs.items() for name in item}
    # When a study file gains an axis, its rows get new names and replace the old ones.
    axes = plan.variants[0].factors.keys()
    retained = [
        variant
        for variant in (previous.variants if previous else [])
        if all(map(store.list_seeds, variant.runs)) and variant.factors.keys() == axes
    ]
    teacher = plan.runs[0].teacher
    return StudyRecord(
        settings=plan.settings,
        command=plan.options.format_command(),
        variants=list({variant.name: variant for variant in retained + plan.variants}.values()),
        contrasts=plan.contrasts,
        quoted_models=plan.study.quoted_models,
        teacher_model=teacher.record.model if teacher else None,
        tuning=[result for result in previous.tuning if result.run_name not in planned_names] if previous else [],
        failures={k: v for k, v in previous.failures.items() if k not in planned_names} if previous else {},
        cost_setup=build_cost_setup(len(plan.dataset.classes), plan.recipe.image_size, plan.device),
        audit=plan.audit,
        test_group_ids=plan.test_group_ids,
        pixel_embedding=previous.pixel_embedding if previous else compute_pixel_embedding(plan.dataset),
    )
