import hashlib
import json

import numpy as np
import pytest
from dataset_helpers import PLANTVILLAGE_CLASSES, create_plantvillage_files, encode_zip, prepare_builtin_dataset
from factories import create_image, encode_image, write_files

from leafbench.data.sources import plantvillage

LEAF_MAP = {f"rs_hl {index}": [f"{label}:::{index // 4}.0" for label in PLANTVILLAGE_CLASSES] for index in range(36)}


def test_plantvillage_reads_color_images_and_groups_by_leaf(mock_download):
    content = encode_zip(create_plantvillage_files())
    mock_download(plantvillage, "ARCHIVE", content, sha256=hashlib.sha256(content).hexdigest())
    mock_download(plantvillage, "LEAF_MAP", json.dumps(LEAF_MAP).encode())
    prepared = prepare_builtin_dataset("plantvillage")
    dataset, split = prepared.dataset, prepared.dataset.split
    assert len(dataset.paths) == 120 and all("/color/" in path for path in dataset.paths)
    assert sorted(np.bincount(dataset.groups)) == [1] * 12 + [4] * 27
    assert not set(dataset.groups[split.train]) & set(dataset.groups[np.r_[split.val, split.test]])
    assert prepared.audit.differs_from_official
    assert prepare_builtin_dataset("plantvillage-fruit").audit.classes == sorted(PLANTVILLAGE_CLASSES[:2])


def test_plantvillage_reports_missing_leaf_map(tmp_path):
    audit = prepare_builtin_dataset("plantvillage", write_files(tmp_path, create_plantvillage_files())).audit
    assert "no leaf-map.json" in " ".join(audit.describe_findings())


def test_plantvillage_matches_target_spot_keys_and_reports_coverage(tmp_path):
    files = create_plantvillage_files() | {
        f"raw/color/Tomato___Target_Spot/uuid___Com.G_TgS_FL {number}.JPG": encode_image(create_image(number))
        for number in range(8360, 8390)
    }
    leaf_map = {f"com.g_fl {number}": [f"Tomato___Target_Spot:::{number // 5}.0"] for number in range(8360, 8390)}
    write_files(tmp_path, files | {"leaf-map.json": json.dumps(leaf_map).encode()})
    prepared = prepare_builtin_dataset("plantvillage", tmp_path)
    assert sorted(np.bincount(prepared.dataset.groups)) == [1] * 120 + [5] * 6
    assert "covers 30 of 150 images (20.0%)" in " ".join(prepared.audit.notes)


@pytest.mark.parametrize(("size", "expected"), [(64, True), (256, False)])
def test_plantvillage_detects_resized_images(tmp_path, size, expected):
    files = {f"{name}/1.png": encode_image(create_image(name, size)) for name in PLANTVILLAGE_CLASSES}
    notes = plantvillage.load_manifest(write_files(tmp_path, files)).notes
    assert any(f"resized to {size}x{size}" in note for note in notes) == expected
