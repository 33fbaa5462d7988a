"""A disk cache of decoded images, in two append-only files outside the data directory.

Row n of the file `pixels` belongs to record n of the file `index`. An image whose row or record fails its CRC is
decoded again.
"""

import logging
import os
import pickle
import zlib
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from ..errors import LeafbenchError
from ..utils.concurrency import map_in_threads
from ..utils.filesystem import check_disk_space, get_cache_directory, lock_directory
from ..utils.hashing import append_checksum, hash_bytes, hash_json, verify_and_strip_checksum
from ..utils.logging import track_progress
from .containers import Container
from .decoding import Pixels, UnreadableImageError, decode_gray, decode_image, decode_with_thumbnail
from .perceptual_hash import SIGNATURE_DTYPE, compute_signature
from .splits import Indices

logger = logging.getLogger(__name__)

# Increment whenever the decoder's output or RECORD_DTYPE changes.
CACHE_VERSION = 2
RECORD_DTYPE = np.dtype(
    [("key", "V16"), ("digest", "V16"), ("signature", SIGNATURE_DTYPE), ("pixels_crc", "<u4"), ("record_crc", "<u4")]
)


class KeypointStore(Protocol):
    def has_image(self, digest: bytes) -> bool: ...

    def add_image(self, digest: bytes, gray: Pixels) -> object: ...


class _CacheEntry(NamedTuple):
    pixels: Pixels
    # The fields of RECORD_DTYPE between `key` and `record_crc`.
    record_body: bytes


