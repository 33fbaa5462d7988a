"""Tuning of glibc's allocator."""

import ctypes
import platform
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_MMAP_MAX = -1, -3, -4
_RETAINING_OPTIONS = {_M_MMAP_MAX: 0, _M_TRIM_THRESHOLD: -1}
# mallopt has no getter and ends glibc's dynamic thresholds, so these are the values at which they level off.
_DEFAULT_OPTIONS = {_M_MMAP_MAX: 65_536, _M_MMAP_THRESHOLD: 2**25, _M_TRIM_THRESHOLD: 2**26}


@contextmanager
def retain_freed_memory() -> Iterator[None]:
    """Keep freed blocks in the process, so that each step does not page-fault its activations in again.

    The setting is process-wide, so only entry points use this, and it must not be nested.
    """
    _set_malloc_options(_RETAINING_OPTIONS)
    try:
        yield
    finally:
        _set_malloc_options(_DEFAULT_OPTIONS)
        release_freed_memory()


def call_retaining_memory[**Parameters, Result](
    function: Callable[Parameters, Result], *arguments: Parameters.args, **keywords: Parameters.kwargs
) -> Result:
    with retain_freed_memory():
        return function(*arguments, **keywords)


def release_freed_memory() -> None:
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def _set_malloc_options(options: dict[int, int]) -> None:
    if platform.libc_ver()[0] == "glibc":
        for parameter, value in options.items():
            ctypes.CDLL(None).mallopt(parameter, value)
