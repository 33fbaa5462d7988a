"""Decides whether two images show the same content: fits an affine transform, then compares the aligned pixels.

Keypoints alone also match on a shared watermark, footer or backdrop. The pixel comparison rejects those pairs.
"""

from collections.abc import Iterator
from enum import IntEnum
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from .keypoints import MIRROR_SIGNS, ImageFeatures

_MAX_SQUARED_DISTANCE_RATIO = 0.8
_MIN_INLIER_COUNT = 6
_MAX_REPROJECTION_ERROR = 2
_MAX_ANISOTROPY = 2.5
_MAX_SCALE = 4
_CORRELATION_WINDOW = (9, 9)
_CENTER_SIGMA = 0.2

Array = NDArray[Any]


class Verdict(IntEnum):
    """The relation of two images. Of the verdicts of several transforms, the largest applies."""

    DISTINCT = 0
    SHARED_BACKGROUND = 1
    """The images align, but their centers differ. Unlike DISTINCT, this is evidence against a copy."""
    POSSIBLE = 2
    """Too little evidence, unless the file names also indicate one source image."""
    OCCLUDED = 3
    """An almost exact match except in one off-center region: a copy with an occlusion, or a shared backdrop."""
    SAME_SUBJECT = 4
    """Two shots of one leaf, or a heavily edited copy."""
    COPY = 5


class Agreement(NamedTuple):
    """Local correlation of two aligned thumbnails, over the pixels that are textured in both."""

    mean_correlation: float
    center_correlation: float
    median_correlation: float
    matching_pixel_count: float
    conflict_fraction: float


def verify_pair(first: ImageFeatures, second: ImageFeatures) -> Verdict:
    """Return the strongest verdict that an affine transform between `first` and `second` supports."""
    verdict = Verdict.DISTINCT
    for transform, inlier_count in _fit_transforms(first.keypoints, second.keypoints):
        agreement = _measure_agreement(first.thumbnail, second.thumbnail, transform)
        verdict = max(verdict, _classify_agreement(agreement, inlier_count))
        if verdict == Verdict.COPY:
            break
    return verdict


def _classify_agreement(agreement: Agreement, inlier_count: int) -> Verdict:
    mean, center, median, pixel_count, conflict_fraction = agreement
    # With a shared backdrop, footer or slide template, the periphery matches better than the center.
    if center < 0.3 or center < mean - 0.22:
        return Verdict.SHARED_BACKGROUND if inlier_count >= 18 else Verdict.DISTINCT
    is_match = (inlier_count >= 8 and pixel_count >= 550 and center >= 0.48) or (
        inlier_count >= 18 and pixel_count >= 800
    )
    if not is_match:
        return Verdict.POSSIBLE if center >= 0.6 and pixel_count >= 200 else Verdict.DISTINCT
    if median > 0.9 and conflict_fraction > 0.015:
        return Verdict.OCCLUDED
    return Verdict.COPY if mean >= 0.78 and inlier_count >= 12 else Verdict.SAME_SUBJECT


def _fit_transforms(first: Array, second: Array) -> Iterator[tuple[Array, int]]:
    """Yield plausible affine transforms from the keypoints `first` to `second`, each with its inlier count."""
    if min(len(first), len(second)) < _MIN_INLIER_COUNT:
        return
    for is_mirrored in (False, True):
        matches = _match_keypoints(first, second, is_mirrored)
        # The dominant transform can belong to the background or a watermark, so its outliers get a second fit.
        for _ in range(2):
            if len(matches) < _MIN_INLIER_COUNT:
                break
            transform, mask = cv2.estimateAffine2D(
                matches[:, :2].copy(),
                matches[:, 2:].copy(),
                ransacReprojThreshold=_MAX_REPROJECTION_ERROR,
                maxIters=300,
            )
            if transform is None or (inlier_count := int(mask.sum())) < _MIN_INLIER_COUNT:
                break
            if _is_plausible(transform, is_mirrored):
                yield transform, inlier_count
            matches = matches[mask.ravel() == 0]


