"""Seeded edits that augmentation tools apply, for the duplicate tests and tests/perf/evaluate_duplicates.py."""

import numpy as np
from PIL import Image, ImageDraw, ImageEnhance, ImageFilter, ImageOps


def choose_fill_color(rng):
    return (int(rng.choice([0, 114, 255])),) * 3


def is_nearly_square(image):
    return abs(image.width / image.height - 1) <= 0.1


def crop_image(image, rng):
    width, height = (int(side * rng.uniform(0.6, 0.95)) for side in image.size)
    left, top = int(rng.integers(image.width - width + 1)), int(rng.integers(image.height - height + 1))
    return image.crop((left, top, left + width, top + height))


def rotate_image(image, rng):
    angle, expand = rng.uniform(3, 357), rng.random() < 0.5
    return image.rotate(angle, Image.Resampling.BILINEAR, expand=expand, fillcolor=choose_fill_color(rng))


def shear_image(image, rng):
    horizontal, vertical = rng.uniform(-0.2, 0.2, 2).tolist()
    matrix = (1, horizontal, -horizontal * image.height / 2, vertical, 1, -vertical * image.width / 2)
    return image.transform(
        image.size, Image.Transform.AFFINE, matrix, Image.Resampling.BILINEAR, fillcolor=choose_fill_color(rng)
    )


def mirror_image(image, rng):
    return ImageOps.mirror(image) if rng.random() < 0.5 else ImageOps.flip(image)


def letterbox_image(image, rng):
    return ImageOps.pad(image, (416, 312 if is_nearly_square(image) else 416), color=choose_fill_color(rng))


def stretch_image(image, rng):
    return image.resize((320, 240 if is_nearly_square(image) else 320))


def apply_cutout(image, rng):
    image, fill_color = image.copy(), choose_fill_color(rng)
    for side in rng.uniform(0.1, 0.25, rng.integers(1, 4)):
        corner = rng.uniform(0, 1 - side, 2)
        ImageDraw.Draw(image).rectangle((np.array([corner, corner + side]) * image.size).ravel().tolist(), fill_color)
    return image


def change_colors(image, rng):
    for enhancer in (ImageEnhance.Brightness, ImageEnhance.Contrast, ImageEnhance.Color):
        image = enhancer(image).enhance(rng.uniform(0.65, 1.35))
    hue, saturation, value = image.convert("HSV").split()
    hue_shift = int(rng.integers(-18, 19))
    return Image.merge("HSV", (hue.point(lambda level: (level + hue_shift) % 256), saturation, value)).convert("RGB")


def blur_image(image, rng):
    return image.filter(ImageFilter.GaussianBlur(rng.uniform(0.5, 1.5) * max(image.size) / 320))


def add_noise(image, rng):
    noise = rng.normal(0, rng.uniform(3, 12), (image.height, image.width, 3))
    return Image.fromarray((np.asarray(image) + noise).clip(0, 255).astype(np.uint8))


EDITS = [
    crop_image,
    rotate_image,
    shear_image,
    mirror_image,
    letterbox_image,
    stretch_image,
    apply_cutout,
    change_colors,
    blur_image,
    add_noise,
]


def apply_random_edits(image, rng):
    """Return `image` after one edit (40% of calls) or two to four edits, and the edit count."""
    edit_count = 1 if rng.random() < 0.4 else int(rng.integers(2, 5))
    for index in sorted(rng.choice(len(EDITS), edit_count, replace=False)):
        image = EDITS[index](image, rng)
    return image, edit_count
