"""Executes several runs at a time on one device, each in a new process."""

import logging
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import replace
from functools import partial
from itertools import count

from ...runtime.allocator import call_retaining_memory
from ...runtime.device import get_free_memory, resolve_device
from ...runtime.worker_pool import WorkerError
from ...storage.run_store import RunStore
from ...utils.concurrency import WeightedSemaphore
from ...utils.formatting import strip_absolute_paths
from ..run import try_execute_run
from ..run_spec import RunSpec
from ..scheduling import get_thread_count
from .base import ExecutionContext

logger = logging.getLogger(__name__)


class ProcessExecutor:
    def __init__(self, context: ExecutionContext) -> None:
        self.pool, self.schedule = context.pool, context.schedule
        self.device = resolve_device(context.options.device)
        self.thread_count = get_thread_count(self.schedule.job_count)
        self._threads = ThreadPoolExecutor(self.schedule.job_count)

    def execute_runs(self, runs: list[RunSpec], store: RunStore) -> Iterator[RunSpec]:
        """Start the longest runs first, and no more of them than the free memory holds."""
        free_memory, numbers = WeightedSemaphore(get_free_memory(self.device)), count(1)

        def execute_concurrently(spec: RunSpec) -> bool:
            with free_memory.acquire(self.schedule.memory_bytes_by_name.get(spec.name, 0)):
                logger.info(f"[{next(numbers)}/{len(runs)}] {spec.label}")
                return self._execute_run(spec, store)

        longest_first = sorted(runs, key=lambda spec: -self.schedule.seconds_by_name.get(spec.name, 0))
        futures = {self._threads.submit(execute_concurrently, spec): spec for spec in longest_first}
        yield from (futures[future] for future in as_completed(futures) if not future.result())
        for spec in (spec for future, spec in futures.items() if future.result()):
            logger.info(f"Retrying {spec.label} alone: other runs may have exhausted the memory.")
            self._execute_run(spec, store)
            yield spec

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)

    def _execute_run(self, spec: RunSpec, store: RunStore) -> bool:
        """Return whether the run may have failed for lack of memory."""
        directory = spec.get_directory(store)
        concurrent_spec = replace(spec, job_count=self.schedule.job_count)
        execute = partial(call_retaining_memory, try_execute_run, concurrent_spec, directory, self.device)
        try:
            return self.pool.call(execute, self.thread_count, log_prefix=f"  {spec.label}: ")
        except WorkerError as error:
            directory.write_failure(strip_absolute_paths(str(error)))
            return True
