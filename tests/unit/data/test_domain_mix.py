from dataclasses import replace

import numpy as np
import pytest
from dataset_helpers import PLANTDOC_CLASSES, PLANTDOC_FILES, create_plantvillage_files, prepare_builtin_dataset
from factories import write_files

from leafbench.data.domain_mix import LAB_PREFIX, mix_domains


@pytest.fixture(scope="module")
def field(tmp_path_factory):
    return prepare_builtin_dataset("plantdoc", write_files(tmp_path_factory.mktemp("field"), PLANTDOC_FILES))


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    directory = write_files(tmp_path_factory.mktemp("lab"), create_plantvillage_files())
    return prepare_builtin_dataset("plantvillage", directory)


def test_mix_domains_yields_requested_fractions_and_common_test_split(field, lab):
    datasets, audit = mix_domains(field, lab, (0.25, 0.75))
    assert audit.classes == PLANTDOC_CLASSES[:2]
    for fraction, dataset in datasets.items():
        assert np.mean([dataset.paths[index].startswith("plantdoc/") for index in dataset.split.train]) == fraction
        np.testing.assert_array_equal(dataset.split.test, datasets[0.25].split.test)
        assert all(("rust" in dataset.paths[index]) == (dataset.labels[index] == 1) for index in dataset.split.train)
    last_indices = dataset.split.train[-1:]
    expected_pixels = lab.dataset.images.read(last_indices - len(field.dataset.paths))
    np.testing.assert_array_equal(dataset.images.read(last_indices), expected_pixels)


def test_mix_domains_flags_laboratory_images_without_changing_fingerprint(field, lab):
    dataset = mix_domains(field, lab, [0.5])[0][0.5]
    assert dataset.is_laboratory.tolist() == [path.startswith(LAB_PREFIX) for path in dataset.paths]
    assert replace(dataset, is_laboratory=None).fingerprint == dataset.fingerprint


def test_mix_domains_propagates_unofficial_laboratory_data(field, lab):
    official_field = replace(field, audit=replace(field.audit, differs_from_official=False))
    assert mix_domains(official_field, lab, [0.5])[1].differs_from_official
