import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pytest
from dataset_helpers import TRAIN_TEST_FILES, prepare_custom_dataset
from factories import create_image, encode_image, write_file, write_files
from threadpoolctl import ThreadpoolController

from leafbench.data import decoding, image_cache
from leafbench.data.containers import DirectoryContainer
from leafbench.data.decoding import decode_image, decode_with_thumbnail
from leafbench.data.duplicates.keypoint_cache import KeypointCache


def read_cache_contents(dataset_directory, cache_directory):
    cache = image_cache.ImageCache(DirectoryContainer(dataset_directory), list(TRAIN_TEST_FILES), 32, cache_directory)
    return cache.read(np.arange(len(TRAIN_TEST_FILES))).tobytes(), cache.digests, cache.signatures.tobytes()


def test_image_cache_and_fingerprint_track_file_changes(tmp_path, monkeypatch):
    decode_calls = []

    def record_decode(*arguments):
        decode_calls.append(arguments)
        return decode_with_thumbnail(*arguments)

    monkeypatch.setattr(image_cache, "decode_with_thumbnail", record_decode)
    write_files(tmp_path, TRAIN_TEST_FILES)
    path = write_file(tmp_path / "train/rust/x.bmp", encode_image(create_image(1), "BMP"))
    fingerprints = [prepare_custom_dataset(tmp_path).dataset.fingerprint]

    def reload_dataset(expected_decode_count):
        decode_calls.clear()
        dataset = prepare_custom_dataset(tmp_path).dataset
        assert len(decode_calls) == expected_decode_count
        fingerprints.append(dataset.fingerprint)
        return dataset

    reload_dataset(0)
    # Replace the content but preserve the size and mtime, as restoring a backup does.
    stat_result = path.stat()
    write_file(path, encode_image(create_image(2), "BMP"))
    os.utime(path, ns=(stat_result.st_atime_ns, stat_result.st_mtime_ns))
    dataset = reload_dataset(1)
    (pixels,) = dataset.images.read(np.array([dataset.paths.index("train/rust/x.bmp")]))
    np.testing.assert_array_equal(pixels, decode_image(path.read_bytes(), 32))
    path.rename(tmp_path / "train/scab/x.bmp")
    reload_dataset(1)
    write_file(tmp_path / "train/scab/new.png", encode_image(create_image(3)))
    reload_dataset(1)
    assert fingerprints[0] == fingerprints[1] and len(set(fingerprints)) == 4


@pytest.mark.parametrize("file_name", ["index", "pixels"])
@pytest.mark.parametrize(
    "corrupt_bytes",
    [lambda data: data[:5000] + bytes(3000) + data[8000:], lambda data: data[:7777], lambda data: data[9:] + b"x"],
    ids=["zeroed", "truncated", "shifted"],
)
def test_image_cache_recovers_from_corruption(tmp_path, file_name, corrupt_bytes):
    dataset_directory = write_files(tmp_path / "data", TRAIN_TEST_FILES)
    expected = read_cache_contents(dataset_directory, tmp_path / "cache")
    (path,) = tmp_path.glob(f"cache/*/{file_name}")
    write_file(path, corrupt_bytes(path.read_bytes()))
    assert read_cache_contents(dataset_directory, tmp_path / "cache") == expected


def test_image_cache_supports_concurrent_writers(tmp_path):
    dataset_directory = write_files(tmp_path / "data", TRAIN_TEST_FILES)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(read_cache_contents, [dataset_directory] * 4, [tmp_path / "cache"] * 4))
    assert results == [read_cache_contents(dataset_directory, tmp_path / "other")] * 4
    (index_path,) = tmp_path.glob("cache/*/index")
    assert index_path.stat().st_size == len(TRAIN_TEST_FILES) * image_cache.RECORD_DTYPE.itemsize


def test_image_cache_limits_blas_threads_while_decoding(tmp_path):
    thread_counts = set()

    def record_thread_counts(*_):
        thread_counts.update(pool["num_threads"] for pool in controller.info())

    controller = ThreadpoolController().select(user_api="blas")
    container = DirectoryContainer(write_files(tmp_path / "data", TRAIN_TEST_FILES))
    keypoint_cache = SimpleNamespace(has_image=lambda _: False, add_image=record_thread_counts)
    with controller.limit(limits=2):
        image_cache.ImageCache(container, list(TRAIN_TEST_FILES), 32, tmp_path / "cache", keypoint_cache)
    assert thread_counts == {1}


def test_second_image_size_computes_no_grayscale_images(tmp_path, monkeypatch):
    write_files(tmp_path, TRAIN_TEST_FILES)
    container, names = DirectoryContainer(tmp_path), list(TRAIN_TEST_FILES)
    with closing(KeypointCache()) as keypoint_cache:
        first = image_cache.ImageCache(container, names, 32, keypoint_cache=keypoint_cache)
        assert all(map(keypoint_cache.has_image, first.digests))
        monkeypatch.delattr(decoding, "_resize_to_gray")
        second = image_cache.ImageCache(container, names, 48, keypoint_cache=keypoint_cache)
    assert second.signatures.tobytes() == first.signatures.tobytes()
