"""Flips 5% of a clean data set's labels, and prints how many of them `audit --label-errors` ranks in its first 7.5%."""

import sys
from dataclasses import replace

import numpy as np

from leafbench.analysis.label_errors import rank_label_errors
from leafbench.api.commands import LABEL_ERROR_IMAGE_SIZE
from leafbench.data.preparation import prepare_dataset
from leafbench.data.sources.registry import resolve_source
from leafbench.evaluation.frozen_features import compute_frozen_features
from leafbench.runtime.device import resolve_device


def main(path):
    dataset = prepare_dataset(resolve_source(path), None, LABEL_ERROR_IMAGE_SIZE).dataset
    features = compute_frozen_features(dataset, resolve_device(None))
    image_count, class_count = len(dataset.paths), len(dataset.classes)
    for seed in range(3):
        generator, labels = np.random.default_rng(seed), dataset.labels.copy()
        flipped = generator.choice(image_count, round(0.05 * image_count), replace=False)
        labels[flipped] = (labels[flipped] + generator.integers(1, class_count, len(flipped))) % class_count
        top = rank_label_errors(replace(dataset, labels=labels), features).head(round(0.075 * image_count))
        found_count = top["image"].isin([dataset.paths[index] for index in flipped]).sum()
        print(f"seed {seed}: {found_count} of {len(flipped)} flipped labels ({found_count / len(flipped):.1%})")


if __name__ == "__main__":
    main(sys.argv[1])
