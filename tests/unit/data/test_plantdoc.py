import pytest
from dataset_helpers import PLANTDOC_CLASSES, PLANTDOC_FILES, encode_zip, prepare_builtin_dataset
from factories import create_image, encode_image, write_files

from leafbench.data.sources import plantdoc


def test_plantdoc_downloads_once_and_excludes_untested_class(mock_download, monkeypatch):
    monkeypatch.setattr(plantdoc, "OFFICIAL_SPLIT_SIZES", {"train": 32, "test": 9})
    requests = mock_download(plantdoc, "ARCHIVE", encode_zip(PLANTDOC_FILES))
    audit = prepare_builtin_dataset("plantdoc").audit
    assert (audit.classes, audit.healthy) == (PLANTDOC_CLASSES, ["Apple leaf", "grape leaf"])
    assert prepare_builtin_dataset("plantdoc").audit == audit
    assert len(requests) == 1
    assert audit.is_builtin


@pytest.mark.parametrize("is_resized", [False, True])
def test_plantdoc_detects_resized_images(tmp_path, monkeypatch, is_resized):
    monkeypatch.setattr(plantdoc, "OFFICIAL_SPLIT_SIZES", {"train": 32, "test": 9})
    files = {
        name: encode_image(create_image(name, 48 if is_resized else 48 + index))
        for index, name in enumerate(PLANTDOC_FILES)
    }
    assert plantdoc.load_manifest(write_files(tmp_path, files)).differs_from_official == is_resized
