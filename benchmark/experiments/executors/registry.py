"""The registry of executors."""

from collections.abc import Callable

from .base import ExecutionContext, Executor
from .local import LocalExecutor
from .processes import ProcessExecutor
from .ray_cluster import RayExecutor

EXECUTORS: dict[str, Callable[[ExecutionContext], Executor]] = {
    "local": LocalExecutor,
    "processes": ProcessExecutor,
    "ray": RayExecutor,
}


def create_executor(context: ExecutionContext) -> Executor:
    name = "ray" if context.options.cluster else "processes" if context.schedule.job_count > 1 else "local"
    return EXECUTORS[name](context)
