from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from leafbench.errors import LeafbenchError
from leafbench.utils.key_value_cache import KeyValueCache

ENTRIES = {b"key%d" % index: bytes([index]) * 300 * index for index in range(30)}


def write_and_read_entries(path):
    with closing(KeyValueCache(path)) as cache:
        for key, value in ENTRIES.items():
            cache.write(key, value)
        return {key: cache.read(key) for key in ENTRIES}


@pytest.mark.parametrize(
    "corrupt_bytes",
    [lambda content: content[:9000], lambda content: content[9:], lambda content: content.replace(b"\7\7", b"\0\0")],
)
def test_key_value_cache_never_returns_corrupt_value_and_recovers(tmp_path, corrupt_bytes):
    path = tmp_path / "cache.sqlite"
    write_and_read_entries(path)
    path.write_bytes(corrupt_bytes(path.read_bytes()))
    with closing(KeyValueCache(path)) as cache:
        assert cache.read(b"key7") is None
        assert all(cache.read(key) in (None, value) for key, value in ENTRIES.items())
    assert write_and_read_entries(path) == ENTRIES


def test_key_value_cache_supports_concurrent_connections(tmp_path):
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(write_and_read_entries, [tmp_path / "cache.sqlite"] * 4)) == [ENTRIES] * 4


def test_key_value_cache_names_remedy_for_unusable_path(tmp_path):
    with pytest.raises(LeafbenchError, match="LEAFBENCH_CACHE"):
        KeyValueCache(tmp_path).read(b"key")
