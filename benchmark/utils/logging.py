"""Log output and progress reporting on stderr."""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

PROGRESS_LOG_INTERVAL_SECONDS = 30

logger = logging.getLogger(__name__)
_shows_progress_bars = ContextVar("shows_progress_bars", default=True)


def disable_progress_bars() -> None:
    """Log progress instead of drawing it, in a process that shares its terminal with others."""
    _shows_progress_bars.set(False)


@contextmanager
def log_to_stderr() -> Iterator[None]:
    """Print INFO messages to stderr within the context, unless the caller has configured logging for them."""
    package_logger = logging.getLogger("leafbench")
    if package_logger.level or package_logger.handlers or package_logger.isEnabledFor(logging.INFO):
        yield
        return
    handler, propagate = logging.StreamHandler(), package_logger.propagate
    package_logger.addHandler(handler)
    package_logger.setLevel(logging.INFO)
    package_logger.propagate = False
    try:
        yield
    finally:
        package_logger.removeHandler(handler)
        package_logger.setLevel(logging.NOTSET)
        package_logger.propagate = propagate


@contextmanager
def track_progress(label: str, total: int | None) -> Iterator[Callable[[int], None]]:
    """Yield a function that advances a progress bar on a terminal, and logs periodically elsewhere."""
    if _shows_progress_bars.get() and sys.stderr.isatty() and logger.isEnabledFor(logging.INFO):
        columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn()
        with Progress(*columns, TimeRemainingColumn(), console=Console(stderr=True), transient=True) as bar:
            task = bar.add_task(label, total=total)
            yield lambda amount: bar.advance(task, amount)
        return
    completed, last_log_time = 0, time.monotonic()

    def advance(amount: int) -> None:
        nonlocal completed, last_log_time
        completed += amount
        if time.monotonic() - last_log_time > PROGRESS_LOG_INTERVAL_SECONDS:
            last_log_time = time.monotonic()
            logger.info(f"  {label}: {completed / total:.0%}" if total else f"  {label}: {completed:,}")

    yield advance
