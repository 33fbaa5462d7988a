"""Caches keypoint features, pair verdicts and groups by content digest, for all data sets and image sizes."""

import struct
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from ...utils.filesystem import get_cache_directory
from ...utils.key_value_cache import KeyValueCache
from ..decoding import Pixels
from .geometric_verification import Verdict
from .keypoints import CODE_DTYPE, KEYPOINT_DTYPE, ImageFeatures, extract_features

# Increment whenever the decoder, the perceptual hash or any module of this package changes its results.
CACHE_VERSION = 1
_FEATURE_HEADER = struct.Struct("<3I")


class KeypointCache(KeyValueCache):
    """In each `load_` method, `decode_gray` returns the image of `digest`, and is called only on a cache miss."""

    def __init__(self) -> None:
        super().__init__(get_cache_directory(f"keypoints-{CACHE_VERSION}") / "cache.sqlite")

    def has_image(self, digest: bytes) -> bool:
        return self.read(b"codes" + digest) is not None

    def load_codes(self, digest: bytes, decode_gray: Callable[[], Pixels]) -> NDArray[np.void]:
        content = self.read(b"codes" + digest)
        return self.add_image(digest, decode_gray())[1] if content is None else np.frombuffer(content, CODE_DTYPE)

    def load_features(self, digest: bytes, decode_gray: Callable[[], Pixels]) -> ImageFeatures:
        if (content := self.read(b"features" + digest)) is None:
            return self.add_image(digest, decode_gray())[0]
        keypoint_count, height, width = _FEATURE_HEADER.unpack_from(content)
        keypoints = np.frombuffer(content, KEYPOINT_DTYPE, keypoint_count, _FEATURE_HEADER.size)
        thumbnail = np.frombuffer(content, np.uint8, offset=_FEATURE_HEADER.size + keypoints.nbytes)
        return ImageFeatures(keypoints, thumbnail.reshape(height, width))

    def read_verdict(self, first_digest: bytes, second_digest: bytes) -> Verdict | None:
        content = self.read(b"verdict" + first_digest + second_digest)
        return None if content is None else Verdict(content[0])

    def write_verdict(self, first_digest: bytes, second_digest: bytes, verdict: Verdict) -> None:
        self.write(b"verdict" + first_digest + second_digest, bytes([verdict]))

    def add_image(self, digest: bytes, gray: Pixels) -> tuple[ImageFeatures, NDArray[np.void]]:
        """Extract, cache and return the features and search codes of `gray`."""
        features, codes = extract_features(gray)
        header = _FEATURE_HEADER.pack(len(features.keypoints), *features.thumbnail.shape)
        self.write(b"features" + digest, header + features.keypoints.tobytes() + features.thumbnail.tobytes())
        self.write(b"codes" + digest, codes.tobytes())
        return features, codes