def _match_keypoints(first: Array, second: Array, is_mirrored: bool) -> Array:
    """Return rows (x1, y1, x2, y2) of mutual nearest neighbors that pass the ratio test, one for each position."""
    # Every intermediate value is an integer below 2**24, so the result does not depend on the BLAS library.
    left, right = first["descriptor"].astype(np.float32), second["descriptor"].astype(np.float32)
    if is_mirrored:
        right *= MIRROR_SIGNS
    distances = (-2 * left) @ right.T
    distances += (left * left).sum(axis=1)[:, None]
    distances += (right * right).sum(axis=1)
    rows, columns = np.arange(len(left)), distances.argmin(axis=1)
    nearest = distances[rows, columns]
    is_mutual = distances.min(axis=0)[columns] == nearest
    distances[rows, columns] = np.inf
    is_match = is_mutual & (nearest < _MAX_SQUARED_DISTANCE_RATIO * distances.min(axis=1))
    matches = np.hstack([first["position"][is_match], second["position"][columns[is_match]]])
    # SIFT repeats a position for each dominant orientation, which would inflate the inlier count.
    for side in (0, 1):
        matches = matches[np.unique(matches.view(np.uint64)[:, side], return_index=True)[1]]
    return matches


def _is_plausible(transform: Array, is_mirrored: bool) -> bool:
    if not np.isfinite(transform).all():
        return False
    largest, smallest = np.linalg.svd(transform[:, :2], compute_uv=False)
    return bool(
        (np.linalg.det(transform[:, :2]) < 0) == is_mirrored
        and smallest >= 1 / _MAX_SCALE
        and largest <= min(_MAX_SCALE, _MAX_ANISOTROPY * smallest)
    )


def _measure_agreement(source: Array, target: Array, transform: Array) -> Agreement:
    """Compare the thumbnails in the coordinates of the one that shows the shared content at the lower resolution."""
    if abs(np.linalg.det(transform[:, :2])) > 1:
        source, target, transform = target, source, cv2.invertAffineTransform(transform)

    def warp_image(image: Array, **options: Any) -> Array:
        return np.asarray(cv2.warpAffine(image, transform, target.shape[::-1], **options))

    is_valid = (warp_image(_mask_padding(source), flags=cv2.INTER_NEAREST) & _mask_padding(target)) > 0
    if not is_valid.any():
        return Agreement(0, 0, 0, 0, 0)
    first = _filter_band(warp_image(source.astype(np.float32), borderMode=cv2.BORDER_REPLICATE)) * is_valid
    second = _filter_band(target.astype(np.float32)) * is_valid
    first_energy, second_energy, covariance = (
        np.asarray(cv2.blur(product, _CORRELATION_WINDOW)) for product in (first**2, second**2, first * second)
    )
    correlation = covariance / np.sqrt((first_energy + 0.05) * (second_energy + 0.05))
    energy = np.maximum(first_energy, second_energy).clip(1e-6)
    weights = is_valid * energy / (energy + 1)
    source_centrality, target_centrality = warp_image(_build_center_weights(source)), _build_center_weights(target)
    center_weights = weights * source_centrality * target_centrality
    # Margins hold captions and slivers of padding, so a conflict there says nothing.
    is_interior = is_valid & (np.minimum(source_centrality, target_centrality) > 0.13)
    is_conflict = is_interior & (correlation < 0.3) & (np.minimum(first_energy, second_energy) > 1)
    conflict_regions = cv2.morphologyEx(is_conflict.astype(np.uint8), cv2.MORPH_OPEN, np.ones((5, 5), np.uint8))
    return Agreement(
        mean_correlation=float(np.average(correlation, weights=weights)),
        center_correlation=float(np.average(correlation, weights=center_weights)),
        median_correlation=float(np.median(correlation[is_valid])),
        matching_pixel_count=float(weights[correlation > 0.6].sum()),
        conflict_fraction=float(conflict_regions.sum() / is_valid.sum()),
    )


def _mask_padding(thumbnail: Array) -> Array:
    """Return 0 in and around constant regions (letterbox bars, rotation fill, cutout), and 1 elsewhere."""
    is_constant = cv2.morphologyEx(thumbnail, cv2.MORPH_GRADIENT, np.ones((5, 5), np.uint8)) <= 1
    return np.asarray(cv2.erode((~is_constant).astype(np.uint8), np.ones((9, 9), np.uint8)))


def _filter_band(image: Array) -> Array:
    """Remove illumination and pixel noise with a difference of Gaussians."""
    return np.asarray(cv2.GaussianBlur(image, (0, 0), 0.7) - cv2.GaussianBlur(image, (0, 0), 2))


def _build_center_weights(image: Array) -> Array:
    rows, columns = (np.exp(-0.5 * (np.linspace(-0.5, 0.5, side) / _CENTER_SIGMA) ** 2) for side in image.shape)
    return np.outer(rows, columns).astype(np.float32)
