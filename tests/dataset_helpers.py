"""Generated data sets and loaders for the tests of leafbench.data."""

import io
import zipfile
from functools import cache

from factories import create_class_files, create_image, encode_image, write_file, write_files
from PIL import Image

from leafbench.config.layout_options import LayoutOptions
from leafbench.data.preparation import prepare_dataset
from leafbench.data.sources import plantdoc
from leafbench.data.sources.registry import SOURCES, resolve_source

CLASS_NAMES = ["healthy", "rust", "scab"]
TRAIN_TEST_FILES = create_class_files("train/", 10) | create_class_files("test/", 3)
THREE_SPLIT_FILES = create_class_files("train/", 10) | create_class_files("val/", 2) | create_class_files("test/", 3)
# One exact duplicate with a conflicting label, and one resized duplicate, both of test images.
LEAKED_FILES = TRAIN_TEST_FILES | {
    "train/healthy/same.png": TRAIN_TEST_FILES["test/rust/0.png"],
    "train/scab/resized.jpg": encode_image(
        Image.open(io.BytesIO(TRAIN_TEST_FILES["test/scab/0.png"])).resize((90, 70)), "JPEG"
    ),
}

PLANTDOC_CLASSES = ["Apple leaf", "Apple rust leaf", "grape leaf"]
PLANTDOC_FILES = (
    create_class_files("PlantDoc-5467/train/", 10, PLANTDOC_CLASSES)
    | create_class_files("PlantDoc-5467/test/", 3, PLANTDOC_CLASSES)
    | create_class_files("PlantDoc-5467/train/", 2, [plantdoc.UNTESTED_CLASS])
    | {"PlantDoc-5467/Examples.png": b""}
)
PLANTVILLAGE_CLASSES = ["Apple___healthy", "Apple___Cedar_apple_rust", "Tomato___healthy"]


@cache
def create_plantvillage_files():
    return {
        f"raw/{variant}/{label}/uuid{index}___RS_HL {index}{' copy' * (index == 0)}.JPG": encode_image(
            create_image((variant, label, index))
        )
        for variant in ("color", "grayscale", "segmented")
        for label in PLANTVILLAGE_CLASSES
        for index in range(40)
    }


def prepare_custom_dataset(path, image_size=32, layout_options=None, **options):
    return prepare_dataset(resolve_source(str(path), layout_options), None, image_size, **options)


def prepare_builtin_dataset(name, local_path=None):
    return prepare_dataset(SOURCES[name], local_path, 32)


def read_split_contents(path, **layout_options):
    """Return the sorted (digest, class name) pairs of each split, which are independent of the file names."""
    dataset = prepare_custom_dataset(path, layout_options=LayoutOptions(**layout_options)).dataset
    return [
        sorted((dataset.digests[index], dataset.classes[dataset.labels[index]]) for index in image_indices)
        for image_indices in (dataset.split.train, dataset.split.val, dataset.split.test)
    ]


def encode_zip(files):
    """Return a zip archive of `files`: a dict, or (name, content) pairs if names repeat."""
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, content in files.items() if isinstance(files, dict) else files:
            archive.writestr(name, content)
    return buffer.getvalue()


def write_dataset(directory, files, *, as_zip):
    """Write `files` into `directory`, directly or as data.zip, and return the data set's path."""
    return write_file(directory / "data.zip", encode_zip(files)) if as_zip else write_files(directory, files)


def rename_files(files, rename):
    return {rename(name): content for name, content in files.items()}
