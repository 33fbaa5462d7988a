"""Generated images, data set files and custom model source code."""

import io
import zlib
from base64 import b64decode

import numpy as np
from PIL import Image

TINTS = {"healthy": (40, 170, 50), "rust": (200, 110, 30), "scab": (60, 60, 160)}

# A uniform 64x64 image of TINTS["rust"]. It is embedded because the HEIC library has no encoder.
HEIC = b64decode(
    "AAAAHGZ0eXBoZWljAAAAAG1pZjFoZWljbWlhZgAAAVZtZXRhAAAAAAAAACFoZGxyAAAAAAAAAABwaWN0AAAAAAAAAAAAAAAAAAAAACJpbG9jAAAA"
    "AERAAAEAAQAAAAABegABAAAAAAAAABoAAAAjaWluZgAAAAAAAQAAABVpbmZlAgAAAAABAABodmMxAAAAAA5waXRtAAAAAAABAAAA1mlwcnAAAAC3"
    "aXBjbwAAAHhodmNDAQNwAAAAkAAAAAAAHvAA/P34+AAADwNgAAEAGEABDAH//wNwAAADAJAAAAMAAAMAHroCQGEAAQArQgEBA3AAAAMAkAAAAwAA"
    "AwAeoCCBBZbqSSmubgIaDAgAAAMAyAAAAwAIQGIAAQAHRAHBcrAiQAAAABNjb2xybmNseAABAA0ABoAAAAAUaXNwZQAAAAAAAABAAAAAQAAAABBw"
    "aXhpAAAAAAMICAgAAAAXaXBtYQAAAAAAAAABAAEEgQIDBAAAACJtZGF0AAAAFigBrwY4W1f///99r/sv3zHEPxCUjPw="
)

CUSTOM_MODEL_SOURCE = """
import torch
from torch import nn

def tiny(num_classes):
    return nn.Sequential(
        nn.Conv2d(3, 8, 3, 2), nn.BatchNorm2d(8), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Dropout(0.1),
        nn.Linear(8, num_classes),
    )

def wider(num_classes):
    features = nn.Sequential(nn.Conv2d(3, 16, 3, 2), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten())
    return nn.Sequential(features, nn.Linear(16, num_classes))

def wrong_shape(num_classes):
    return tiny(num_classes + 1)

class TrainingOnly(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x) if self.training else x

def non_finite(num_classes):
    return nn.Sequential(tiny(num_classes), TrainingOnly(lambda x: x * torch.nan))

def branching(num_classes):
    return nn.Sequential(tiny(num_classes), TrainingOnly(lambda x: x if x.sum() > 0 else 2 * x))

def out_of_memory(num_classes):
    return nn.Sequential(tiny(num_classes), TrainingOnly(lambda x: x + torch.empty(2**46).sum()))
"""


def create_image(seed, size=48, tint=(128, 128, 128)):
    """Return an RGB image of low-frequency noise around `tint`, determined by `seed`."""
    generator = np.random.default_rng(zlib.crc32(repr(seed).encode()))
    pixels = (generator.normal(0, 35, (12, 12, 1)) + np.array(tint)).clip(0, 255).astype(np.uint8)
    return Image.fromarray(pixels).resize((size, size), Image.Resampling.BICUBIC)


def encode_image(image, format="PNG", **options):
    image.save(content := io.BytesIO(), format, **options)
    return content.getvalue()


def write_file(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return path


def create_class_files(prefix="", count=10, classes=tuple(TINTS)):
    """Return PNG contents by relative path, with `count` images for each name in `classes`."""
    tints = dict(zip(classes, [*TINTS.values()] * len(classes), strict=False))
    names = [(f"{prefix}{label}/{index}.png", label) for label in classes for index in range(count)]
    return {name: encode_image(create_image(name, tint=tints[label])) for name, label in names}


def write_files(root, files):
    for name, content in files.items():
        write_file(root / name, content)
    return root
