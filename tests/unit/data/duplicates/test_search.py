import numpy as np
import pytest
from dataset_helpers import prepare_custom_dataset
from duplicate_helpers import create_textured_image, find_groups, list_groups, paste_leaf, write_images
from factories import create_image
from image_edits import EDITS, apply_random_edits, crop_image, letterbox_image, rotate_image
from PIL import Image, ImageDraw

from leafbench.data.duplicates import keypoint_cache, search
from leafbench.data.preparation import prepare_dataset
from leafbench.data.sources.registry import SOURCES


def group_images(directory, images):
    return find_groups(write_images(directory, images), images)


def create_class_images():
    return {
        f"{split}/{label}/{index}.jpg": create_textured_image([len(split), len(label), index])
        for split, count in (("train", 5), ("test", 3))
        for label in ("healthy", "rust")
        for index in range(count)
    }


def create_edited_images(source_count):
    rng = np.random.default_rng(0)
    return {
        f"{seed}-{index}.jpg": apply_random_edits(create_textured_image(seed), rng)[0]
        for seed in range(source_count)
        for index in range(4)
    }


def record_calls(monkeypatch, module, name):
    calls, function = [], getattr(module, name)
    monkeypatch.setattr(module, name, lambda *arguments: calls.append(None) or function(*arguments))
    return calls


@pytest.mark.parametrize("edit", EDITS, ids=lambda edit: edit.__name__)
def test_find_duplicates_groups_edited_copy_with_its_source(tmp_path, edit):
    rng = np.random.default_rng(0)
    images = {f"{seed}.jpg": create_textured_image(seed) for seed in range(4)}
    copies = {f"copy-{name}": edit(image, rng) for name, image in images.items()}
    assert group_images(tmp_path, images | copies) == [[name, f"copy-{name}"] for name in images]


def test_prepare_dataset_keeps_rotated_crops_of_randomly_labeled_images_in_one_split(tmp_path):
    rng = np.random.default_rng(0)
    images = {}
    for seed, label in enumerate(rng.permutation(60) % 4):
        source = create_textured_image(seed, (192, 192))
        for index in range(12):
            rotated = source.rotate(rng.uniform(0, 360), Image.Resampling.BILINEAR)
            images[f"class{label}/{seed}-{index}.jpg"] = crop_image(rotated, rng).resize((112, 112))
    dataset = prepare_custom_dataset(write_images(tmp_path, images)).dataset
    sources = np.array([path.partition("-")[0] for path in dataset.paths])
    assert list_groups(dataset.paths, dataset.groups) == list_groups(dataset.paths, sources)
    assert (
        sum(len(set(sources[indices])) for indices in (dataset.split.train, dataset.split.val, dataset.split.test))
        == 60
    )


def test_prepare_dataset_removes_training_images_with_edited_copies_in_test_split(tmp_path):
    images, rng = create_class_images(), np.random.default_rng(0)
    images["test/rust/crop.jpg"] = images["train/rust/0.jpg"].crop((5, 4, 187, 156))
    images["test/rust/rotation.jpg"] = images["train/healthy/0.jpg"].rotate(3, Image.Resampling.BILINEAR)
    images["test/rust/letterbox.jpg"] = letterbox_image(images["train/rust/1.jpg"], rng)
    audit = prepare_custom_dataset(write_images(tmp_path, images)).audit
    assert sorted(audit.removed) == ["train/healthy/0.jpg", "train/rust/0.jpg", "train/rust/1.jpg"]
    assert audit.near_duplicates == audit.leaks
    assert audit.label_conflicts == [["test/rust/rotation.jpg", "train/healthy/0.jpg"]]


def test_prepare_dataset_groups_repeated_shots_without_label_conflict(tmp_path):
    images = create_class_images()
    # The background changes between the shots, as it does through parallax.
    images["train/rust/shot.jpg"] = paste_leaf(create_textured_image(1), 0, (130, 100), (96, 80))
    images["test/healthy/shot.jpg"] = paste_leaf(create_textured_image(2), 0, (130, 100), (90, 85)).rotate(10)
    audit = prepare_custom_dataset(write_images(tmp_path, images)).audit
    assert audit.repeated_shots == audit.leaks == [["test/healthy/shot.jpg", "train/rust/shot.jpg"]]
    assert audit.label_conflicts == audit.near_duplicates == []
    assert "repeated shots" in " ".join(audit.describe_findings())