class ImageCache:
    """The files `names` of `container`, decoded to `size` x `size` pixels.

    The attributes `names`, `digests` and `signatures` cover the readable files, in the order of `read`'s indices.
    `unreadable` maps the name of every other file to the reason. Each decoded file is added to `keypoint_cache`, so
    that keypoint detection needs no second decode.
    """

    def __init__(
        self,
        container: Container,
        names: Sequence[str],
        size: int,
        cache_directory: Path | None = None,
        keypoint_cache: KeypointStore | None = None,
    ) -> None:
        self.container, self.size = container, size
        self._row_bytes = 3 * size * size
        cache_directory = cache_directory or get_cache_directory(f"images-{CACHE_VERSION}")
        self._directory = cache_directory / f"{hash_json(str(container.location.resolve()))}-{size}"
        self._index_path, self._pixels_path = self._directory / "index", self._directory / "pixels"
        self.unreadable: dict[str, str] = {}
        key_by_name = {
            name: hash_bytes(f"{name}\0{container.get_change_token(name)}".encode(errors="backslashreplace"))
            for name in names
        }
        with lock_directory(self._directory):
            self._truncate_incomplete_rows()
            row_by_key = self._read_index()
            missing_keys = {name: key for name, key in key_by_name.items() if key not in row_by_key}
            row_by_key |= self._append_images(missing_keys, keypoint_cache)
            self.names = [name for name in names if name not in self.unreadable]
            self._rows = np.array([row_by_key[key_by_name[name]] for name in self.names], dtype=np.int64)
            self._records = np.fromfile(self._index_path, RECORD_DTYPE)[self._rows]
        self.digests: list[bytes] = self._records["digest"].tolist()
        self.signatures: NDArray[Any] = self._records["signature"]

    def __getstate__(self) -> dict[str, Any]:
        """Defer opening the container in a worker process, which needs it only to repair a row."""
        state = vars(self) | {"_pickled_container": pickle.dumps(self.container)}
        del state["container"]
        return state

    @cached_property
    def container(self) -> Container:
        container: Container = pickle.loads(vars(self)["_pickled_container"])
        return container

    def read(self, indices: Indices) -> Pixels:
        """Return the images at `indices`, with shape (len(indices), size, size, 3). Repairs corrupt rows."""
        batch = np.empty((len(indices), self.size, self.size, 3), np.uint8)
        # Unlike a memory map, explicit reads keep the resident set size independent of the file size.
        with self._pixels_path.open("r+b", buffering=0) as file:
            for image, index in zip(batch, indices.tolist(), strict=True):
                offset = file.seek(int(self._rows[index]) * self._row_bytes)
                is_complete = file.readinto(image.data) == image.nbytes
                if not is_complete or zlib.crc32(image.data) != self._records["pixels_crc"][index]:
                    image[:] = decode_image(self._read_original(index), self.size)
                    file.seek(offset)
                    file.write(image.data)
        return batch

    def decode_original(self, index: int, size: int) -> Pixels:
        return decode_image(self._read_original(index), size)

    def decode_gray(self, index: int) -> Pixels:
        """Return the grayscale image for keypoint detection, decoded from the original file."""
        return decode_gray(self._read_original(index))

    def _read_original(self, index: int) -> bytes:
        name = self.names[index]
        with suppress(UnreadableImageError):
            if hash_bytes(content := self.container.read(name)) == self.digests[index]:
                return content
        raise LeafbenchError(f"The cache entry of {name} is corrupt, and the file has changed. Rerun the command.")

    def _truncate_incomplete_rows(self) -> None:
        """Create both files, or truncate them to the same row count, which a crash may have left unequal."""
        row_bytes_by_path = {self._index_path: RECORD_DTYPE.itemsize, self._pixels_path: self._row_bytes}
        for path in row_bytes_by_path:
            path.touch()
        row_count = min(path.stat().st_size // row_bytes for path, row_bytes in row_bytes_by_path.items())
        for path, row_bytes in row_bytes_by_path.items():
            os.truncate(path, row_count * row_bytes)

    def _read_index(self) -> dict[bytes, int]:
        """Return the row of each key whose record has a valid CRC."""
        key_bytes = RECORD_DTYPE["key"].itemsize
        with self._index_path.open("rb") as file:
            records = iter(lambda: file.read(RECORD_DTYPE.itemsize), b"")
            return {record[:key_bytes]: row for row, record in enumerate(records) if verify_and_strip_checksum(record)}

    def _append_images(self, key_by_name: dict[str, bytes], keypoint_cache: KeypointStore | None) -> dict[bytes, int]:
        """Decode and append the named files, and return the row of each new key. Failures go to `unreadable`."""
        image_count = len(key_by_name)
        check_disk_space(self._directory, image_count * (self._row_bytes + RECORD_DTYPE.itemsize), "decoded images")
        if image_count > 1000:
            logger.info(f"Decoding {image_count:,} images into the cache.")
        row_by_key = {}
        with (
            self._pixels_path.open("ab") as pixels_file,
            self._index_path.open("ab") as index_file,
            track_progress("Decoding", image_count) as advance_progress,
            # After a small matrix product in a worker thread, BLAS threads would spin on the other workers' cores.
            threadpool_limits(1, "blas"),
        ):
            results = map_in_threads(partial(self._try_build_entry, keypoint_cache=keypoint_cache), list(key_by_name))
            for (name, key), result in zip(key_by_name.items(), results, strict=True):
                if isinstance(result, UnreadableImageError):
                    self.unreadable[name] = str(result)
                else:
                    row_by_key[key] = index_file.tell() // RECORD_DTYPE.itemsize
                    pixels_file.write(result.pixels.data)
                    index_file.write(append_checksum(key + result.record_body))
                advance_progress(1)
        return row_by_key

    def _try_build_entry(self, name: str, keypoint_cache: KeypointStore | None) -> _CacheEntry | UnreadableImageError:
        """Return the entry of file `name`, or the error, because raising it would cancel the parallel map."""
        try:
            digest = hash_bytes(content := self.container.read(name))
            include_gray = keypoint_cache is not None and not keypoint_cache.has_image(digest)
            pixels, thumbnail, gray = decode_with_thumbnail(content, self.size, include_gray)
        except UnreadableImageError as error:
            # A new exception has no traceback, which would keep the file's content in memory.
            return UnreadableImageError(*error.args)
        if keypoint_cache and gray is not None:
            keypoint_cache.add_image(digest, gray)
        pixels_crc = zlib.crc32(pixels.data).to_bytes(4, "little")
        return _CacheEntry(pixels, digest + compute_signature(thumbnail) + pixels_crc)
