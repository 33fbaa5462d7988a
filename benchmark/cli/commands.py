"""The commands that train, audit, profile, predict and export."""

import json
import logging
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from .. import api
from ..api.commands import DEFAULT_PROFILE_CLASS_COUNT, DEFAULT_PROFILE_IMAGE_SIZE
from ..config.choices import check_device_type, is_export_file
from ..config.run_options import parse_name_list
from ..models.catalog import BUILTIN_MODELS, DEFAULT_MODELS
from ..models.registry import list_model_names
from .options import (
    DATASET_HELP,
    DATASET_NAMES,
    RUNTIME_NAMES,
    ColumnsOption,
    DatasetOption,
    DeviceOption,
    HealthyOption,
    ImageSizeOption,
    Int8ToleranceOption,
    KeepLeaksOption,
    LabelsOption,
    LayoutOption,
    ModelCodeOption,
    ModelsOption,
    MultiLabelOption,
    NoPhotosOption,
    OutputOption,
    RecipeOverrideOption,
    StudyOption,
)
from .output import exit_on_failure, print_summary

logger = logging.getLogger(__name__)
app = typer.Typer()


@app.command("run")
def run_study(
    dataset: Annotated[
        str | None, Option(metavar="NAME|PATH", help=f"{DATASET_HELP} Default: the study's, or demo.")
    ] = None,
    data: Annotated[
        list[str] | None, Option(metavar="[NAME=]PATH", help="A local copy of a built-in data set.")
    ] = None,
    layout: LayoutOption = None,
    labels: LabelsOption = None,
    columns: ColumnsOption = None,
    multi_label: MultiLabelOption = None,
    models: ModelsOption = None,
    study: StudyOption = "comparison",
    recipe: Annotated[
        str | None,
        Option(metavar="NAME|FILE", help="paper (default on CUDA), quick (default elsewhere), best or TOML."),
    ] = None,
    assignments: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", help="Overrides a recipe setting.")
    ] = None,
    tune: Annotated[int | None, Option(metavar="N", help="Tune each model with N trials on validation images.")] = None,
    teacher: Annotated[Path | None, Option(metavar="RUN", help="Distill from this run on the same data.")] = None,
    seeds: Annotated[int, Option(help="The number of runs of each model.")] = 1,
    folds: Annotated[int | None, Option(help="Cross-validate, so that every image is tested once.")] = None,
    epochs: RecipeOverrideOption = None,
    image_size: RecipeOverrideOption = None,
    batch_size: RecipeOverrideOption = None,
    device: DeviceOption = None,
    no_pretrained: Annotated[bool, Option("--no-pretrained", help="Start from random weights.")] = False,
    keep_leaks: KeepLeaksOption = False,
    healthy: HealthyOption = None,
    no_photos: NoPhotosOption = False,
    tensorboard: Annotated[bool, Option("--tensorboard", help="Log each epoch to the run directory.")] = False,
    jobs: Annotated[
        int | None, Option(metavar="N", help="Runs at a time on the device. Default: from the cores and memory.")
    ] = None,
    cluster: Annotated[str | None, Option(metavar="local|ADDRESS", help="Distribute the runs over Ray.")] = None,
    out: OutputOption = None,
) -> None:
    """Train, test and profile the models, and write the report."""
    from ..config.recipe_loader import parse_assignments

    summary = api.compare(
        dataset,
        data=data,
        layout=layout,
        labels=labels,
        columns=columns,
        multi_label=multi_label,
        models=models,
        study=study,
        recipe=recipe,
        set=parse_assignments(assignments or []),
        tune=tune,
        teacher=teacher,
        seeds=seeds,
        folds=folds,
        epochs=epochs,
        image_size=image_size,
        batch_size=batch_size,
        device=device,
        pretrained=not no_pretrained,
        keep_leaks=keep_leaks,
        healthy=healthy,
        photos=not no_photos,
        tensorboard=tensorboard,
        jobs=jobs,
        cluster=cluster,
        out=out,
    )
    print_summary(summary)
    exit_on_failure(summary)


