"""Turns the arguments of `predict` (paths, encoded bytes, PIL images and arrays) into decodable images."""

import io
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from PIL.ImageFile import ImageFile

from ..data.containers import DirectoryContainer, is_image_candidate
from ..data.decoding import (
    PILLOW_FORMATS,
    Pixels,
    UnreadableImageError,
    convert_image,
    decode_image,
    translate_decoding_errors,
)
from ..data.sample_conversion import convert_integer_samples, scale_to_8_bit
from ..errors import LeafbenchError
from ..utils.filesystem import PathLike

type ImageArgument = PathLike | bytes | bytearray | memoryview | IO[bytes] | Image.Image | NDArray[Any]

_CHANNEL_COUNTS = (1, 3, 4)
_MAX_INTEGER_SAMPLE = 2**16 - 1


class ImageInput(NamedTuple):
    # A file's path, or the expression that selects the image from the argument, such as images[2].
    name: str
    source: Path | bytes | Image.Image | NDArray[Any] | UnreadableImageError

    def copy_source(self) -> "ImageInput":
        """Return an input that another thread can decode, even if an iterator reuses its buffer for the next frame."""
        if isinstance(self.source, Image.Image):
            try:
                return self._replace(source=_read_pillow_image(self.source))
            except UnreadableImageError as error:
                return self._replace(source=error)
        return self._replace(source=self.source.copy()) if isinstance(self.source, np.ndarray) else self

    def try_decode(self, size: int) -> Pixels | UnreadableImageError:
        """Return the model's input, or the reason why the data is unreadable. Call `copy_source` first."""
        source = self.source
        if isinstance(source, UnreadableImageError):
            return source
        try:
            if isinstance(source, Path):
                source = DirectoryContainer(source.parent).read(source.name)
            elif isinstance(source, np.ndarray):
                source = _convert_array(source, self.name)
            return decode_image(source, size) if isinstance(source, bytes) else convert_image(source, size)
        except UnreadableImageError as error:
            return error


def iterate_image_inputs(images: object, name: str = "images") -> Iterator[ImageInput]:
    """Yield each image in `images`, expanding directories, iterables and batches. `name` is its name in messages."""
    if isinstance(images, str | os.PathLike):
        yield from (ImageInput(str(path), path) for path in _list_image_files(Path(images).expanduser()))
    elif isinstance(images, bytes | bytearray | memoryview):
        yield ImageInput(name, bytes(images))
    elif isinstance(images, Image.Image):
        yield ImageInput(name, images)
    elif hasattr(images, "read") and not isinstance(images, io.TextIOBase):
        yield ImageInput(name, images.read())
    elif (array := _to_numeric_array(images, name)) is not None and array.ndim != 4:
        yield ImageInput(name, _move_channels_last(array, name))
    elif isinstance(images, Iterable):
        for index, item in enumerate(images):
            yield from iterate_image_inputs(item, f"{name}[{index}]")
    else:
        raise LeafbenchError(
            f"{name} has the type {type(images).__name__}. Pass a path, the bytes of an image file, a PIL image, "
            "an array, or a list of these."
        )


def _list_image_files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    return [path / name for name in DirectoryContainer(path).names if is_image_candidate(name)]


def _read_pillow_image(image: Image.Image) -> bytes | Image.Image:
    """Return the file's bytes if Pillow has not decoded them yet, or else a copy of the image.

    Decoding the bytes gives exactly the file's result: a large JPEG is decoded at a reduced scale, and Pillow alone
    would drop the low bytes of 16-bit color.
    """
    with translate_decoding_errors():
        if isinstance(image, ImageFile) and image.tile:
            if image.fp is None:
                raise UnreadableImageError("the PIL image's file was closed before its pixels were loaded")
            if image.format in (*PILLOW_FORMATS, "MPO") and image.tell() == 0:
                image.fp.seek(0)
                return image.fp.read()
        if not image.width * image.height:
            raise UnreadableImageError("the PIL image has no pixels")
        return image.copy()


def _to_numeric_array(value: object, name: str) -> NDArray[Any] | None:
    """Return an array or a tensor as a NumPy array, and None for other values, such as a column of paths."""
    if not hasattr(value, "__array__"):
        return None
    try:
        array = np.asarray(value)
    except (TypeError, RuntimeError) as error:
        raise LeafbenchError(f"{name} cannot be converted to a NumPy array: {error}") from error
    return array if array.dtype.kind in "biuf" else None


def _move_channels_last(array: NDArray[Any], name: str) -> NDArray[Any]:
    """Return `array` as H x W, H x W x 3 or H x W x 4."""
    if array.size and array.ndim == 2:
        return array
    if array.size and array.ndim == 3:
        is_channels_first, is_channels_last = array.shape[0] in (1, 3), array.shape[2] in _CHANNEL_COUNTS
        if is_channels_first != is_channels_last:
            array = array.transpose(1, 2, 0) if is_channels_first else array
            return array[..., 0] if array.shape[2] == 1 else array
    raise LeafbenchError(
        f"{name} has the shape {array.shape}, which does not identify a channel axis. Pass H x W, H x W x C with 1, 3 "
        "or 4 channels, C x H x W with 1 or 3, or a four-dimensional batch. Pass an encoded file as bytes."
    )


def _convert_array(array: NDArray[Any], name: str) -> Image.Image:
    if array.dtype == np.uint8:
        return Image.fromarray(array)
    minimum, maximum = array.min(), array.max()
    if array.dtype.kind in "iu":
        if minimum >= 0 and maximum <= _MAX_INTEGER_SAMPLE:
            return convert_integer_samples(array)
    # The tolerance is half of an 8-bit level, for the rounding errors of interpolation.
    elif minimum >= -0.5 / 255 and maximum <= 1 + 0.5 / 255:
        return scale_to_8_bit(array, 1)
    raise LeafbenchError(
        f"{name} has {array.dtype} values from {minimum:g} to {maximum:g}. Pass floats in [0, 1], uint8 or uint16, "
        "without normalization: the model normalizes its input."
    )
