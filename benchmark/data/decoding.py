"""The image decoder for training, evaluation and prediction."""

import io
import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageCms, UnidentifiedImageError
from PIL.ImageFile import ImageFile

from ..utils.concurrency import WeightedSemaphore
from .sample_conversion import RegionReader, create_region_reader, has_16_bit_color, list_strips, select_low_bytes

MAX_PIXELS = 250_000_000
PILLOW_FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "AVIF", "PPM", "JPEG2000")
THUMBNAIL_SIZE = 32
# The grayscale image for keypoint detection keeps its aspect ratio, and has at most this many pixels.
MAX_GRAY_PIXELS = 144**2
# All sizes up to this one use the same JPEG draft scale, so one decode yields both the image and its thumbnail.
_DRAFT_SIZE = 300
_REDUCING_GAP = 2
_TRANSPOSE_BY_EXIF_ORIENTATION = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

Pixels = NDArray[np.uint8]

# Bounds the pixels that all threads hold decoded, so that peak memory does not grow with the thread count.
_decoded_pixels = WeightedSemaphore(MAX_PIXELS)


class UnreadableImageError(Exception):
    """A file cannot be read or decoded. The message is the reason, without the file name."""


class _LoadedImage(NamedTuple):
    image: Image.Image
    # None if `image` is already opaque and has 8 bits per sample.
    read_region: RegionReader | None
    transpose: Image.Transpose | None
    icc_profile: bytes | None


@cache
def configure_pillow() -> None:
    """Raise Pillow's pixel limit to MAX_PIXELS, and its allocation block size. Both changes are process-wide."""
    # Pillow's default limit rejects 200-megapixel phone images. None means that the caller disabled the limit.
    Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS and max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)
    # glibc unmaps freed blocks of this size. It would keep the default 16 MiB blocks in each thread's own arena.
    Image.core.set_block_size(2**27)  # type: ignore[attr-defined]


def open_image(content: bytes) -> ImageFile:
    """Return a lazily loaded Pillow image; only the header is parsed."""
    configure_pillow()
    try:
        return Image.open(io.BytesIO(content), formats=PILLOW_FORMATS)
    except UnidentifiedImageError:
        # HEIF files start with an ISO base media `ftyp` box.
        if content[4:8] != b"ftyp":
            raise
    _register_heif_plugin()
    return Image.open(io.BytesIO(content), formats=["HEIF"])


@cache
def _register_heif_plugin() -> None:
    from pillow_heif import register_heif_opener

    register_heif_opener()


def decode_image(content: bytes, size: int) -> Pixels:
    """Return sRGB pixels of shape (size, size, 3), with the EXIF orientation applied."""
    with _load_image(content, max(_DRAFT_SIZE, size)) as loaded:
        return _resize_to_srgb(loaded, size)


def decode_with_thumbnail(content: bytes, size: int, include_gray: bool) -> tuple[Pixels, Pixels, Pixels | None]:
    """Return the image, its color thumbnail and, if `include_gray`, its grayscale image for keypoint detection.

    The last two, and therefore the split, are independent of `size`.
    """
    if size > _DRAFT_SIZE:
        return decode_image(content, size), *decode_with_thumbnail(content, THUMBNAIL_SIZE, include_gray)[1:]
    with _load_image(content, _DRAFT_SIZE) as loaded:
        pixels = _resize_to_srgb(loaded, size)
        thumbnail = pixels if size == THUMBNAIL_SIZE else _resize_to_srgb(loaded, THUMBNAIL_SIZE)
        return pixels, thumbnail, _resize_to_gray(loaded) if include_gray else None


def decode_gray(content: bytes) -> Pixels:
    """Return the grayscale image of `decode_with_thumbnail`."""
    with _load_image(content, _DRAFT_SIZE) as loaded:
        return _resize_to_gray(loaded)


def convert_image(image: Image.Image, size: int) -> Pixels:
    """Return the pixels that `decode_image` gives for a lossless file of `image`. `image` is not modified."""
    with translate_decoding_errors():
        return _resize_to_srgb(_describe_image(image, None), size)


