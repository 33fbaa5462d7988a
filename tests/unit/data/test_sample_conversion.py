import io
import struct
import zlib
from unittest.mock import patch

import numpy as np
import pytest
from factories import encode_image
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from leafbench.data import sample_conversion
from leafbench.data.decoding import decode_image

EXPECTED = np.random.default_rng(0).integers(256, size=(16, 16, 3))


def encode_rgb_16_tiff(values, byte_order, is_compressed):
    """Return a single-strip TIFF file. Pillow cannot write 16-bit color."""
    samples = values.astype(f"{byte_order}u2").tobytes()
    samples = zlib.compress(samples) if is_compressed else samples
    height, width, _ = values.shape
    tags = {256: width, 257: height, 258: 16, 259: 8 if is_compressed else 1, 262: 2, 273: 128, 277: 3}
    tags |= {278: height, 279: len(samples)}
    header = (b"II" if byte_order == "<" else b"MM") + struct.pack(f"{byte_order}HIH", 42, 8, len(tags))
    entries = b"".join(struct.pack(f"{byte_order}HHIH2x", tag, 3, 1, value) for tag, value in tags.items())
    return (header + entries).ljust(128, b"\0") + samples


@pytest.mark.parametrize("bit_depth", [8, 12, 16])
@pytest.mark.parametrize("image_format", ["TIFF", "PNG"])
def test_decode_image_scales_gray_by_used_bit_depth(bit_depth, image_format):
    values = (EXPECTED[..., 0] / 255 * (2**bit_depth - 1)).round().astype(np.uint16)
    actual = decode_image(encode_image(Image.fromarray(values), image_format), 16)
    np.testing.assert_array_equal(actual[..., 0], EXPECTED[..., 0])


@pytest.mark.parametrize("bit_depth", [8, 12, 16])
@pytest.mark.parametrize("byte_order", ["<", ">"])
@pytest.mark.parametrize("is_compressed", [False, True])
def test_decode_image_scales_color_by_used_bit_depth(bit_depth, byte_order, is_compressed):
    content = encode_rgb_16_tiff((EXPECTED / 255 * (2**bit_depth - 1)).round(), byte_order, is_compressed)
    np.testing.assert_array_equal(decode_image(content, 16), EXPECTED)


@pytest.mark.parametrize(("declared_level", "expected"), [(1023, 249), (16383, 16), (65535, 4), (1000, 62)])
def test_decode_image_prefers_declared_bit_depth(declared_level, expected):
    content = encode_image(Image.fromarray(np.full((8, 8), 1000, np.uint16)), "TIFF", tiffinfo={281: declared_level})
    assert (decode_image(content, 8) == expected).all()


@given(st.integers(1, 150), st.integers(1, 150), st.integers(1, 20), st.sampled_from(["RGBA", "LA", "P", "1"]))
def test_decode_image_in_strips_equals_conversion_of_whole_image(width, height, size, mode):
    noise = np.random.default_rng(0).integers(256, size=(height, width, 4), dtype=np.uint8)
    content = encode_image(Image.fromarray(noise).convert(mode))
    image = Image.open(io.BytesIO(content)).convert("RGBA")
    expected = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB")
    with patch.object(sample_conversion, "STRIP_PIXELS", 500):
        actual = decode_image(content, size)
    np.testing.assert_array_equal(actual, expected.resize((size, size), Image.Resampling.BILINEAR, reducing_gap=2))


def test_decode_image_composites_no_more_than_one_strip(monkeypatch):
    monkeypatch.setattr(sample_conversion, "STRIP_PIXELS", 10_000)
    with patch.object(Image, "alpha_composite", wraps=Image.alpha_composite) as alpha_composite:
        decode_image(encode_image(Image.new("RGBA", (500, 500))), 32)
    assert max(np.prod(call.args[0].size) for call in alpha_composite.call_args_list) <= 10_000
