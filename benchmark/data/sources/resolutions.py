"""Samples the resolutions of a data set's images, which reveal a resized copy."""

from contextlib import suppress

from PIL import Image

from ..decoding import UnreadableImageError, open_image
from ..layouts.manifest import Manifest

_SAMPLE_COUNT = 20


def sample_resolutions(manifest: Manifest) -> set[tuple[int, int]]:
    """Return the distinct (width, height) of the readable images in an evenly spaced sample."""
    resolutions = set()
    for sample in manifest.samples[:: max(1, len(manifest.samples) // _SAMPLE_COUNT)]:
        with suppress(UnreadableImageError, OSError, Image.DecompressionBombError):
            resolutions.add(open_image(manifest.container.read(sample.name)).size)
    return resolutions
