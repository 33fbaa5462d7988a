"""Mixes field images (PlantDoc) with laboratory images (PlantVillage) over their shared classes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..errors import LeafbenchError
from .audit import Audit, count_images_per_class
from .class_names import extract_words
from .dataset import Dataset, ImageReader, Split
from .decoding import Pixels
from .layouts.manifest import SPLIT_NAMES
from .preparation import PreparedDataset
from .splits import Indices

LAB_PREFIX = "plantvillage/"
MAX_LAB_TEST_IMAGES_PER_FIELD_IMAGE = 3
_UNSHARED_LABEL = -1
PLANTDOC_TO_PLANTVILLAGE_CLASS = {
    "Apple Scab Leaf": "Apple___Apple_scab",
    "Apple leaf": "Apple___healthy",
    "Apple rust leaf": "Apple___Cedar_apple_rust",
    "Bell_pepper leaf": "Pepper,_bell___healthy",
    "Bell_pepper leaf spot": "Pepper,_bell___Bacterial_spot",
    "Blueberry leaf": "Blueberry___healthy",
    "Cherry leaf": "Cherry_(including_sour)___healthy",
    "Corn Gray leaf spot": "Corn_(maize)___Cercospora_leaf_spot Gray_leaf_spot",
    "Corn leaf blight": "Corn_(maize)___Northern_Leaf_Blight",
    "Corn rust leaf": "Corn_(maize)___Common_rust_",
    "Peach leaf": "Peach___healthy",
    "Potato leaf early blight": "Potato___Early_blight",
    "Potato leaf late blight": "Potato___Late_blight",
    "Raspberry leaf": "Raspberry___healthy",
    "Soyabean leaf": "Soybean___healthy",
    "Squash Powdery mildew leaf": "Squash___Powdery_mildew",
    "Strawberry leaf": "Strawberry___healthy",
    "Tomato Early blight leaf": "Tomato___Early_blight",
    "Tomato Septoria leaf spot": "Tomato___Septoria_leaf_spot",
    "Tomato leaf": "Tomato___healthy",
    "Tomato leaf bacterial spot": "Tomato___Bacterial_spot",
    "Tomato leaf late blight": "Tomato___Late_blight",
    "Tomato leaf mosaic virus": "Tomato___Tomato_mosaic_virus",
    "Tomato leaf yellow virus": "Tomato___Tomato_Yellow_Leaf_Curl_Virus",
    "Tomato mold leaf": "Tomato___Leaf_Mold",
    "grape leaf": "Grape___healthy",
    "grape leaf black rot": "Grape___Black_rot",
}


@dataclass
class _ConcatenatedReader:
    """Reads indices below `lab_offset` from `field_reader`, and the others from `lab_reader`."""

    field_reader: ImageReader
    lab_reader: ImageReader
    lab_offset: int
    size: int

    def read(self, indices: Indices) -> Pixels:
        batch = np.empty((len(indices), self.size, self.size, 3), np.uint8)
        is_lab = indices >= self.lab_offset
        batch[~is_lab] = self.field_reader.read(indices[~is_lab])
        batch[is_lab] = self.lab_reader.read(indices[is_lab] - self.lab_offset)
        return batch


def mix_domains(
    field: PreparedDataset, lab: PreparedDataset, field_fractions: Sequence[float]
) -> tuple[dict[float, Dataset], Audit]:
    """Return one data set per fraction of field images, and their common audit.

    All the data sets have the same field images and the same test split; only the laboratory image count varies.
    """
    combined = _concatenate_datasets(field, lab)
    lab_offset, min_fraction = len(field.dataset.paths), min(field_fractions)

    def select_images(split_name: str, fraction: float) -> Indices:
        field_indices = _sort_stratified(combined, getattr(field.dataset.split, split_name))
        lab_indices = _sort_stratified(combined, getattr(lab.dataset.split, split_name) + lab_offset)
        if split_name == "test":
            field_count = len(field_indices)
            lab_count = MAX_LAB_TEST_IMAGES_PER_FIELD_IMAGE * field_count
        else:
            # The lowest fraction needs the most laboratory images, so it limits the field image count of all mixes.
            field_limit = int(len(lab_indices) * min_fraction / (1 - min_fraction))
            field_count = min(len(field_indices), max(len(combined.classes), field_limit))
            lab_count = round(field_count * (1 - fraction) / fraction)
        return np.sort(np.concatenate([field_indices[:field_count], lab_indices[:lab_count]]))

    datasets = {
        fraction: replace(combined, split=Split(*(select_images(name, fraction) for name in SPLIT_NAMES)))
        for fraction in field_fractions
    }
    largest_split = datasets[min_fraction].split
    mix_note = (
        f"Mixed with PlantVillage over {len(combined.classes)} shared classes. Every mix trains on the same "
        f"{np.sum(largest_split.train < lab_offset):,} field images and has the same test split; "
        "the counts are those of the largest mix."
    )
    audit = replace(
        field.audit,
        classes=combined.classes,
        healthy=combined.healthy,
        counts=count_images_per_class(combined.classes, combined.labels, largest_split),
        credit=f"{field.audit.credit} {lab.audit.credit}",
        notes=[*field.audit.notes, *(f"PlantVillage: {line}" for line in lab.audit.describe_findings()), mix_note],
        differs_from_official=field.audit.differs_from_official or lab.audit.differs_from_official,
    )
    return datasets, audit


def _match_classes(field_classes: Sequence[str], lab_classes: Sequence[str]) -> dict[str, str]:
    """Return the laboratory class of each field class that has one, in the order of `field_classes`."""
    # Distributions of PlantVillage differ in punctuation and in whether they repeat the crop name.
    lab_class_by_words = {extract_words(name): name for name in lab_classes}
    aliases = {extract_words(name): extract_words(alias) for name, alias in PLANTDOC_TO_PLANTVILLAGE_CLASS.items()}
    class_mapping = {}
    for name in field_classes:
        words = extract_words(name)
        # A class without an alias matches by name, which supports custom field data sets.
        if lab_class := lab_class_by_words.get(aliases.get(words, words)):
            class_mapping[name] = lab_class
    return class_mapping


def _concatenate_datasets(field: PreparedDataset, lab: PreparedDataset) -> Dataset:
    """Return the field images followed by the laboratory images, labeled with the shared classes."""
    field_data, lab_data = field.dataset, lab.dataset
    class_mapping = _match_classes(field_data.classes, lab_data.classes)
    if len(class_mapping) < 2:
        raise LeafbenchError(
            f"Mixing requires at least 2 shared classes, but {field.audit.dataset} and PlantVillage have "
            f"{len(class_mapping)}. Use PlantDoc's or PlantVillage's class names."
        )
    lab_offset = len(field_data.paths)
    paths = [f"{field.audit.dataset}/{path}" for path in field_data.paths]
    paths += [LAB_PREFIX + path for path in lab_data.paths]
    return Dataset(
        classes=list(class_mapping),
        healthy=[name for name in class_mapping if name in field_data.healthy],
        paths=paths,
        labels=np.concatenate(
            [_remap_labels(field_data, list(class_mapping)), _remap_labels(lab_data, list(class_mapping.values()))]
        ),
        digests=[*field_data.digests, *lab_data.digests],
        groups=np.concatenate([field_data.groups, lab_data.groups + lab_offset]),
        images=_ConcatenatedReader(field_data.images, lab_data.images, lab_offset, field_data.images.size),
        split=field_data.split,
        is_laboratory=np.arange(len(paths)) >= lab_offset,
    )


def _remap_labels(dataset: Dataset, shared_classes: Sequence[str]) -> Indices:
    """Return each image's index into `shared_classes`, or _UNSHARED_LABEL."""
    label_by_class = {name: label for label, name in enumerate(shared_classes)}
    return np.array([label_by_class.get(name, _UNSHARED_LABEL) for name in dataset.classes])[dataset.labels]


def _sort_stratified(dataset: Dataset, image_indices: Indices) -> Indices:
    """Return the indices of the shared classes' images, ordered so that every prefix is a stratified sample."""
    image_indices = dataset.sort_by_digest(image_indices[dataset.labels[image_indices] != _UNSHARED_LABEL])
    labels = dataset.labels[image_indices]
    quantiles = np.zeros(len(image_indices))
    for label in np.unique(labels):
        class_mask = labels == label
        quantiles[class_mask] = np.arange(class_mask.sum()) / class_mask.sum()
    return image_indices[np.argsort(quantiles, kind="stable")]