def test_find_duplicates_ignores_shared_watermark_and_footer(tmp_path):
    images = {}
    for seed in range(12):
        image = paste_leaf(Image.new("RGB", (240, 200), "white"), seed, (150, 110), (120, 85))
        canvas = ImageDraw.Draw(image)
        canvas.text((120, 85), "stock photo", "gray", anchor="mm", font_size=26)
        canvas.rectangle((0, 160, 240, 200), "navy")
        canvas.text((4, 162), "Download from the photo library\nPreview only, image ID 4815162342", font_size=14)
        images[f"{seed}.jpg"] = image
    images["copy.jpg"] = rotate_image(images["0.jpg"], np.random.default_rng(0))
    assert [group for group in group_images(tmp_path, images) if len(group) > 1] == [["0.jpg", "copy.jpg"]]


@pytest.mark.parametrize(("image_count", "max_offset"), [(10, 8), (80, 45)])
def test_find_duplicates_ignores_shared_backdrop(tmp_path, image_count, max_offset):
    backdrop, rng = create_textured_image(1000), np.random.default_rng(0)
    centers = (rng.integers(-max_offset, max_offset, (image_count, 2)) + np.array([96, 80])).tolist()
    images = {f"{seed}.jpg": paste_leaf(backdrop, seed, (100, 70), center) for seed, center in enumerate(centers)}
    assert len(group_images(tmp_path, images)) == image_count


def test_find_duplicates_separates_tiny_and_textureless_images(tmp_path):
    images = {f"{seed}.jpg": create_image(seed) for seed in range(200)}
    images |= {f"{size}.jpg": Image.new("RGB", size, "green") for size in [(1, 1), (3000, 2), (16, 16), (300, 300)]}
    assert len(group_images(tmp_path, images)) == len(images)


def test_find_duplicates_separates_demo_images():
    dataset = prepare_dataset(SOURCES["demo"], None, 32).dataset
    assert len(set(dataset.groups)) == len(dataset.paths)


def test_find_duplicates_is_independent_of_order_names_image_size_and_cache_state(tmp_path, monkeypatch):
    images = create_edited_images(8)
    names, directory = list(images), write_images(tmp_path / "data", images)
    monkeypatch.setenv("LEAFBENCH_CACHE", str(tmp_path / "complete"))
    expected = find_groups(directory, names)
    assert 8 <= len(expected) < 16

    monkeypatch.setenv("LEAFBENCH_CACHE", str(tmp_path / "incremental"))
    shuffled_names = np.random.default_rng(0).permutation(names).tolist()
    find_groups(directory, shuffled_names[:15], 320)
    assert find_groups(directory, shuffled_names, 320) == expected

    monkeypatch.setenv("LEAFBENCH_CACHE", str(tmp_path / "renamed"))
    original_names = {f"{index}.jpg": name for index, name in enumerate(shuffled_names)}
    groups = group_images(tmp_path / "other", {new: images[old] for new, old in original_names.items()})
    assert sorted(sorted(original_names[name] for name in group) for group in groups) == expected


def test_find_duplicates_computes_only_uncached_features_and_verdicts(tmp_path, monkeypatch):
    monkeypatch.setenv("LEAFBENCH_CACHE", str(tmp_path / "cache"))
    images = create_edited_images(8)
    names, directory = list(images), write_images(tmp_path / "data", images)
    find_groups(directory, names[:-1])
    extractions = record_calls(monkeypatch, keypoint_cache, "extract_features")
    verifications = record_calls(monkeypatch, search, "verify_pair")
    searches = record_calls(monkeypatch, search, "find_candidate_pairs")
    find_groups(directory, names[:-1], 64)
    assert extractions == verifications == searches == []
    find_groups(directory, names)
    assert len(extractions) == 1 and 1 <= len(verifications) <= 10


def test_find_duplicates_groups_augmented_names_unless_only_a_generic_stem_is_shared(tmp_path, monkeypatch):
    monkeypatch.setenv("LEAFBENCH_CACHE", str(tmp_path / "cache"))
    # Without candidates from the keypoint search, only the names can link these images.
    monkeypatch.setattr(search, "find_candidate_pairs", lambda *_: (np.empty((0, 2), int), np.empty(0, int)))
    images = {
        f"1_jpg.rf.{seed}{angle:031x}.jpg": create_textured_image(seed).rotate(angle, Image.Resampling.BILINEAR)
        for seed in range(3)
        for angle in (0, 15)
    }
    expected = [list(images)[start : start + 2] for start in (0, 2, 4)]
    stem = "a37f34f7-022d-461a-8a3d-95f5cd774e35___LAB_Leaf 7"
    variants = {f"{stem}{suffix}.JPG": create_image(suffix) for suffix in ("", "_90deg", "_flipLR", "_new30degFlipLR")}
    assert group_images(tmp_path / "data", images | variants) == [*expected, sorted(variants)]
