"""Finds near-duplicate images (resized, recompressed, flipped or rotated by 90 degrees) without comparing all pairs.

The 64-bit DCT hashes of the thumbnails are sorted under several bit permutations. Neighbors in any sort order are
candidate pairs, which are verified by color, DCT correlation and texture correlation.
"""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.fft import dctn
from scipy.ndimage import uniform_filter

from ..utils.bits import permute_bits
from ..utils.color import GRAYSCALE_WEIGHTS
from .decoding import THUMBNAIL_SIZE, Pixels
from .splits import Indices

SIGNATURE_DTYPE = np.dtype([("gray", "u1", (THUMBNAIL_SIZE, THUMBNAIL_SIZE)), ("color", "u1", (4, 4, 3))])

MIN_DCT_CORRELATION = 0.89
MIN_TEXTURE_CORRELATION = 0.68
# Mean absolute difference over the 4x4 color grid, on a 0..255 scale, after subtracting the brightness offset.
MAX_COLOR_DIFFERENCE = 16
_GRAYSCALE_WEIGHTS = np.array(GRAYSCALE_WEIGHTS, np.float32)
_MAX_HAMMING_DISTANCE = 12
_PERMUTATION_COUNT = 12
_NEIGHBOR_COUNT = 4
_FREQUENCY_COUNT = 16
_CHUNK_SIZE = 8192


def compute_signature(thumbnail: Pixels) -> bytes:
    """Return one SIGNATURE_DTYPE record: the grayscale thumbnail and the mean colors of a 4x4 grid."""
    cell_size = THUMBNAIL_SIZE // 4
    gray = (thumbnail @ _GRAYSCALE_WEIGHTS).round()
    color = thumbnail.reshape(4, cell_size, 4, cell_size * 3).sum(1).reshape(4, 4, cell_size, 3).sum(2) // cell_size**2
    return bytes(gray.astype(np.uint8).tobytes() + color.astype(np.uint8).tobytes())


def find_near_duplicate_pairs(signatures: NDArray[Any], image_indices: Indices) -> Indices:
    """Return the near-duplicates among `image_indices`, as positions in that array with shape (pair_count, 2)."""
    hashes = np.concatenate([_compute_hashes(signatures[chunk]) for chunk in _split_chunks(image_indices)], axis=1)
    verified_pairs = []
    for pairs in _split_chunks(_find_candidate_pairs(hashes)):
        first_indices, second_indices = image_indices[pairs].T
        verified_pairs.append(pairs[_verify_pairs(signatures[first_indices], signatures[second_indices])])
    return np.concatenate(verified_pairs)


