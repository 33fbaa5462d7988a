import numpy as np
import pytest
from dataset_helpers import THREE_SPLIT_FILES, encode_zip, prepare_custom_dataset, rename_files
from factories import write_files
from layout_helpers import LAYOUTS, RECORDS, encode_hub_parquet, encode_tar

from leafbench.deployment.image_lookup import load_referenced_images
from leafbench.storage.predictions import ImageReferences

FILES_BY_DATASET = {
    "data.tar.gz": {"data.tar.gz": encode_tar(LAYOUTS["csv per split"], "gz")},
    "data.zip": {"data.zip": encode_zip(LAYOUTS["parquet with images"])},
    "survey.xlsx": LAYOUTS["excel"],
    "train.parquet": {"train.parquet": encode_hub_parquet(RECORDS)},
    "data": LAYOUTS["parquet with images"],
    "escapes.zip": {"escapes.zip": encode_zip(rename_files(THREE_SPLIT_FILES, "\x1b[31m/{}".format))},
}


@pytest.mark.parametrize("name", FILES_BY_DATASET)
def test_load_referenced_images_finds_images_in_every_container(tmp_path, monkeypatch, name):
    monkeypatch.setenv("LEAFBENCH_CACHE", str(tmp_path / "cache"))
    directory = write_files(tmp_path / "original", FILES_BY_DATASET[name])
    dataset = prepare_custom_dataset(directory / name).dataset
    indices = dataset.split.val
    references = ImageReferences(
        np.array(dataset.paths)[indices], np.array([dataset.digests[i].hex() for i in indices])
    )
    expected = dataset.images.read(indices)
    np.testing.assert_array_equal(load_referenced_images(references, 32, []), expected)
    moved_path = directory.rename(tmp_path / "moved") / name
    np.testing.assert_array_equal(load_referenced_images(references, 32, [moved_path]), expected)
