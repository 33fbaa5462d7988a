"""Loads the model of a finished run."""

import platform

import torch
from safetensors.torch import load_file

from ..errors import LeafbenchError
from ..models.classifier import Classifier
from ..models.custom import CustomBuilder, get_model_file
from ..models.format_v1_digest import compute_v1_digest
from ..models.identity import DIGEST_SEED, bind_arguments, compute_code_digest
from ..models.registry import get_model
from ..models.spec import ModelSpec, is_file_model
from ..storage.run_directory import RunDirectory
from ..storage.schemas import RunRecord
from ..utils.path_index import find_recorded_paths


def load_model(run: RunDirectory, model_reference: str | None = None) -> tuple[Classifier, RunRecord]:
    """Return the run's model, in evaluation mode, and its record. `model_reference` locates a custom model's code."""
    record = run.read_record()
    if not run.weights_path.exists():
        raise LeafbenchError(
            f"{run.path} has no {run.weights_path.name}. Restore it, or train again with another --out."
        )
    run.verify_checksums(record, run.weights_path)
    # Building a model draws its initial weights from the caller's random state.
    with torch.random.fork_rng(devices=[]):
        if model_reference:
            spec = bind_arguments(get_model(model_reference), record.settings.model_arguments)
        else:
            spec = _resolve_spec(record, run)
        model = spec.build(len(record.classes), record.settings.recipe.image_size, pretrained=False)
    try:
        model.load_state_dict(load_file(run.weights_path))
    except RuntimeError as error:
        raise LeafbenchError(f"The weights in {run.path} do not match {spec.name}: its layers have changed.") from error
    return model.eval(), record


def _resolve_spec(record: RunRecord, run: RunDirectory) -> ModelSpec:
    """Find the model's code. The copy in the run directory is untrusted, and is never executed."""
    name = record.model
    if not is_file_model(name):
        if _matches_record(spec := bind_arguments(get_model(name), record.settings.model_arguments), record, run):
            return spec
        raise LeafbenchError(f"The code of {name} has changed since this run. To use it anyway, pass --model {name}.")
    function_name = name.rpartition(":")[2]
    for path in find_recorded_paths(record.settings.code_digest):
        spec = bind_arguments(get_model(f"{path}:{function_name}"), record.settings.model_arguments)
        if _has_stored_source(spec, run) and _matches_record(spec, record, run):
            return spec
    raise LeafbenchError(
        f"The file of {name} has moved or changed since this run. Specify it with --model FILE.py:{function_name}. "
        f"The run has a copy, which you can use if you trust it: {run.model_source_path}"
    )


def _matches_record(spec: ModelSpec, record: RunRecord, run: RunDirectory) -> bool:
    """Return whether `spec` has the code that the run was trained with."""
    builder, settings = spec.builder, record.settings
    if not isinstance(builder, CustomBuilder):
        return not settings.code_digest and spec.revision == settings.model_revision
    if settings.build_digest is not None:
        torch.default_generator.manual_seed(DIGEST_SEED)
        return compute_code_digest(builder, *builder.build_module(len(record.classes))) == settings.code_digest
    # A version 1 digest covers bytecode, so under another minor version of Python only the file can be compared.
    is_same_python = record.versions["python"].split(".")[:2] == list(platform.python_version_tuple()[:2])
    return compute_v1_digest(builder) == settings.code_digest or (builder.file is not None and not is_same_python)


def _has_stored_source(spec: ModelSpec, run: RunDirectory) -> bool:
    """Return whether the model file equals the run's copy. If that was deleted, the digest alone decides."""
    file = get_model_file(spec)
    assert file is not None
    return (
        not run.model_source_path.exists()
        or run.model_source_path.read_bytes().splitlines() == file.source.splitlines()
    )
