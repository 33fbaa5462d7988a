"""Executes runs sequentially in the current process."""

import logging
from collections.abc import Iterator

from ...runtime.device import resolve_device
from ...storage.run_store import RunStore
from ..run import try_execute_run
from ..run_spec import RunSpec
from .base import ExecutionContext

logger = logging.getLogger(__name__)


class LocalExecutor:
    def __init__(self, context: ExecutionContext) -> None:
        self.device = resolve_device(context.options.device)

    def execute_runs(self, runs: list[RunSpec], store: RunStore) -> Iterator[RunSpec]:
        for number, spec in enumerate(runs, start=1):
            logger.info(f"[{number}/{len(runs)}] {spec.label}")
            try_execute_run(spec, spec.get_directory(store), self.device)
            yield spec

    def close(self) -> None:
        pass
