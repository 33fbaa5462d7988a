"""A parallel map and a semaphore, both for bounding memory."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from threading import Condition

from joblib import cpu_count


def map_in_threads[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], thread_count: int | None = None, prefetch_count: int = 16
) -> Iterator[Result]:
    """Yield results in order, at most `prefetch_count` items per thread ahead of the consumer.

    joblib's generator dispatches on completion, so it would buffer a whole epoch for a slow consumer.
    """
    thread_count = thread_count or min(16, cpu_count())
    futures: deque[Future[Result]] = deque()
    pool = ThreadPoolExecutor(thread_count)
    try:
        for item in items:
            futures.append(pool.submit(function, item))
            if len(futures) > thread_count * prefetch_count:
                yield futures.popleft().result()
        while futures:
            yield futures.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


class WeightedSemaphore:
    """Limits the total weight that threads hold at one time to `capacity`."""

    def __init__(self, capacity: int) -> None:
        self._capacity = self._available = capacity
        self._condition = Condition()

    @contextmanager
    def acquire(self, weight: int) -> Iterator[None]:
        """Block until `weight` is available, and hold it. A weight above the capacity takes the whole capacity."""
        weight = min(weight, self._capacity)
        with self._condition:
            self._condition.wait_for(lambda: self._available >= weight)
            self._available -= weight
        try:
            yield
        finally:
            with self._condition:
                self._available += weight
                self._condition.notify_all()
