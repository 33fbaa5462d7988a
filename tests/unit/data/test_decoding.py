import io
import subprocess
import sys
import time

import numpy as np
import pillow_heif
import pytest
from factories import HEIC, create_image, encode_image
from PIL import ExifTags, Image, ImageCms, ImageOps

from leafbench.data import decoding
from leafbench.data.decoding import (
    MAX_PIXELS,
    UnreadableImageError,
    decode_gray,
    decode_image,
    decode_with_thumbnail,
    open_image,
)
from leafbench.utils.concurrency import WeightedSemaphore, map_in_threads

IMAGE = create_image(0, 64, (60, 150, 90))


def compute_mean_error(content, expected):
    return np.abs(decode_image(content, 64).astype(int) - np.asarray(expected)).mean()


def get_quality_options(image_format):
    return {} if image_format == "TIFF" else {"quality": 95}


@pytest.mark.parametrize(
    ("mode", "image_format"),
    [("RGB", image_format) for image_format in ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "AVIF")]
    + [("CMYK", "JPEG"), ("CMYK", "TIFF"), ("RGBA", "PNG"), ("L", "JPEG"), ("LA", "PNG"), ("YCbCr", "JPEG")],
)
def test_decode_image_converts_formats_and_modes_to_rgb(mode, image_format):
    image = IMAGE.convert(mode)
    content = encode_image(image, image_format, **get_quality_options(image_format))
    assert compute_mean_error(content, image.convert("RGB")) < 3


def test_decode_image_reads_heic():
    assert compute_mean_error(HEIC, Image.new("RGB", (64, 64), (200, 110, 30))) < 3


def test_decode_image_reads_first_frame_of_multi_picture_jpeg():
    content = encode_image(IMAGE, "MPO", save_all=True, append_images=[create_image(1, 64)], quality=95)
    assert compute_mean_error(content, IMAGE) < 3


@pytest.mark.parametrize("image_format", ["JPEG", "PNG", "TIFF", "WEBP"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_decode_image_applies_exif_orientation(image_format, orientation):
    image = IMAGE.copy()
    image.getexif()[ExifTags.Base.Orientation] = orientation
    content = encode_image(image, image_format, exif=image.getexif(), **get_quality_options(image_format))
    assert compute_mean_error(content, ImageOps.exif_transpose(image)) < 3


@pytest.mark.parametrize(
    "content",
    [
        encode_image(Image.new("RGBA", (8, 8), (0, 0, 0, 0))),
        encode_image(Image.new("LA", (8, 8), (0, 0))),
        encode_image(Image.new("P", (8, 8), 0), transparency=0),
        encode_image(Image.new("P", (8, 8), 0), "GIF", transparency=0),
        encode_image(Image.new("RGB", (8, 8)), transparency=(0, 0, 0)),
    ],
    ids=["alpha", "gray alpha", "palette", "gif", "color key"],
)
def test_decode_image_composites_transparency_over_white(content):
    assert (decode_image(content, 8) == 255).all()


@pytest.mark.parametrize(
    ("value", "image_format"),
    [(np.uint16(128 * 257), "PNG"), (np.uint16(128 * 257), "TIFF"), (np.float32(0.502), "TIFF")],
)
def test_decode_image_scales_high_bit_depths(value, image_format):
    assert (decode_image(encode_image(Image.fromarray(np.full((8, 8), value)), image_format), 8) == 128).all()


def test_decode_image_applies_icc_profile():
    srgb_profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    # Swap the red and blue primaries.
    bgr_profile = srgb_profile.replace(b"rXYZ", b"____").replace(b"bXYZ", b"rXYZ").replace(b"____", b"bXYZ")
    bgr_profile = bgr_profile.replace("sRGB".encode("utf-16-be"), "sBGR".encode("utf-16-be"))
    assert compute_mean_error(encode_image(IMAGE, icc_profile=bgr_profile), np.asarray(IMAGE)[..., ::-1]) < 2


def test_decode_image_ignores_invalid_icc_profile():
    assert compute_mean_error(encode_image(IMAGE, icc_profile=b"invalid"), IMAGE) == 0


@pytest.mark.parametrize("image_format", ["JPEG", "PNG", "WEBP", "TIFF"])
def test_decode_image_rejects_truncated_file(image_format):
    content = encode_image(create_image(0, 700), image_format)
    with pytest.raises(UnreadableImageError):
        decode_image(content[: len(content) // 2], 32)


def test_decode_image_rejects_oversized_image_from_header():
    header = bytearray(encode_image(IMAGE, "BMP")[:60])
    header[18:26] = (17_000).to_bytes(4, "little") * 2
    with pytest.raises(UnreadableImageError, match=f"limit of {MAX_PIXELS // 10**6} megapixels"):
        decode_image(bytes(header), 32)


def test_decode_with_thumbnail_returns_same_thumbnail_for_every_size():
    content = encode_image(create_image(0, 1300), "JPEG")
    results = [decode_with_thumbnail(content, size, include_gray=True) for size in (32, 224, 300, 448)]
    assert len({(thumbnail.tobytes(), gray.tobytes()) for _, thumbnail, gray in results}) == 1
    np.testing.assert_array_equal(results[1][0], decode_image(content, 224))
    np.testing.assert_array_equal(results[1][2], decode_gray(content))


def test_pillow_is_configured_on_first_decode_and_heif_plugin_on_first_heif_file():
    script = f"""
import sys
from PIL import Image
default_limit = Image.MAX_IMAGE_PIXELS
from leafbench.data import decoding
assert Image.MAX_IMAGE_PIXELS == default_limit
decoding.decode_image(b"P5 1 1 255 x", 8)
assert Image.MAX_IMAGE_PIXELS == decoding.MAX_PIXELS and "pillow_heif" not in sys.modules
decoding.decode_image({HEIC!r}, 8)
assert "pillow_heif" in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=120)


def test_decode_image_ignores_embedded_heif_thumbnail():
    image = Image.fromarray(np.random.default_rng(0).integers(256, size=(80, 80, 3), dtype=np.uint8)).resize((640, 640))
    heif_file = pillow_heif.from_pillow(image)
    heif_file.info["thumbnails"] = [320]
    heif_file.save(buffer := io.BytesIO(), enc_params={"preset": "ultrafast"})
    assert open_image(buffer.getvalue()).draft(None, (300, 300))
    expected = pillow_heif.open_heif(buffer).to_pillow().resize((300, 300), Image.Resampling.BILINEAR)
    np.testing.assert_array_equal(decode_image(buffer.getvalue(), 300), expected)


def test_decode_image_limits_pixels_decoded_at_one_time(monkeypatch):
    monkeypatch.setattr(decoding, "_decoded_pixels", WeightedSemaphore(2 * 64 * 64))
    resize_image, active_images, active_counts = decoding._resize_image, [], []

    def record_concurrency(image, *arguments):
        active_images.append(None)
        time.sleep(0.01)
        active_counts.append(len(active_images))
        active_images.pop()
        return resize_image(image, *arguments)

    monkeypatch.setattr(decoding, "_resize_image", record_concurrency)
    list(map_in_threads(lambda content: decode_image(content, 8), [encode_image(IMAGE)] * 16, thread_count=8))
    assert len(active_counts) == 16 and max(active_counts) <= 2
