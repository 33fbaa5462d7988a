"""Parallel execution of pure-Python tasks whose inputs are too costly to pickle."""

import gc
import os
import sys
import warnings
from collections.abc import Callable, Sequence

from joblib import cpu_count

MAX_PROCESS_COUNT = 8

Task = Callable[[], object]


def run_in_forks(tasks: Sequence[Task]) -> None:
    """Run `tasks`, on Linux in several processes. Each must be repeatable, write only files, and not use torch."""
    process_count = min(cpu_count(), MAX_PROCESS_COUNT, len(tasks)) if sys.platform == "linux" else 1
    children = {_fork_child(shard := tasks[index::process_count]): shard for index in range(1, process_count)}
    try:
        _run_tasks(tasks[:: max(1, process_count)])
    finally:
        failed_shards = [shard for child_id, shard in children.items() if os.waitpid(child_id, 0)[1]]
    # Repeating a failed child's tasks raises its exception in this process.
    for shard in failed_shards:
        _run_tasks(shard)


def _fork_child(tasks: Sequence[Task]) -> int:
    # Python warns about torch's idle threads, which hold no lock that the tasks need.
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        if child_id := os.fork():
            return child_id
    try:
        # A collection could free a CUDA tensor, which is invalid in a fork.
        gc.disable()
        _run_tasks(tasks)
        os._exit(0)
    finally:
        os._exit(1)


def _run_tasks(tasks: Sequence[Task]) -> None:
    for task in tasks:
        task()
