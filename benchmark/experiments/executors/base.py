"""The interface of an executor."""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

from ...config.run_options import RunOptions
from ...runtime.worker_pool import WorkerPool
from ...storage.run_store import RunStore
from ..run_spec import RunSpec
from ..scheduling import Schedule


class ExecutionContext(NamedTuple):
    options: RunOptions
    schedule: Schedule
    pool: WorkerPool


class Executor(Protocol):
    def execute_runs(self, runs: list[RunSpec], store: RunStore) -> Iterator[RunSpec]:
        """Write each run's result or failure to `store`, and yield the runs as they end."""

    def close(self) -> None:
        """Release what earlier calls have acquired."""
