import tarfile

import pytest
from dataset_helpers import (
    PLANTDOC_CLASSES,
    PLANTDOC_FILES,
    THREE_SPLIT_FILES,
    encode_zip,
    prepare_builtin_dataset,
    prepare_custom_dataset,
    read_split_contents,
    rename_files,
    write_dataset,
)
from factories import create_image, encode_image, write_file, write_files
from layout_helpers import encode_tar

from leafbench import LeafbenchError
from leafbench.data import containers


@pytest.mark.parametrize("as_zip", [False, True])
def test_container_skips_hidden_system_and_non_image_files(tmp_path, expected_contents, as_zip):
    names = ["train/.ipynb_checkpoints/1.png", "__MACOSX/train/rust/1.png", "train/rust/._1.png", "test/rust/Thumbs.db"]
    hidden_files = {name: encode_image(create_image(name)) for name in names}
    text_files = {"train/rust/notes.txt": b"x", "LICENSE": b"x"}
    path = write_dataset(tmp_path, THREE_SPLIT_FILES | hidden_files | text_files, as_zip=as_zip)
    audit = prepare_custom_dataset(path).audit
    assert (read_split_contents(path), audit.unreadable, audit.ignored) == (expected_contents, [], [])


def test_directory_container_is_read_only_and_skips_symlink_cycles(tmp_path, expected_contents):
    (write_files(tmp_path, THREE_SPLIT_FILES) / "train" / "rust" / "cycle").symlink_to(tmp_path)

    def snapshot_directories():
        return [(directory, directory.stat().st_mtime_ns, names) for directory, _, names in tmp_path.walk()]

    initial_snapshot = snapshot_directories()
    assert read_split_contents(tmp_path) == expected_contents
    assert snapshot_directories() == initial_snapshot


@pytest.mark.filterwarnings("ignore:Duplicate name")
def test_zip_container_reads_nonportable_member_names_without_extracting(tmp_path):
    names = ["a.png", "A.png", "a.png", "b.JPG?1.jpg", "CON.png", "x" * 300 + ".png", "../../../../out.png"]
    names = [*(f"w/train/rust/{name}" for name in names), "../train/rust/up.png", "w\\train\\rust\\back.png"]
    members = [*rename_files(THREE_SPLIT_FILES, "w/{}".format).items()]
    members += [(name, encode_image(create_image(index))) for index, name in enumerate(names)]
    path = write_dataset(tmp_path / "a" / "b", members, as_zip=True)
    assert prepare_custom_dataset(path).audit.counts["train"] == {"healthy": 10, "rust": 10 + len(names), "scab": 10}
    assert [file for file in tmp_path.rglob("*") if file.is_file()] == [path]


@pytest.mark.parametrize(
    ("limit_name", "message"),
    [("containers.MAX_FILE_COUNT", "limit of 10 files"), ("unpack_cache.MAX_UNPACKED_BYTES", "uncompressed size")],
)
def test_zip_container_rejects_archive_over_limit(tmp_path, monkeypatch, limit_name, message):
    monkeypatch.setattr(f"leafbench.data.{limit_name}", 10)
    with pytest.raises(LeafbenchError, match=message):
        prepare_custom_dataset(write_dataset(tmp_path, THREE_SPLIT_FILES, as_zip=True))


def test_zip_container_reports_oversized_member_as_unreadable(tmp_path, monkeypatch):
    monkeypatch.setattr(containers, "MAX_FILE_BYTES", 10**5)
    path = write_dataset(tmp_path, THREE_SPLIT_FILES | {"train/rust/large.png": bytes(10**6)}, as_zip=True)
    assert "exceeds the limit" in prepare_custom_dataset(path).audit.unreadable_reasons["train/rust/large.png"]


def test_zip_container_rejects_truncated_archive(tmp_path):
    with pytest.raises(LeafbenchError, match="not a valid zip"):
        prepare_custom_dataset(write_file(tmp_path / "data.zip", encode_zip(THREE_SPLIT_FILES)[:5000]))


@pytest.mark.parametrize("compression", ["", "gz", "bz2", "xz"])
def test_tar_container_reads_builtin_dataset_and_rejects_truncation(tmp_path, compression):
    content = encode_tar(PLANTDOC_FILES, compression)
    path = write_file(tmp_path / f"data.tar.{compression}".rstrip("."), content)
    assert prepare_builtin_dataset("plantdoc", path).dataset.classes == PLANTDOC_CLASSES
    for length in (10, len(content) // 1024 * 512):
        with pytest.raises(LeafbenchError, match="not a valid tar"):
            prepare_builtin_dataset("plantdoc", write_file(path, content[:length]))


def test_tar_container_resolves_links_only_inside_archive(tmp_path):
    outside_path = write_file(tmp_path / "outside.png", encode_image(create_image(0)))
    links = []
    for name, target in {"inside": "0.png", "outside": str(outside_path), "cycle": "cycle.png"}.items():
        links.append(link := tarfile.TarInfo(f"train/rust/{name}.png"))
        link.type, link.linkname = tarfile.SYMTYPE, target
    audit = prepare_custom_dataset(write_file(tmp_path / "a.tar", encode_tar(THREE_SPLIT_FILES, "", links))).audit
    assert (audit.dataset, audit.unreadable) == ("a", ["train/rust/cycle.png", "train/rust/outside.png"])
    assert audit.exact_duplicates == [["train/rust/0.png", "train/rust/inside.png"]]


def test_tar_container_limits_decompressed_size(tmp_path, monkeypatch):
    monkeypatch.setattr("leafbench.data.unpack_cache.MAX_UNPACKED_BYTES", 10)
    with pytest.raises(LeafbenchError, match="uncompressed size"):
        prepare_custom_dataset(write_file(tmp_path / "data.tgz", encode_tar(THREE_SPLIT_FILES, "gz")))
