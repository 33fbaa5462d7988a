"""A cache of timings that all output directories on one machine share."""

import platform
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress

from pydantic import BaseModel, ValidationError

from ..utils.filesystem import get_cache_directory
from ..utils.hashing import hash_json
from ..utils.key_value_cache import KeyValueCache

# Below this `cpu_utilization`, another process preempted the measurement, and its result must not outlive the study.
MIN_CPU_UTILIZATION = 0.9


def read_measurement[Measurement: BaseModel](kind: type[Measurement], key: object) -> Measurement | None:
    """Return the measurement that was written for `key`, which is any JSON value, or None."""
    with _open_cache() as cache, suppress(ValidationError):
        return kind.model_validate_json(cache.read(_hash_key(kind, key)) or b"")
    return None


def write_measurement(measurement: BaseModel, key: object, cpu_utilization: float) -> None:
    if cpu_utilization >= MIN_CPU_UTILIZATION:
        with _open_cache() as cache:
            cache.write(_hash_key(type(measurement), key), measurement.model_dump_json().encode())


@contextmanager
def _open_cache() -> Iterator[KeyValueCache]:
    with closing(KeyValueCache(get_cache_directory("timings") / "timings.sqlite")) as cache:
        yield cache


def _hash_key(kind: type, key: object) -> bytes:
    # Machines that share a home directory share the cache.
    return hash_json([platform.node(), kind.__name__, key]).encode()