def _split_chunks(rows: Indices) -> list[Indices]:
    return np.array_split(rows, len(rows) // _CHUNK_SIZE + 1)


def _list_orientations(images: NDArray[Any]) -> list[NDArray[Any]]:
    """Return the 8 flips and rotations of a batch of images."""
    return [np.rot90(flipped, rotations, (1, 2)) for flipped in (images, images[:, ::-1]) for rotations in range(4)]


def _compute_dct_features(gray: NDArray[Any]) -> NDArray[np.float32]:
    """Return L2-normalized low-frequency DCT coefficients, each weighted by its frequency.

    Without the weights, the lowest frequencies dominate, and any two leaves on a white background correlate.
    """
    frequencies = np.hypot(*np.indices((_FREQUENCY_COUNT, _FREQUENCY_COUNT), np.float32))
    coefficients = dctn(gray.astype(np.float32), axes=(1, 2), norm="ortho")
    weighted = coefficients[:, :_FREQUENCY_COUNT, :_FREQUENCY_COUNT] * frequencies
    # The lower bound on the norm avoids amplifying the rounding noise of a uniform image.
    return np.asarray(weighted / np.maximum(np.linalg.norm(weighted, axis=(1, 2), keepdims=True), 100))


def _compute_hashes(signatures: NDArray[Any]) -> NDArray[np.uint64]:
    """Return the sign hash of each image in each orientation, with shape (8, image_count)."""
    signs = _compute_dct_features(signatures["gray"])[:, 1:9, 1:9] > 0
    # Flipping an image negates the odd frequencies along that axis.
    is_odd = np.arange(1, 9) % 2 == 1
    flip_masks = [
        (is_odd & vertical)[:, None] ^ (is_odd & horizontal)
        for vertical in (False, True)
        for horizontal in (False, True)
    ]
    bits = np.stack([oriented ^ mask for oriented in (signs, signs.transpose(0, 2, 1)) for mask in flip_masks])
    return np.ascontiguousarray(np.packbits(bits.reshape(8, -1, 64), axis=-1)).view(np.uint64)[..., 0]


def _find_candidate_pairs(hashes: NDArray[np.uint64]) -> Indices:
    """Return the unique pairs of images whose hashes are neighbors in a sort order and close in Hamming distance."""
    image_count = hashes.shape[1]
    flat_hashes = hashes.ravel()
    rng = np.random.default_rng(0)
    pair_codes = []
    for _ in range(_PERMUTATION_COUNT):
        order = np.argsort(permute_bits(flat_hashes, rng.permutation(64)), kind="stable")
        sorted_hashes, image_indices = flat_hashes[order], order % image_count
        for offset in range(1, _NEIGHBOR_COUNT + 1):
            is_close = np.bitwise_count(sorted_hashes[:-offset] ^ sorted_hashes[offset:]) <= _MAX_HAMMING_DISTANCE
            first, second = image_indices[:-offset][is_close], image_indices[offset:][is_close]
            pair_codes.append((np.minimum(first, second) * image_count + np.maximum(first, second))[first != second])
    return np.stack(np.divmod(np.unique(np.concatenate(pair_codes)), image_count), axis=1)


def _compute_texture_features(gray: NDArray[Any]) -> NDArray[np.float32]:
    """Return the high-pass image, normalized by local contrast and then by its L2 norm.

    Contrast normalization keeps the outline from dominating, so leaves that differ only in their lesions do not match.
    """
    box_filter = partial(uniform_filter, size=(1, 3, 3))
    high_pass = gray - box_filter(gray.astype(np.float32))
    normalized = high_pass / (np.sqrt(box_filter(high_pass**2).clip(0)) + 2)
    return np.asarray(normalized / np.maximum(np.linalg.norm(normalized, axis=(1, 2), keepdims=True), 1))


def _verify_pairs(first: NDArray[Any], second: NDArray[Any]) -> NDArray[np.bool_]:
    """Return whether signature `first[i]` matches `second[i]` in any orientation, for each i."""
    is_duplicate = np.zeros(len(first), bool)
    first_dct = _compute_dct_features(first["gray"])
    for gray, color in zip(_list_orientations(second["gray"]), _list_orientations(second["color"]), strict=True):
        color_difference = first["color"] - color.astype(np.float32)
        color_difference -= color_difference.mean((1, 2, 3), keepdims=True)
        candidates = np.flatnonzero(np.abs(color_difference).mean((1, 2, 3)) <= MAX_COLOR_DIFFERENCE)
        dct_correlation = (first_dct[candidates] * _compute_dct_features(gray[candidates])).sum((1, 2))
        first_texture = _compute_texture_features(first["gray"][candidates])
        texture_correlation = (first_texture * _compute_texture_features(gray[candidates])).sum((1, 2))
        # Resampling lowers both correlations, so the texture threshold rises with the DCT correlation, up to 0.96.
        threshold = np.maximum(MIN_TEXTURE_CORRELATION, 0.96 - 4.4 * (1 - dct_correlation))
        is_duplicate[candidates] |= (dct_correlation >= MIN_DCT_CORRELATION) & (texture_correlation >= threshold)
    return is_duplicate
