"""Measures a study's candidates, stores the choice, writes the chosen file and updates the report."""

import logging
from pathlib import Path
from typing import Any

import pandas as pd

from ...analysis.evaluation import load_evaluation_results
from ...analysis.loading import load_results
from ...analysis.results import StudyResults
from ...analysis.selection import build_selection_frame, compute_runs_digest, find_best_index
from ...config.selection_options import SelectionOptions
from ...deployment.backends.registry import BACKENDS, resolve_output_path
from ...deployment.export_files import copy_export
from ...errors import BudgetError, LeafbenchError
from ...profiling.exported_files import PRELOADED_MODULES, build_latency_setup
from ...report.builder import build_report
from ...report.selection import has_selection_placeholder, write_selection_report
from ...report.tables.selection import build_selection_table, describe_selection
from ...runtime.worker_pool import WorkerPool
from ...storage.evaluation import EvaluationStore
from ...storage.run_store import RunStore
from ...storage.selection import Candidate, ExportRecord, SelectionRecord, SelectionStore
from ...utils.filesystem import lock_directory
from ...utils.formatting import strip_absolute_paths
from .candidates import CandidateRun, IneligibleVariantError, check_same_validation_images, choose_run
from .export_cache import ExportCache

logger = logging.getLogger(__name__)


def run_selection(store: RunStore, options: SelectionOptions) -> pd.DataFrame:
    """Return the table of candidates. If none fits, raise BudgetError after updating the report."""
    setup = build_latency_setup(options.format)
    # The lock also keeps this study's training from running during the measurements.
    with lock_directory(store.directory), WorkerPool(PRELOADED_MODULES) as pool:
        cache = ExportCache(SelectionStore(store), options, setup, pool)
        results = load_results(store)
        record = SelectionRecord(
            runs_digest=compute_runs_digest(results),
            dataset=results.audit.dataset,
            synthetic=results.audit.synthetic,
            setup=setup,
            max_latency_ms=options.max_latency_ms,
            max_size_mb=options.max_size_mb,
            candidates=_measure_candidates(results, cache),
            selected_index=None,
        )
        record = record.model_copy(update={"selected_index": find_best_index(record)})
        cache.store.write_record(record)
        export_path = _write_selected_file(record, cache)
        if has_selection_placeholder(store):
            write_selection_report(results)
        else:
            build_report(load_evaluation_results(store) if EvaluationStore(store).record_path.is_file() else results)
    table, answer = build_selection_frame(record), describe_selection(record)
    table.attrs = {
        "folder": store.directory,
        "answer": answer,
        "overview": build_selection_table(record, results).to_text(),
        "path": export_path,
    }
    if record.selected_index is None:
        error = BudgetError(" ".join(answer))
        error.table = table
        raise error
    return table


def _measure_candidates(results: StudyResults, cache: ExportCache) -> list[Candidate]:
    names, precisions = cache.options.models, cache.options.precisions
    variants = [variant for variant in results.variants if not names or variant.name in names]
    runs: dict[str, CandidateRun] = {}
    outcomes: dict[str, dict[str, ExportRecord | str]] = {}
    for variant in variants:
        try:
            runs[variant.name] = choose_run(results, variant)
        except IneligibleVariantError as error:
            outcomes[variant.name] = dict.fromkeys(precisions, str(error))
    check_same_validation_images(list(runs.values()))
    # All exports finish before the first timing, so that none of their threads competes with it.
    outcomes |= {name: cache.export_precisions(run) for name, run in runs.items()}
    candidates = []
    for variant in variants:
        for precision, outcome in outcomes[variant.name].items():
            fields = (
                {"failure": outcome} if isinstance(outcome, str) else _time_export(runs[variant.name], outcome, cache)
            )
            candidates.append(Candidate(model=variant.name, title=variant.label, precision=precision, **fields))
    return candidates


def _time_export(run: CandidateRun, export: ExportRecord, cache: ExportCache) -> dict[str, Any]:
    """Return the measured fields of the export's `Candidate`."""
    failure = None
    try:
        export = cache.add_latency(run, export)
    except LeafbenchError as error:
        logger.warning(f"  FAILED: {error}")
        export, failure = export.model_copy(update={"latency": None}), strip_absolute_paths(f"timing failed: {error}")
    return {
        "run": run.directory.path.relative_to(cache.store.store.directory).as_posix(),
        "run_count": len(run.variant.runs),
        "val_accuracy": run.estimate_accuracy(export),
        "export": export,
        "failure": failure,
    }


def _write_selected_file(record: SelectionRecord, cache: ExportCache) -> Path | None:
    """Copy the selected file to --export, and return its path there or else in the study."""
    if record.selected_index is None:
        return None
    candidate, options = record.candidates[record.selected_index], cache.options
    source = cache.get_path(candidate.model, candidate.precision)
    if not options.export_path:
        return source
    copy_export(source, destination := resolve_output_path(options.export_path, BACKENDS[options.format]))
    return destination
