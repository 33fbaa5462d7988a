import pytest
from dataset_helpers import encode_zip, prepare_builtin_dataset
from factories import create_image, encode_image, write_files
from PIL import Image

from leafbench.data.sources import plantpathology


def test_plantpathology_selects_single_label_rows(mock_download):
    labels = ["scab", "healthy", "scab frog_eye_leaf_spot"]
    files = {f"train_images/{index}.jpg": encode_image(create_image(index), "JPEG") for index in range(30)}
    files["test_images/x.jpg"] = b""
    files["train.csv"] = "image,labels\n" + "".join(f"{index}.jpg,{labels[index % 3]}\n" for index in range(30))
    mock_download(plantpathology, "ARCHIVE", encode_zip(files))
    audit = prepare_builtin_dataset("plantpathology").audit
    assert audit.classes == ["healthy", "scab"] and audit.notes[0].startswith("10 images with several labels")
    assert audit.differs_from_official


@pytest.mark.parametrize(("width", "expected"), [(256, True), (4000, False)])
def test_plantpathology_detects_resized_images(tmp_path, monkeypatch, width, expected):
    monkeypatch.setattr(plantpathology, "OFFICIAL_IMAGE_COUNT", 2)
    files = {f"train_images/{index}.jpg": encode_image(Image.new("RGB", (width, 64)), "JPEG") for index in range(2)}
    files["train.csv"] = b"image,labels\n0.jpg,scab\n1.jpg,healthy\n"
    assert plantpathology.load_manifest(write_files(tmp_path, files)).differs_from_official == expected