@app.command("list")
def list_choices() -> None:
    """List the models, studies, data sets and recipes."""
    from ..config.recipe_presets import RECIPE_NAMES
    from ..config.study import BUILTIN_STUDY_PATHS, load_study

    titles = {spec.name: spec.title for spec in BUILTIN_MODELS}
    print("Models (* by default; also timm:NAME and FILE.py:FUNCTION):")
    for name in list_model_names():
        print(f"  {'*' if name in DEFAULT_MODELS else ' '} {name:<20} {titles.get(name, 'from an installed package')}")
    print("Studies:", *(f"    {name:<20} {load_study(name).description}" for name in BUILTIN_STUDY_PATHS), sep="\n")
    print(f"Data sets: {DATASET_NAMES}, or a directory, archive or label file")
    print(f"Recipes: {', '.join(RECIPE_NAMES)}, or a TOML file")


@app.command("audit")
def audit_dataset(
    dataset: DatasetOption = "demo",
    data: Annotated[Path | None, Option(metavar="PATH", help="A local copy of a built-in data set.")] = None,
    layout: LayoutOption = None,
    labels: LabelsOption = None,
    columns: ColumnsOption = None,
    multi_label: MultiLabelOption = None,
    as_json: Annotated[
        bool, Option("--json", help="Print all findings as JSON. Writes files only with --out.")
    ] = False,
    label_errors: Annotated[bool, Option("--label-errors", help="Also rank the likely wrong labels.")] = False,
    device: DeviceOption = None,
    keep_leaks: KeepLeaksOption = False,
    healthy: HealthyOption = None,
    no_photos: NoPhotosOption = False,
    out: OutputOption = None,
) -> None:
    """Find unreadable files, duplicates, leaks between splits and conflicting labels."""
    out = out or (None if as_json else Path("results", f"{Path(dataset).resolve().stem}-audit"))
    audit = api.audit(
        dataset,
        data=data,
        layout=layout,
        labels=labels,
        columns=columns,
        multi_label=multi_label,
        keep_leaks=keep_leaks,
        healthy=healthy,
        label_errors=label_errors,
        device=device,
        photos=not no_photos,
        out=out,
    )
    if as_json:
        print(json.dumps(asdict(audit), indent=1))
        return
    from ..report.tables.classes import build_class_table

    print(build_class_table(audit).to_text(), *audit.describe_findings(), sep="\n")
    logger.info(f"The complete lists and the figure of duplicate pairs are in {out}")


@app.command("profile")
def profile_models(
    files: Annotated[
        list[str] | None, Argument(metavar="[FILE...]", help="Exported .onnx or .xml files, instead of --models.")
    ] = None,
    models: ModelsOption = None,
    study: StudyOption = "comparison",
    num_classes: Annotated[int | None, Option(help="The number of outputs of each model. Default: 27.")] = None,
    image_size: Annotated[int | None, Option(help="The input's width and height, in pixels. Default: 300.")] = None,
    device: DeviceOption = None,
    runtime: Annotated[
        str | None, Option(metavar="A,B", help=f"{RUNTIME_NAMES}. Default: eager, or the file's.")
    ] = None,
    out: OutputOption = None,
) -> None:
    """Measure parameters, operations, latency and memory, or the latency of exported files. Needs no data."""
    names = [*(files or []), *parse_name_list(models or [])]
    if any(map(is_export_file, names)):
        default_name = Path(names[0]).stem
    else:
        default_name = (
            f"{num_classes or DEFAULT_PROFILE_CLASS_COUNT}classes-{image_size or DEFAULT_PROFILE_IMAGE_SIZE}px"
        )
    out = out or Path("results", f"profile-{default_name}")
    summary = api.profile(
        names or models,
        study=study,
        num_classes=num_classes,
        image_size=image_size,
        device=device,
        runtime=runtime,
        out=out,
    )
    print_summary(summary)
    exit_on_failure(summary)


