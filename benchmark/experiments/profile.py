"""`leafbench profile`: measures costs without a data set."""

import copy
from collections.abc import Sequence

import pandas as pd
import torch
from torch import nn

from ..config.recipe import MAX_IMAGE_SIZE, MIN_IMAGE_SIZE
from ..config.run_options import check_range
from ..errors import LeafbenchError
from ..models.custom import create_function_spec
from ..models.identity import identify_model
from ..models.spec import ModelSpec
from ..profiling.profiler import PRELOADED_MODULES, Profiler, build_cost_setup
from ..profiling.runtimes import check_runtime
from ..report.builder import build_profile_report
from ..runtime.device import resolve_device
from ..runtime.model_validation import check_model_output, compute_dummy_logits
from ..runtime.worker_pool import WorkerPool
from ..storage.run_store import RunStore
from ..storage.schemas import ProfileRecord, VariantRecord
from ..utils.filesystem import lock_directory
from .variants import ResolvedVariant, list_distinct_models


def create_module_spec(module: nn.Module, image_size: int) -> tuple[ModelSpec, int]:
    """Return a spec that builds copies of `module`, and the module's number of classes."""
    spec = create_function_spec(type(module).__name__, lambda _: copy.deepcopy(module).cpu())
    logits = compute_dummy_logits(spec.name, spec.build(2, image_size, pretrained=False), image_size)
    return spec, int(logits.shape[-1])


def profile_models(
    variants: list[ResolvedVariant],
    num_classes: int,
    image_size: int,
    device_name: str | None,
    runtimes: Sequence[str],
    store: RunStore,
) -> pd.DataFrame:
    check_range("--num-classes", num_classes, 2, 100_000)
    check_range("--image-size", image_size, MIN_IMAGE_SIZE, MAX_IMAGE_SIZE)
    device = resolve_device(device_name)
    for runtime in runtimes:
        check_runtime(runtime, device.type)
    if store.study_path.exists():
        raise LeafbenchError(
            f"{store.directory} contains a study, whose tables would be overwritten. Choose another --out."
        )
    members = [
        identify_model(spec, num_classes, image_size, pretrained=False) for spec in list_distinct_models(variants)
    ]
    with torch.random.fork_rng(devices=[]):
        for spec in members:
            check_model_output(
                spec.name, spec.build(num_classes, image_size, pretrained=False), num_classes, image_size
            )
    setup = build_cost_setup(num_classes, image_size, device)
    with lock_directory(store.directory), WorkerPool(PRELOADED_MODULES) as pool:
        specs = {spec.name: spec for spec in members}
        failures = {runtime: Profiler(store, pool, device, runtime).record_costs(specs, setup) for runtime in runtimes}
        records = [
            VariantRecord(
                name=item.name,
                title=item.title,
                reconstructed=item.model.reconstructed,
                runs={name: name for name in item.list_members()},
            )
            for item in variants
        ]
        store.write_profile(ProfileRecord(variants=records, cost_setup=setup, failures=failures))
        return build_profile_report(store)
