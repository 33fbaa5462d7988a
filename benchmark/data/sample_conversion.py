"""Converts decoded images to opaque 8-bit samples, one horizontal strip at a time so that no full copy is made."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from PIL.ImageFile import ImageFile

STRIP_PIXELS = 2**20
# Cameras store unscaled 12-bit values in 16-bit files, and converters do the same with 8-bit values.
_WHITE_LEVELS = (2**8 - 1, 2**12 - 1, 2**16 - 1)
_MAX_SAMPLE_VALUE_TAG = 281

Box = tuple[int, int, int, int]
# Returns a box of an image in mode RGB, L or CMYK.
RegionReader = Callable[[Box], Image.Image]


def list_strips(size: tuple[int, int], row_multiple: int = 1) -> list[Box]:
    """Return boxes of about STRIP_PIXELS that tile an image. Each starts at a multiple of `row_multiple` rows."""
    width, height = size
    row_count = max(1, STRIP_PIXELS // width // row_multiple) * row_multiple
    return [(0, top, width, min(top + row_count, height)) for top in range(0, height, row_count)]


def has_16_bit_color(image: ImageFile) -> bool:
    """Return whether Pillow will keep only the high byte of each sample. Call it before `image.load()`."""
    return image.mode in ("RGB", "RGBA") and any(_get_raw_mode(tile.args)[-4:-1] == ";16" for tile in image.tile)


def select_low_bytes(image: ImageFile) -> ImageFile:
    """Make an unloaded image for which `has_16_bit_color` is true decode the low bytes, by swapping its byte order."""
    tiles = []
    for tile in image.tile:
        raw_mode = _get_raw_mode(tile.args)
        is_big_endian = raw_mode.endswith("B") or (raw_mode.endswith("N") and sys.byteorder == "big")
        raw_mode = raw_mode[:-1] + ("L" if is_big_endian else "B")
        tiles.append(tile._replace(args=(raw_mode, *tile.args[1:]) if isinstance(tile.args, tuple) else raw_mode))
    image.tile = tiles
    return image


def _get_raw_mode(decoder_arguments: Any) -> str:
    return str(decoder_arguments[0] if isinstance(decoder_arguments, tuple) else decoder_arguments)


def create_region_reader(image: Image.Image, open_low_bytes: Callable[[], Image.Image] | None) -> RegionReader | None:
    """Return the reader of the loaded `image`, or None if it needs no conversion.

    `open_low_bytes` is given for 16-bit color images.
    """
    if image.mode.startswith("I") or image.mode == "F":
        max_value = max(np.asarray(image.crop(box)).max() for box in list_strips(image.size))
        white_level = (1 if max_value <= 1 else 255) if image.mode == "F" else _find_white_level(image, max_value)
        return lambda box: scale_to_8_bit(np.asarray(image.crop(box)), white_level)
    if open_low_bytes:
        max_high_byte = max(np.asarray(image.crop(box))[..., :3].max() for box in list_strips(image.size))
        if (white_level := _find_white_level(image, 256 * int(max_high_byte))) < _WHITE_LEVELS[-1]:
            low_bytes = open_low_bytes()

            def read_region(box: Box) -> Image.Image:
                values = 256 * np.asarray(image.crop(box), np.uint16) + np.asarray(low_bytes.crop(box))
                return _convert_to_opaque(scale_to_8_bit(values, white_level))

            return read_region
    if image.has_transparency_data or image.mode not in ("RGB", "L", "CMYK"):
        return lambda box: _convert_to_opaque(image.crop(box))
    return None


def convert_integer_samples(values: NDArray[Any]) -> Image.Image:
    """Return H x W or H x W x C samples of up to 16 bits as the 8-bit image that a 16-bit file of them decodes to."""
    white_level = _find_white_level(None, int(np.atleast_3d(values)[..., :3].max()))
    if values.ndim == 3 and white_level == _WHITE_LEVELS[-1]:
        return Image.fromarray((values >> 8).astype(np.uint8))
    return scale_to_8_bit(values, white_level)


def _find_white_level(image: Image.Image | None, max_value: int) -> int:
    """Return the level that a TIFF file declares, or else the first of _WHITE_LEVELS that covers `max_value`."""
    declared_values = np.ravel(getattr(image, "tag_v2", {}).get(_MAX_SAMPLE_VALUE_TAG, ())).tolist()
    # Some writers store the image's own maximum in the tag. Only 2**n - 1 indicates a bit depth.
    declared_levels = [value for value in declared_values if value in {2**bits - 1 for bits in range(9, 17)}]
    return next((level for level in (*declared_levels, *_WHITE_LEVELS) if level >= max_value), _WHITE_LEVELS[-1])


def scale_to_8_bit(values: NDArray[Any], white_level: int) -> Image.Image:
    return Image.fromarray((values.astype(np.float32) * (255 / white_level)).round().clip(0, 255).astype(np.uint8))


def _convert_to_opaque(image: Image.Image) -> Image.Image:
    """Return `image` in mode RGB, with any transparency composited over white."""
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")