@contextmanager
def translate_decoding_errors() -> Iterator[None]:
    """Raise Pillow's errors as UnreadableImageError."""
    try:
        yield
    except Image.DecompressionBombError as error:
        raise UnreadableImageError(f"image size exceeds the limit of {MAX_PIXELS // 10**6} megapixels") from error
    except UnidentifiedImageError as error:
        raise UnreadableImageError("not an image in a supported format") from error
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError) as error:
        raise UnreadableImageError(f"corrupt image data: {error}") from error


@contextmanager
def _load_image(content: bytes, draft_size: int) -> Iterator[_LoadedImage]:
    """Yield the image at full resolution, or a JPEG at `draft_size` or more. Failures raise UnreadableImageError."""
    if not content:
        raise UnreadableImageError("the file is empty")
    with translate_decoding_errors():
        image = open_image(content)
        if image.width * image.height > MAX_PIXELS:
            raise Image.DecompressionBombError
        # For HEIF, draft() would decode an embedded thumbnail instead of the image.
        if image.format in ("JPEG", "MPO"):
            image.draft(None, (draft_size, draft_size))
        is_16_bit_color = has_16_bit_color(image)
        # Closing frees the pixels, which must happen before the semaphore is released.
        with _decoded_pixels.acquire(image.width * image.height * (1 + is_16_bit_color)), ExitStack() as images:

            def open_low_bytes() -> Image.Image:
                return images.enter_context(closing(select_low_bytes(open_image(content))))

            images.enter_context(closing(image)).load()
            yield _describe_image(image, open_low_bytes if is_16_bit_color else None)


def _describe_image(image: Image.Image, open_low_bytes: Callable[[], Image.Image] | None) -> _LoadedImage:
    transpose = _TRANSPOSE_BY_EXIF_ORIENTATION.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    return _LoadedImage(image, create_region_reader(image, open_low_bytes), transpose, image.info.get("icc_profile"))


def _resize_image(image: Image.Image, read_region: RegionReader | None, size: tuple[int, int]) -> Image.Image:
    """Return `image` at `size`, converted by `read_region`. The pixels equal those from a converted full copy."""
    if read_region is None:
        return image.resize(size, Image.Resampling.BILINEAR, reducing_gap=_REDUCING_GAP)
    # These are the two steps of `reducing_gap`, the first of them applied to each strip.
    factor_x, factor_y = (max(1, old // (new * _REDUCING_GAP)) for old, new in zip(image.size, size, strict=True))
    width, height = image.width / factor_x, image.height / factor_y
    reduced = Image.new(read_region((0, 0, 1, 1)).mode, (math.ceil(width), math.ceil(height)))
    for box in list_strips(image.size, factor_y):
        reduced.paste(read_region(box).reduce((factor_x, factor_y)), (0, box[1] // factor_y))
    return reduced.resize(size, Image.Resampling.BILINEAR, box=(0, 0, width, height))


def _resize_to_srgb(loaded: _LoadedImage, size: int) -> Pixels:
    # Resize first, so that the transposition and the color conversion process fewer pixels.
    image = _resize_image(loaded.image, loaded.read_region, (size, size))
    if loaded.transpose is not None:
        image = image.transpose(loaded.transpose)
    if loaded.icc_profile and (transform := _build_srgb_transform(loaded.icc_profile, image.mode)):
        image = transform.apply(image)
    return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))


def _resize_to_gray(loaded: _LoadedImage) -> Pixels:
    scale = min(1, (MAX_GRAY_PIXELS / math.prod(loaded.image.size)) ** 0.5)
    width, height = (max(1, round(side * scale)) for side in loaded.image.size)
    read_region = loaded.read_region or loaded.image.crop
    image = _resize_image(loaded.image, lambda box: read_region(box).convert("L"), (width, height))
    return np.asarray(image if loaded.transpose is None else image.transpose(loaded.transpose))


@lru_cache(maxsize=32)
def _build_srgb_transform(icc_profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """Return the transform from `icc_profile` to sRGB, or None if the profile is already sRGB or is invalid."""
    try:
        source_profile = ImageCms.ImageCmsProfile(io.BytesIO(icc_profile))
        if "sRGB" in ImageCms.getProfileDescription(source_profile):
            return None
        # NOCACHE makes the transform thread-safe.
        return ImageCms.buildTransform(
            source_profile, ImageCms.createProfile("sRGB"), mode, "RGB", flags=ImageCms.Flags.NOCACHE
        )
    except (OSError, ImageCms.PyCMSError):
        # Image viewers also ignore an invalid profile.
        return None
