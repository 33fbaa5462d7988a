"""The profiling stage: measures each model in a new process, one at a time, and stores the records."""

import logging
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import torch

from ..errors import CorruptRecordError, LeafbenchError
from ..models.spec import ModelSpec
from ..runtime.device import describe_hardware, get_library_versions
from ..runtime.timing import TIMED_ITERATIONS
from ..runtime.worker_pool import WorkerPool
from ..storage.run_store import RunStore
from ..storage.schemas import CostRecord, Costs, CostSetup
from ..utils.formatting import strip_absolute_paths
from .measurement import measure_costs
from .measurement_cache import read_measurement, write_measurement

# What every profiling process imports.
PRELOADED_MODULES = (__name__, "timm")

logger = logging.getLogger(__name__)


def build_cost_setup(num_classes: int, image_size: int, device: torch.device) -> CostSetup:
    return CostSetup(
        num_classes=num_classes,
        image_size=image_size,
        hardware=describe_hardware(device),
        versions=get_library_versions(),
    )


@dataclass(frozen=True)
class Profiler:
    store: RunStore
    pool: WorkerPool
    device: torch.device
    runtime: str = "eager"
    # Whether to time fewer passes of a slow model.
    limits_time: bool = False
    reads_cache: bool = False

    def record_costs(self, specs: Mapping[str, ModelSpec], setup: CostSetup) -> dict[str, str]:
        """Write the missing records of `specs`, which is keyed by record name, and return the failure reasons."""
        failures = {}
        for name, spec in specs.items():
            costs = self.find_costs(name, spec, setup)
            try:
                costs = costs or self._measure_costs(name, spec, setup)
            except LeafbenchError as error:
                failures[name] = strip_absolute_paths(f"profiling failed: {error}")
                logger.warning(f"  FAILED: {error}")
            else:
                self.store.write_costs(self._build_record(name, spec, setup, costs))
        return failures

    def find_costs(self, name: str, spec: ModelSpec, setup: CostSetup) -> Costs | None:
        """Return the costs from the output directory or the machine's cache, or None if they must be measured."""
        costs = None
        with suppress(CorruptRecordError):
            stored = self.store.read_costs(name, self.runtime)
            if stored and stored == self._build_record(name, spec, setup, stored.costs):
                costs = stored.costs
        if not costs and self.reads_cache:
            costs = read_measurement(Costs, self._build_cache_key(spec, setup))
        return costs if costs and (self.limits_time or costs.timed_passes >= TIMED_ITERATIONS) else None

    def _measure_costs(self, name: str, spec: ModelSpec, setup: CostSetup) -> Costs:
        logger.info(f"Profiling {spec.title}" + ("" if self.runtime == "eager" else f" on {self.runtime}"))
        self.store.remove_costs(name, self.runtime)
        build_model = partial(spec.build, setup.num_classes, setup.image_size, pretrained=False)
        measure = partial(
            measure_costs, build_model, setup.image_size, self.device, self.runtime, limits_time=self.limits_time
        )
        costs = self.pool.call(measure, setup.hardware.threads, quiet=True)
        # The CPU utilization does not reveal another program on a GPU.
        if self.device.type == "cpu":
            write_measurement(costs, self._build_cache_key(spec, setup), costs.cpu_utilization or 0)
        return costs

    def _build_cache_key(self, spec: ModelSpec, setup: CostSetup) -> object:
        identity = spec.name, dict(spec.arguments), spec.code_digest, spec.build_digest, spec.revision
        return [*identity, self.runtime, setup.model_dump()]

    def _build_record(self, name: str, spec: ModelSpec, setup: CostSetup, costs: Costs) -> CostRecord:
        return CostRecord(
            model=name,
            code_digest=spec.code_digest,
            build_digest=spec.build_digest,
            model_revision=spec.revision,
            runtime=self.runtime,
            setup=setup,
            costs=costs,
        )
