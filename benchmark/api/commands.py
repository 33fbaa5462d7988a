"""The functions that train, audit, profile, load and export."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, cast

from ..config.choices import (
    RUNTIME_NAMES,
    check_choice,
    check_dataset_name,
    check_device_type,
    infer_export_format,
    is_export_file,
)
from ..config.layout_options import LayoutOptions, parse_columns
from ..config.run_options import RecipeSource, RunOptions, parse_name_list
from ..config.selection_options import parse_int8_tolerance
from ..errors import LeafbenchError
from ..models.name_checks import check_model_name
from ..utils.filesystem import PathLike, lock_directory
from ..utils.logging import log_to_stderr
from .conversions import summarize_results, to_string_list

if TYPE_CHECKING:
    import pandas as pd
    from torch import nn

    from ..data.audit import Audit
    from ..deployment.exporter import ExportResult
    from ..deployment.predictor import Predictor
    from ..storage.run_store import RunStore

LABEL_ERROR_IMAGE_SIZE = 224
DEFAULT_PROFILE_CLASS_COUNT, DEFAULT_PROFILE_IMAGE_SIZE = 27, 300
# What the processes that check, train and profile a study's models import.
STUDY_WORKER_MODULES = (
    "leafbench.experiments.step_profile",
    "leafbench.experiments.run",
    "leafbench.profiling.measurement",
    "timm",
    "sklearn.manifold",
)


@log_to_stderr()
def compare(
    dataset: PathLike | None = None,
    *,
    data: PathLike | Sequence[PathLike] | None = None,
    layout: str | None = None,
    labels: PathLike | None = None,
    columns: str | Mapping[str, str] | None = None,
    multi_label: str | None = None,
    models: str | Sequence[str] | None = None,
    study: PathLike = "comparison",
    recipe: RecipeSource | None = None,
    set: Mapping[str, Any] | None = None,
    tune: int | None = None,
    teacher: PathLike | None = None,
    seeds: int = 1,
    folds: int | None = None,
    epochs: int | None = None,
    image_size: int | None = None,
    batch_size: int | None = None,
    device: str | None = None,
    pretrained: bool = True,
    keep_leaks: bool = False,
    healthy: str | Sequence[str] | None = None,
    photos: bool = True,
    tensorboard: bool = False,
    jobs: int | None = None,
    cluster: str | None = None,
    out: PathLike | None = None,
) -> pd.DataFrame:
    """Train, test and profile the models, and return summary.csv.

    The keywords are the options of `leafbench run`. The result's `attrs` has the output directory under "folder",
    the conclusions under "answer" and the overview table under "overview". `recipe` may be a dict with the keys of
    a recipe file.
    """
    from ..config.study import load_study
    from .early_checks import check_run_options

    options = RunOptions(
        dataset=load_study(study).dataset if dataset is None else str(dataset),
        data=to_string_list(data),
        layout_options=LayoutOptions(
            layout=layout, labels=labels, columns=parse_columns(columns), multi_label=multi_label
        ),
        models=_parse_model_names(models),
        study=study,
        recipe=recipe,
        set=dict(set or {}),
        tune=tune,
        teacher=teacher,
        seeds=seeds,
        folds=folds,
        epochs=epochs,
        image_size=image_size,
        batch_size=batch_size,
        device=device,
        pretrained=pretrained,
        keep_leaks=keep_leaks,
        healthy=to_string_list(healthy),
        photos=photos,
        tensorboard=tensorboard,
        jobs=jobs,
        cluster=cluster,
        out=out,
    )
    check_run_options(options, load_study(study))
    from ..runtime.worker_pool import WorkerPool

    with WorkerPool(STUDY_WORKER_MODULES) as pool:
        # The server imports torch on another core while this process does.
        pool.start_servers(1)
        from ..experiments.study import run_study

        return summarize_results(run_study(options, pool))


@log_to_stderr()
def rebuild_report(folder: PathLike, *, photos: bool = True) -> pd.DataFrame:
    """Rebuild the tables and figures of an output directory from its records, and return summary.csv."""
    from ..storage.evaluation import EvaluationStore
    from ..storage.run_store import RunStore
    from ..storage.selection import SelectionStore

    store = RunStore(Path(folder).expanduser())
    is_evaluation = EvaluationStore(store).record_path.is_file()
    if not is_evaluation and not store.study_path.is_file() and not store.profile_path.is_file():
        if SelectionStore(store).export_profile_path.is_file():
            from ..report.export_profile import build_export_profile_report

            return build_export_profile_report(store)
        raise LeafbenchError(
            f"{store.directory} contains no {store.study_path.name}. Specify the output directory of `leafbench run`."
        )
    from ..analysis.evaluation import load_evaluation_results
    from ..analysis.loading import load_results
    from ..report.builder import build_profile_report, build_report

    with lock_directory(store.directory):
        if not is_evaluation and not store.study_path.is_file():
            return build_profile_report(store)
        results = load_evaluation_results(store) if is_evaluation else load_results(store)
        build_report(results, photos=photos)
    return summarize_results(results)


@log_to_stderr()
def audit(
    dataset: PathLike,
    *,
    data: PathLike | None = None,
    layout: str | None = None,
    labels: PathLike | None = None,
    columns: str | Mapping[str, str] | None = None,
    multi_label: str | None = None,
    keep_leaks: bool = False,
    healthy: str | Sequence[str] | None = None,
    label_errors: bool = False,
    device: str | None = None,
    photos: bool = True,
    out: PathLike | None = None,
) -> Audit:
    """Return the unreadable files, duplicates, leaks and conflicting labels. With `out`, also write them there.

    `label_errors` also writes a ranking of likely wrong labels to `out`, from features computed on `device`.
    """
    if label_errors and not out:
        raise LeafbenchError("--label-errors writes label_errors.csv, so it needs --out DIR.")
    layout_options = LayoutOptions(
        layout=layout, labels=labels, columns=parse_columns(columns), multi_label=multi_label
    )
    check_dataset_name(str(dataset))
    check_device_type(device)
    from ..config.recipe import MIN_IMAGE_SIZE
    from ..data.preparation import prepare_dataset
    from ..data.sources.registry import parse_local_paths, resolve_source

    source = resolve_source(str(dataset), layout_options)
    local_path = parse_local_paths(to_string_list(data), source.name, {source.name}).get(source.name)
    # The other findings do not depend on the image size, so the smallest is cached.
    image_size = LABEL_ERROR_IMAGE_SIZE if label_errors else MIN_IMAGE_SIZE
    prepared = prepare_dataset(
        source, local_path, image_size, keep_leaks=keep_leaks, healthy=to_string_list(healthy), require_trainable=False
    )
    if out:
        from ..report.audit import write_audit

        write_audit(prepared, Path(out).expanduser(), photos=photos)
    if out and label_errors:
        from ..experiments.label_audit import audit_labels

        audit_labels(prepared, Path(out).expanduser(), device, photos=photos)
    return prepared.audit


@log_to_stderr()
def profile(
    models: PathLike | Sequence[PathLike] | nn.Module | None = None,
    *,
    study: PathLike = "comparison",
    num_classes: int | None = None,
    image_size: int | None = None,
    device: str | None = None,
    runtime: str | Sequence[str] | None = None,
    out: PathLike | None = None,
) -> pd.DataFrame:
    """Return the costs of named models, of a module or of exported files. With `out`, also write them there.

    Named models default to 27 classes, 300 px and the eager runtime. A file has its own classes, size and runtime.
    """
    from ..config.study import Variant, load_study
    from .early_checks import check_study_models

    check_device_type(device)
    for name in (runtimes := parse_name_list(runtime or [])):
        check_choice("--runtime", name, RUNTIME_NAMES)
    is_named = models is None or isinstance(models, str | Path | Sequence)
    names = _parse_model_names(cast("PathLike | Sequence[PathLike] | None", models)) if is_named else []
    if any(map(is_export_file, names)):
        if not all(map(is_export_file, names)) or num_classes or image_size or str(device or "cpu") != "cpu":
            raise LeafbenchError(
                "An exported file is timed as it is, on the CPU. Omit --num-classes, --image-size and --device, "
                "and profile named models in a separate command."
            )
        return _profile_files([Path(name).expanduser() for name in names], runtimes, out)
    if is_named:
        check_study_models(load_study(study), names)
    from ..experiments.profile import create_module_spec, profile_models
    from ..experiments.variants import ResolvedVariant, resolve_variants

    image_size = DEFAULT_PROFILE_IMAGE_SIZE if image_size is None else image_size
    if models is None or isinstance(models, str | Path | Sequence):
        variants, default_num_classes = resolve_variants(load_study(study), names), DEFAULT_PROFILE_CLASS_COUNT
    else:
        spec, default_num_classes = create_module_spec(models, image_size)
        variants = [ResolvedVariant(Variant(model=spec.name), spec)]
    num_classes = default_num_classes if num_classes is None else num_classes
    with _open_store(out) as store:
        return profile_models(variants, num_classes, image_size, device, runtimes or ["eager"], store)


def _profile_files(paths: list[Path], runtimes: list[str], out: PathLike | None) -> pd.DataFrame:
    if missing := [path for path in paths if not path.is_file()]:
        raise LeafbenchError(f"{missing[0]} does not exist. Specify a file that `leafbench export` wrote.")
    from ..experiments.export_profile import profile_exports

    with _open_store(out) as store:
        return profile_exports(paths, runtimes, store)


@contextmanager
def _open_store(out: PathLike | None) -> Iterator[RunStore]:
    """Yield the store in `out`, or else in a temporary directory."""
    from ..storage.run_store import RunStore

    with TemporaryDirectory() as temporary_directory:
        yield RunStore(Path(out or temporary_directory).expanduser())


def load(run: PathLike, *, model: str | None = None, device: str | None = None) -> Predictor:
    """Load a run directory or an exported file. `model` locates the code of a custom model that has moved."""
    check_device_type(device)
    if model:
        check_model_name(model)
    from ..deployment.predictor import load_predictor

    return load_predictor(Path(run).expanduser(), model_reference=model, device_name=device)


@log_to_stderr()
def export(
    run: PathLike,
    out: PathLike,
    *,
    format: str | None = None,
    int8: bool = False,
    int8_tolerance: float | None = None,
    data: PathLike | Sequence[PathLike] | None = None,
    model: str | None = None,
) -> ExportResult:
    """Write a run as ONNX or OpenVINO, if the exported model agrees with it on validation images.

    The suffix of `out` decides the `format`. `int8_tolerance` is in percentage points of accuracy.
    """
    format = infer_export_format(output_path := Path(out).expanduser(), format, "--out")
    if int8_tolerance is not None and not int8:
        raise LeafbenchError("--int8-tolerance applies only to --int8. Add --int8, or omit the tolerance.")
    tolerance = parse_int8_tolerance(int8_tolerance)
    if model:
        check_model_name(model)
    from ..deployment.exporter import export_run

    data_paths = [Path(path).expanduser() for path in to_string_list(data)]
    return export_run(
        Path(run).expanduser(),
        format,
        output_path,
        int8=int8,
        tolerance=tolerance,
        data_paths=data_paths,
        model_reference=model,
    )


def _parse_model_names(models: PathLike | Sequence[PathLike] | None) -> list[str]:
    names = parse_name_list(models if isinstance(models, str) else to_string_list(models))
    if models is not None and not names:
        raise LeafbenchError("--models names no model. `leafbench list` shows the choices.")
    return names
