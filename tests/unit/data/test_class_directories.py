import pytest
from dataset_helpers import (
    CLASS_NAMES,
    THREE_SPLIT_FILES,
    prepare_custom_dataset,
    read_split_contents,
    rename_files,
    write_dataset,
)
from factories import create_class_files, create_image, encode_image, write_files
from layout_helpers import read_manifest

from leafbench import LeafbenchError

LAYOUT_VARIANTS = {
    "two wrapper directories": lambda name: f"export/v2/{name}",
    "split aliases": lambda name: (
        name.replace("train/", "Training Set/").replace("val/", "valid/").replace("test/", "TEST/")
    ),
    "repeated split directory": lambda name: f"{name.partition('/')[0]}/{name}",
    "class above split": lambda name: "{1}/{0}/{2}".format(*name.split("/")),
    "wrong extension": lambda name: name.replace(".png", ".JPG"),
    "query string suffix": lambda name: name.replace(".png", ".png?1507122477"),
    "class name case": lambda name: name.replace("test/rust", "test/Rust "),
    "subdirectory": lambda name: name.replace("/1.png", "/june/1.png"),
}


@pytest.mark.parametrize("rename", LAYOUT_VARIANTS.values(), ids=LAYOUT_VARIANTS)
@pytest.mark.parametrize("as_zip", [False, True])
def test_read_class_directories_accepts_layout_variants(tmp_path, expected_contents, rename, as_zip):
    path = write_dataset(tmp_path, rename_files(THREE_SPLIT_FILES, rename), as_zip=as_zip)
    assert read_split_contents(path) == expected_contents


def test_read_class_directories_reports_unlabeled_images(tmp_path):
    files = create_class_files("train/") | {"test/1.png": encode_image(create_image(1))}
    audit = prepare_custom_dataset(write_files(tmp_path, files)).audit
    assert (audit.classes, audit.ignored) == (CLASS_NAMES, ["test/1.png"])


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"notes.txt": b""}, "contains no images"),
        ({"1.png": b""}, "not in class directories"),
        (THREE_SPLIT_FILES | create_class_files("holdout/", 1), "'holdout' next to its split directories"),
        (create_class_files("color/") | create_class_files("gray/"), "class level is ambiguous"),
    ],
)
def test_read_class_directories_rejects_invalid_layout(tmp_path, files, message):
    with pytest.raises(LeafbenchError, match=message):
        prepare_custom_dataset(write_files(tmp_path, files))


@pytest.mark.parametrize("directory", ["masks", "test", "test/test", "unlabeled", "images", "rust/masks", "metadata/a"])
def test_read_class_directories_excludes_non_class_directories(tmp_path, directory):
    extra_name = f"{directory}/extra.png"
    manifest = read_manifest(write_files(tmp_path, create_class_files() | {extra_name: b""}))
    assert ({sample.label for sample in manifest.samples}, manifest.ignored) == ({*CLASS_NAMES}, [extra_name])


@pytest.mark.parametrize("directories", [["images", "masks"], ["part_1", "part_2"], ["train_images", "records"]])
def test_read_class_directories_requires_option_for_generic_names(tmp_path, directories):
    write_files(tmp_path, create_class_files(count=1, classes=directories))
    with pytest.raises(LeafbenchError, match=r"could be classes.*--layout directories.*--labels"):
        read_manifest(tmp_path)
    assert {sample.label for sample in read_manifest(tmp_path, layout="directories").samples} == {*directories}


def test_read_class_directories_merges_nested_copy(tmp_path):
    files = create_class_files("PlantVillage/")
    dataset = prepare_custom_dataset(
        write_files(tmp_path, files | rename_files(files, "PlantVillage/{}".format))
    ).dataset
    assert (dataset.classes, len(dataset.paths), len(set(dataset.groups))) == (CLASS_NAMES, 60, 30)
    assert [dataset.classes[label] for label in dataset.labels] == [path.split("/")[-2] for path in dataset.paths]


def test_read_class_directories_finds_splits_beside_unlabeled_test_directory(tmp_path, expected_contents):
    files = rename_files(THREE_SPLIT_FILES, "Augmented/Augmented/{}".format) | {"test/test/1.png": b""}
    assert read_split_contents(write_files(tmp_path, files)) == expected_contents
