"""Executes the stages of one run: training, prediction and diagnostics."""

import gc
import logging
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import torch

from ..errors import LeafbenchError
from ..evaluation.diagnostics import compute_diagnostics
from ..evaluation.evaluator import score_splits, summarize_predictions
from ..evaluation.out_of_distribution import fit_detector
from ..models.custom import get_model_file
from ..runtime.allocator import release_freed_memory
from ..runtime.batch_loader import BatchLoader
from ..runtime.device import describe_hardware, format_dtype, get_library_versions, is_out_of_memory
from ..storage.predictions import Diagnostics
from ..storage.run_directory import RunDirectory
from ..storage.schemas import EpochMetrics, RunRecord, TrainingSummary, TrialRecord, TrialState
from ..training.callbacks import StopCondition, write_tensorboard_scalars
from ..training.checkpoint import TrainingState, write_tensors
from ..training.train_step import TrainStep, copy_to_cpu
from ..training.trainer import NonFiniteLossError, fit
from ..tuning.search import should_prune
from ..utils.formatting import strip_absolute_paths, summarize_exception
from .run_spec import RunSpec

logger = logging.getLogger(__name__)


def try_execute_run(spec: RunSpec, directory: RunDirectory, device: torch.device) -> bool:
    """Execute the run, and return whether it ran out of memory.

    A failure is recorded in `directory` instead of raised, so that other runs continue.
    """
    try:
        (execute_trial if spec.trial else execute_run)(spec, directory, device)
    except Exception as error:
        directory.write_failure(_describe_failure(error))
        return is_out_of_memory(error)
    else:
        return False
    finally:
        gc.collect()
        torch.cuda.empty_cache()
        release_freed_memory()


def execute_run(spec: RunSpec, directory: RunDirectory, device: torch.device) -> None:
    dataset = spec.dataset
    step, state = train_run(spec, directory, device)
    write_tensors(directory.weights_path, copy_to_cpu(step.model.state_dict()))
    with step.enable_feature_cache():
        threshold, validation_logits = _try_write_detector(spec, step, directory)
        scores = score_splits(step.session, dataset, validation_logits)
    if spec.computes_diagnostics:
        scores = replace(scores, diagnostics=_try_compute_diagnostics(spec, step))
    directory.write_scores(scores, dataset.classes)
    record = RunRecord(
        model=spec.model.name,
        dataset=spec.dataset_name,
        synthetic=spec.synthetic,
        settings=spec.settings,
        classes=dataset.classes,
        healthy=dataset.healthy,
        data_fingerprint=dataset.fingerprint,
        temperature=scores.test.temperature,
        out_of_distribution_threshold=threshold,
        training=_build_training_summary(spec, step, state),
        history=state.history,
        metrics=summarize_predictions(scores.test),
        hardware=describe_hardware(device),
        versions=get_library_versions(),
        finished=time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
        files=directory.compute_checksums(),
    )
    directory.finish_run(record)


def execute_trial(spec: RunSpec, directory: RunDirectory, device: torch.device) -> None:
    """Train until the trial completes, is pruned or diverges, and record its validation metrics."""
    assert spec.trial is not None
    previous_trials = spec.trial.previous_trials

    def should_stop(history: Sequence[EpochMetrics]) -> bool:
        return should_prune(history, spec.recipe.epochs, previous_trials)

    try:
        _, state = train_run(spec, directory, device, should_stop)
    except NonFiniteLossError:
        record = TrialRecord(settings=spec.settings, state="diverged", history=[], kept_epoch=None)
    else:
        outcome: TrialState = "complete" if len(state.history) == spec.recipe.epochs else "pruned"
        record = TrialRecord(settings=spec.settings, state=outcome, history=state.history, kept_epoch=state.kept_epoch)
    directory.finish_trial(record)


def train_run(
    spec: RunSpec, directory: RunDirectory, device: torch.device, should_stop: StopCondition | None = None
) -> tuple[TrainStep, TrainingState]:
    """The training stage. It reads only the training and validation images."""
    directory.write_started(spec.settings)
    if (file := get_model_file(spec.model)) and not spec.trial:
        directory.write_model_sources(file.source, file.helper_sources)
    step = spec.build_train_step(spec.build_model(), device)
    callbacks = [partial(write_tensorboard_scalars, directory.tensorboard_directory)] if spec.tensorboard else []
    with step.enable_feature_cache():
        state = fit(
            step,
            spec.dataset,
            spec.seed,
            directory.checkpoint_path,
            teacher_logits=spec.teacher_logits,
            callbacks=callbacks,
            should_stop=should_stop,
        )
    step.optimizer.state.clear()
    return step, state


def _try_write_detector(spec: RunSpec, step: TrainStep, directory: RunDirectory) -> tuple[float | None, torch.Tensor]:
    """Return the detector's threshold, or None if it cannot be fitted, and the validation logits."""
    try:
        detector, threshold, validation_logits = fit_detector(
            step.session,
            spec.dataset,
            step.autocast_dtype,
            epochs=spec.recipe.epochs,
            is_cached=step.feature_cache is not None,
        )
    except Exception as error:
        logger.warning(f"  Skipping out-of-distribution detection for {spec.label}: {_describe_failure(error)}")
        loader = BatchLoader(spec.dataset, spec.dataset.split.val, step.device)
        return None, step.session.predict(loader, step.autocast_dtype)
    write_tensors(directory.detector_path, detector.state_dict(), detector.file_metadata)
    return threshold, validation_logits


def _try_compute_diagnostics(spec: RunSpec, step: TrainStep) -> Diagnostics | None:
    """Return None on failure: a model that Grad-CAM or t-SNE cannot handle still has a valid result."""
    try:
        return compute_diagnostics(step.session, spec.dataset, step.feature_cache)
    except Exception as error:
        logger.warning(f"  Skipping heat maps, t-SNE and robustness for {spec.label}: {_describe_failure(error)}")
        return None


def _describe_failure(error: Exception) -> str:
    if isinstance(error, LeafbenchError | NonFiniteLossError | OSError):
        return strip_absolute_paths(str(error))
    if is_out_of_memory(error):
        return "out of memory; set a smaller micro_batch in a recipe file, or a smaller --image-size"
    return strip_absolute_paths(summarize_exception(error))


def _build_training_summary(spec: RunSpec, step: TrainStep, state: TrainingState) -> TrainingSummary:
    image_count = len(spec.dataset.split.train)
    seconds = sum(metrics.train_seconds for metrics in state.history)
    return TrainingSummary(
        seconds=seconds,
        images_per_s=image_count * len(state.history) / seconds,
        shared_device=state.shared_device,
        job_count=spec.job_count,
        changed_hardware=state.changed_hardware,
        precision=format_dtype(step.autocast_dtype),
        micro_batch=step.micro_batch_size,
        gradient_accumulation=step.micro_batch_size < min(image_count, step.recipe.batch_size),
        image_sizes=step.image_sizes,
        kept_epoch=state.kept_epoch,
        switched_to_sgd=step.uses_sgd,
        auxiliary_loss=step.has_custom_loss or (step.model.has_auxiliary_head and step.loss.auxiliary_weight > 0),
    )
