"""Extracts the SIFT keypoints and the thumbnail by which derived copies of an image are recognized."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.fft import dct

MAX_KEYPOINT_COUNT = 250
DESCRIPTOR_LENGTH = 64
THUMBNAIL_SCALE = 2 / 3
ANGLE_STEP_COUNT = 256
KEYPOINT_DTYPE = np.dtype([("position", "<f4", 2), ("descriptor", "i1", DESCRIPTOR_LENGTH)])
CODE_DTYPE = np.dtype([("bits", "<u8"), ("angle", "u1"), ("is_mirrored", "?")])

_MIN_IMAGE_SIDE = 16
_CONTRAST_WINDOW = 21
_CONTRAST_FLOOR = 12
_DESCRIPTOR_SCALE = 250


@dataclass(frozen=True)
class ImageFeatures:
    """What geometric verification needs of one image. Keypoint positions are in pixels of `thumbnail`."""

    keypoints: NDArray[np.void]
    thumbnail: NDArray[np.uint8]


def _build_descriptor_basis() -> tuple[NDArray[np.float32], NDArray[np.int8]]:
    """Return the lowest frequencies of SIFT's 4 x 4 x 8 histogram, and the sign that mirroring gives to each.

    A fixed basis needs no training, so the descriptors of an image do not depend on the rest of the data set.
    """
    spatial_basis = dct(np.eye(4), norm="ortho", axis=0)
    angles = np.arange(8) * np.pi / 4
    angular_basis = [(k, np.cos(k * angles), 1) for k in range(5)] + [(k, np.sin(k * angles), -1) for k in (1, 2, 3)]
    terms = [
        (
            row**2 + column**2 + 0.5 * k**2,
            np.einsum("i,j,k", spatial_basis[row], spatial_basis[column], wave / np.linalg.norm(wave)).ravel(),
            sign * (-1) ** row,
        )
        for row in range(4)
        for column in range(4)
        for k, wave, sign in angular_basis
    ]
    _, vectors, signs = zip(*sorted(terms, key=lambda term: term[0])[1 : DESCRIPTOR_LENGTH + 1], strict=True)
    return np.array(vectors, np.float32).T, np.array(signs, np.int8)


_DESCRIPTOR_BASIS, MIRROR_SIGNS = _build_descriptor_basis()


def extract_features(gray: NDArray[np.uint8]) -> tuple[ImageFeatures, NDArray[np.void]]:
    """Return the features of the grayscale image `gray`, and a search code (`CODE_DTYPE`) for each keypoint."""
    if min(gray.shape) < _MIN_IMAGE_SIDE:
        return ImageFeatures(np.empty(0, KEYPOINT_DTYPE), gray), np.empty(0, CODE_DTYPE)
    thumbnail = np.asarray(
        cv2.resize(gray, None, fx=THUMBNAIL_SCALE, fy=THUMBNAIL_SCALE, interpolation=cv2.INTER_AREA), np.uint8
    )
    detector = cv2.SIFT.create(MAX_KEYPOINT_COUNT, contrastThreshold=0.02, enable_precise_upscale=True)
    points, histograms = detector.detectAndCompute(_normalize_contrast(gray), None)
    if not points:
        return ImageFeatures(np.empty(0, KEYPOINT_DTYPE), thumbnail), np.empty(0, CODE_DTYPE)
    attributes = np.array([(*point.pt, point.angle, -point.response) for point in points])
    # OpenCV's order depends on its thread schedule, and ties can exceed the requested count.
    order = np.lexsort(attributes.T)[:MAX_KEYPOINT_COUNT]
    attributes, histograms = attributes[order], np.asarray(histograms, np.float32)[order]
    root_sift = np.sqrt(histograms / histograms.sum(axis=1, keepdims=True).clip(1))
    keypoints = np.empty(len(order), KEYPOINT_DTYPE)
    keypoints["position"] = (attributes[:, :2] + 0.5) * THUMBNAIL_SCALE - 0.5
    keypoints["descriptor"] = (root_sift @ _DESCRIPTOR_BASIS * _DESCRIPTOR_SCALE).round().clip(-127, 127)
    return ImageFeatures(keypoints, thumbnail), _compute_codes(keypoints["descriptor"], attributes[:, 2])


def _normalize_contrast(gray: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Equalize local contrast, so that outlines, text and padding do not take all keypoints from the leaf."""

    def smooth_image(image: NDArray[np.float32]) -> NDArray[np.float32]:
        window = (_CONTRAST_WINDOW, _CONTRAST_WINDOW)
        return np.asarray(cv2.blur(cv2.blur(image, window), window), np.float32)

    detail = gray - smooth_image(gray.astype(np.float32))
    contrast = np.sqrt(smooth_image(detail * detail).clip(0))
    return np.asarray((128 + 40 * detail / (contrast + _CONTRAST_FLOOR)).clip(0, 255), np.uint8)


def _compute_codes(descriptors: NDArray[np.int8], angles: NDArray[np.float64]) -> NDArray[np.void]:
    """Binarize `descriptors` in a canonical handedness, so that a keypoint and its mirror image share a code."""
    codes = np.empty(len(descriptors), CODE_DTYPE)
    codes["is_mirrored"] = descriptors[:, np.argmin(MIRROR_SIGNS)] < 0
    canonical = np.where(codes["is_mirrored"][:, None], descriptors * MIRROR_SIGNS, descriptors)
    codes["bits"] = np.packbits(canonical > canonical.mean(axis=0), axis=1).view("<u8")[:, 0]
    codes["angle"] = (angles * ANGLE_STEP_COUNT / 360).astype(np.int64) % ANGLE_STEP_COUNT
    return codes
