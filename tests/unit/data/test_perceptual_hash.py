import numpy as np
from factories import create_image, encode_image
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw, ImageEnhance

from leafbench.data.decoding import decode_image
from leafbench.data.duplicates.clustering import find_connected_components
from leafbench.data.perceptual_hash import (
    SIGNATURE_DTYPE,
    _find_candidate_pairs,
    compute_signature,
    find_near_duplicate_pairs,
)


def compute_duplicate_ids(contents):
    signatures = b"".join(compute_signature(decode_image(content, 32)) for content in contents)
    pairs = find_near_duplicate_pairs(np.frombuffer(signatures, SIGNATURE_DTYPE), np.arange(len(contents)))
    return find_connected_components(len(contents), pairs).tolist()


@given(st.integers(0, 999), st.integers(64, 400), st.integers(64, 400), st.integers(60, 95), st.integers(-1, 6))
def test_find_near_duplicate_pairs_matches_resized_recompressed_and_transposed_images(
    seed, width, height, quality, transpose
):
    original = create_image(seed, 256)
    duplicate = ImageEnhance.Brightness(original.resize((width, height))).enhance(1.1)
    duplicate = duplicate if transpose < 0 else duplicate.transpose(transpose)
    original_id, duplicate_id, unrelated_id = compute_duplicate_ids(
        [encode_image(original), encode_image(duplicate, "JPEG", quality=quality), encode_image(create_image(-1))]
    )
    assert original_id == duplicate_id != unrelated_id


def test_find_near_duplicate_pairs_separates_similar_leaves_and_uniform_images():
    rng = np.random.default_rng(0)
    images = [Image.new("RGB", (64, 64), (level,) * 3) for level in (0, 100, 104, 255)]
    for _ in range(20):
        images.append(Image.new("RGB", (200, 200), "white"))
        canvas = ImageDraw.Draw(images[-1])
        canvas.ellipse((30, 50, 170, 150), fill=(50, 130, 50))
        for center in rng.uniform((60, 70), (140, 130), (8, 2)):
            canvas.circle(tuple(center), 6, fill=(90, 50, 20))
    assert len(set(compute_duplicate_ids([encode_image(image) for image in images]))) == len(images)


def test_find_candidate_pairs_returns_linear_pair_count_for_equal_hashes():
    assert len(_find_candidate_pairs(np.zeros((8, 5000), np.uint64))) < 10 * 5000
