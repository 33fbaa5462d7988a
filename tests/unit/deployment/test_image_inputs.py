import io

import numpy as np
import pandas as pd
import pytest
import torch
from factories import create_image, encode_image, write_file
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image, ImageSequence

from leafbench import LeafbenchError
from leafbench.data.decoding import UnreadableImageError, decode_image
from leafbench.deployment.image_inputs import iterate_image_inputs

SIZE = 16
RGBA = np.random.default_rng(0).integers(256, size=(24, 40, 4), dtype=np.uint8)
RGB, GRAY = RGBA[..., :3], RGBA[..., 0]


def decode_inputs(images):
    inputs = [item.copy_source() for item in iterate_image_inputs(images)]
    return [item.try_decode(SIZE) for item in inputs]


def decode_as_file(array):
    return decode_image(encode_image(Image.fromarray(array)), SIZE)


@given(st.sampled_from(["RGB", "RGBA", "L", "LA", "P", "1", "I;16"]), st.integers(1, 8))
def test_decode_matches_file_for_each_mode_and_orientation(mode, orientation):
    image = Image.fromarray(GRAY.astype(np.uint16) * 16) if mode == "I;16" else Image.fromarray(RGBA).convert(mode)
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    content = encode_image(image, exif=exif)
    loaded = Image.open(io.BytesIO(content))
    loaded.load()
    actual = decode_inputs([content, bytearray(content), io.BytesIO(content), Image.open(io.BytesIO(content)), loaded])
    np.testing.assert_array_equal(actual, [decode_image(content, SIZE)] * 5)


def test_decode_matches_large_jpeg_file_and_leaves_image_usable(tmp_path):
    path = write_file(tmp_path / "leaf.jpg", encode_image(Image.fromarray(np.tile(RGB, (30, 20, 1))), "JPEG"))
    with Image.open(path) as image, Image.open(path) as untouched:
        np.testing.assert_array_equal(decode_inputs([image, image]), decode_inputs([path, path]))
        np.testing.assert_array_equal(image, untouched)


@pytest.mark.parametrize(
    ("array", "expected"),
    [
        (RGB, RGB),
        (RGBA, RGBA),
        (GRAY, GRAY),
        (GRAY[..., None], GRAY),
        (RGB.astype(np.int64), RGB),
        (RGB / 255, RGB),
        (RGBA.astype(np.uint16) * 257, RGBA),
        ((RGB / 255 * 4095).round().astype(np.uint16), RGB),
        (GRAY.astype(np.uint16) * 200, GRAY.astype(np.uint16) * 200),
        (torch.from_numpy(RGB / 255).permute(2, 0, 1), RGB),
        (RGB[None], RGB),
    ],
)
def test_decode_array_matches_file(array, expected):
    np.testing.assert_array_equal(decode_inputs(array), [decode_as_file(expected)])


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (RGB.astype(np.float32), "float32 values from 0 to 255"),
        (RGB / 127.5 - 1, "values from -1 to 1"),
        (np.full((8, 8, 3), np.nan), "values from nan"),
        (RGB.astype(np.int32) - 1, "int32 values from -1"),
        (np.zeros((3, 8, 3), np.uint8), "channel axis"),
        (np.zeros((5, 8, 8), np.uint8), "channel axis"),
        (np.zeros((0, 8, 3), np.uint8), "shape"),
        (np.zeros(100, np.uint8), "as bytes"),
        (torch.zeros(3, 8, 8, requires_grad=True), "NumPy array"),
        (None, "type NoneType"),
    ],
)
def test_decode_rejects_ambiguous_value(value, message):
    with pytest.raises(LeafbenchError, match=rf"images\[1\].*{message}"):
        decode_inputs([RGB, value])


def test_decode_copies_frames_of_iterator_that_reuses_its_image():
    frames = [create_image(seed) for seed in range(3)]
    animation = Image.open(io.BytesIO(encode_image(frames[0], "TIFF", save_all=True, append_images=frames[1:])))
    np.testing.assert_array_equal(decode_inputs(ImageSequence.Iterator(animation)), decode_inputs(frames))


def test_decode_reports_unreadable_data(tmp_path):
    with Image.open(write_file(tmp_path / "leaf.png", encode_image(create_image(0)))) as closed:
        pass
    results = decode_inputs([b"", b"text", closed, Image.new("RGB", (0, 0))])
    assert [type(result) for result in results] == [UnreadableImageError] * 4


def test_iterate_image_inputs_names_paths_and_indices():
    images = [pd.Series(["a.jpg"]), np.array(["b.jpg"]), np.stack([RGB, RGB]), b"content"]
    names = [item.name for item in iterate_image_inputs(images)]
    assert names == ["a.jpg", "b.jpg", "images[2][0]", "images[2][1]", "images[3]"]
