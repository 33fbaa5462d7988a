from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

from leafbench.utils.filesystem import write_atomically


def test_write_atomically_supports_concurrent_writers_of_one_path(tmp_path):
    path, contents, barrier = tmp_path / "record", [b"first" * 100, b"second"], Barrier(2, timeout=30)

    def write(content):
        with write_atomically(path) as temporary_path:
            temporary_path.write_bytes(content)
            # Both writers have written, and neither has renamed.
            barrier.wait()
            assert temporary_path.read_bytes() == content

    with ThreadPoolExecutor(2) as executor:
        list(executor.map(write, contents))
    assert path.read_bytes() in contents
    assert list(tmp_path.iterdir()) == [path]
