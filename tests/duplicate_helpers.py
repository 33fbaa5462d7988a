"""Generated images with enough texture for keypoints, and helpers that group them."""

from collections import defaultdict

import numpy as np
from factories import encode_image, write_files
from PIL import Image, ImageDraw

from leafbench.data.containers import DirectoryContainer
from leafbench.data.duplicates.search import find_duplicates
from leafbench.data.image_cache import ImageCache


def create_textured_image(seed, size=(192, 160)):
    """Return noise at several scales, which no other `seed` shares."""
    rng = np.random.default_rng(seed)
    layers = [
        np.asarray(Image.fromarray(rng.normal(0, 18, (side, side)).astype(np.float32)).resize(size))
        for side in (6, 12, 24, 48, 80)
    ]
    return Image.fromarray((sum(layers)[..., None] + np.array([100, 140, 90])).clip(0, 255).astype(np.uint8))


def paste_leaf(backdrop, seed, size, center):
    """Return `backdrop` with a textured ellipse of `size` pixels at `center`."""
    image, mask = backdrop.copy(), Image.new("L", size)
    ImageDraw.Draw(mask).ellipse((0, 0, *size), fill=255)
    leaf = create_textured_image(seed).crop((0, 0, *size))
    image.paste(leaf, (center[0] - size[0] // 2, center[1] - size[1] // 2), mask)
    return image


def write_images(directory, images):
    return write_files(directory, {name: encode_image(image, "JPEG", quality=90) for name, image in images.items()})


def list_groups(names, group_ids):
    """Return the partition of `names` in a form that is independent of order and of the IDs."""
    members = defaultdict(list)
    for name, group_id in zip(names, group_ids, strict=True):
        members[group_id].append(name)
    return sorted(map(sorted, members.values()))


def find_groups(directory, names, image_size=32):
    images = ImageCache(DirectoryContainer(directory), list(names), image_size)
    return list_groups(images.names, find_duplicates(images).subject_ids)