@app.command("speed")
def measure_speed(
    directory: Annotated[Path, Argument(metavar="DIR", help="A directory with a subdirectory for each class.")],
    models: ModelsOption = None,
    image_size: ImageSizeOption = 224,
    batch_size: Annotated[int, Option(help="Images per step.")] = 16,
    device: DeviceOption = None,
    out: OutputOption = None,
) -> None:
    """Time training and decoding against a plain and a tuned PyTorch loop."""
    from ..api.early_checks import check_study_models
    from ..config.recipe_loader import load_recipe
    from ..config.study import load_study

    check_study_models(load_study("comparison"), parse_name_list(models or []))
    check_device_type(device)
    from ..experiments.variants import list_distinct_models, resolve_variants
    from ..profiling.training_throughput import measure_training_throughput
    from ..report.tables.speed import build_speed_table
    from ..runtime.device import resolve_device

    recipe = load_recipe("paper", image_size=image_size, batch_size=batch_size)
    specs = list_distinct_models(resolve_variants(load_study("comparison"), parse_name_list(models or [])))
    table = build_speed_table(*measure_training_throughput(directory, specs, recipe, resolve_device(device)))
    table.write(out or Path("results", "speed"))
    print(table.to_text())


@app.command("report")
def rebuild_report(directory: Annotated[Path, Argument(metavar="DIR")], no_photos: NoPhotosOption = False) -> None:
    """Rebuild every table and figure from the records."""
    print_summary(api.rebuild_report(directory, photos=not no_photos))


@app.command("predict")
def predict_images(
    run: Annotated[Path, Argument(metavar="RUN", help="A run directory, or an exported file.")],
    images: Annotated[list[Path], Argument(metavar="IMAGES...", help="Image files and directories.")],
    csv: Annotated[Path | None, Option(metavar="FILE", help="Write the rows here instead of printing them.")] = None,
    top: Annotated[int, Option(help="The number of classes to list for each image.")] = 3,
    heatmaps: Annotated[Path | None, Option(metavar="DIR", help="Write a Grad-CAM image of each input here.")] = None,
    model: ModelCodeOption = None,
    device: DeviceOption = None,
) -> None:
    """Classify images, and flag those that are unlike the training images."""
    predictor = api.load(run, model=model, device=device)
    from ..runtime.allocator import retain_freed_memory
    from ..utils.csv import format_csv
    from ..utils.filesystem import write_text

    if predictor.metadata.synthetic:
        logger.warning("This model was trained on SYNTHETIC leaves, so its predictions do not apply to real ones.")
    with retain_freed_memory():
        table = predictor.predict(images, top=top, heatmaps=heatmaps)
    if predictor.metadata.out_of_distribution_threshold is None:
        logger.warning("This model has no out-of-distribution detector, so it gives any image a diagnosis.")
    elif flagged_count := table["out_of_distribution"].sum():
        logger.warning(f"{flagged_count:,} of {len(table):,} images are out of distribution: ignore their classes.")
    if csv:
        write_text(csv, format_csv(table))
        logger.info(f"Wrote {len(table):,} predictions to {csv}")
    elif sys.stdout.isatty():
        print(table.fillna("").to_string(index=False, float_format="{:.1%}".format))
    else:
        sys.stdout.write(format_csv(table))


@app.command("export")
def export_run(
    run: Annotated[Path, Argument(metavar="RUN", help="A run directory, such as OUT/runs/faf_net/seed-0.")],
    out: Annotated[Path, Option(metavar="PATH", help="FILE.onnx, FILE.xml, or a directory.")],
    format: Annotated[str | None, Option(metavar="onnx|openvino", help="Default: by suffix, or onnx.")] = None,
    int8: Annotated[bool, Option("--int8", help="Quantize, within a tolerance of validation accuracy.")] = False,
    int8_tolerance: Int8ToleranceOption = None,
    data: Annotated[list[Path] | None, Option(metavar="PATH", help="The run's data set, if it has moved.")] = None,
    model: ModelCodeOption = None,
) -> None:
    """Write a run as one deployable model, verified against the original."""
    result = api.export(run, out, format=format, int8=int8, int8_tolerance=int8_tolerance, data=data, model=model)
    print(
        f"Wrote {result.path}. On {result.images_checked} validation images its accuracy is "
        f"{result.exported_accuracy:.1%} (the original's: {result.original_accuracy:.1%}), top-1 agreement is "
        f"{result.agreement:.1%}, and logits differ by at most {result.max_logit_difference:.1g}."
    )
