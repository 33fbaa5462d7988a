import re

import pandas as pd
import pytest
from factories import create_class_files, write_file, write_files
from hypothesis import given
from hypothesis import strategies as st
from training_helpers import load_dataset

import leafbench
from leafbench.data.split_export import build_directory_names, build_file_stems


def list_split_digests(dataset):
    return {name: {dataset.digests[index] for index in indices} for name, indices in vars(dataset.split).items()}


@given(st.lists(st.text("aA./\\:= _", min_size=1, max_size=3) | st.just("CON"), unique_by=str.casefold))
def test_build_directory_names_returns_distinct_portable_names(class_names):
    names = build_directory_names(class_names)
    assert len({name.casefold() for name in names}) == len(class_names)
    assert not any(re.search(r"[/\\:]|^[.=]|[. ]$|^CON$", name) for name in names)


def test_build_file_stems_distinguishes_identical_files():
    assert build_file_stems(["a/Leaf 1.png", "b/leaf?1.jpg"], [bytes(16)] * 2) == [
        "Leaf_1-000000000000",
        "leaf_1-000000000000-2",
    ]


def test_split_writes_same_split_as_training(tmp_path):
    directory = write_files(tmp_path / "leaves", create_class_files("", 10, ("healthy", "rust: early?", "=scab")))
    table = leafbench.split(directory, out=tmp_path / "split")
    assert list_split_digests(load_dataset(tmp_path / "split", 32)) == list_split_digests(load_dataset(directory, 32))
    assert table["image"].tolist() == pd.read_csv(tmp_path / "split/split.csv")["image"].tolist()
    for row in table.itertuples():
        assert (tmp_path / "split" / row.image).read_bytes() == (directory / row.original_image).read_bytes()
        assert row.original_image.startswith(f"{row.original_label}/")


def test_split_rejects_unsafe_output_directory(tmp_path):
    directory = write_files(tmp_path / "leaves", create_class_files())
    with pytest.raises(leafbench.LeafbenchError, match="inside the data set"):
        leafbench.split(directory, out=directory / "split")
    with pytest.raises(leafbench.LeafbenchError, match="not an empty directory"):
        leafbench.split(directory, out=write_file(tmp_path / "out/notes.txt", b"").parent)
