import pytest
from dataset_helpers import CLASS_NAMES, prepare_custom_dataset
from factories import write_file, write_files
from layout_helpers import FLAT_IMAGES, RECORDS, encode_csv, read_manifest

from leafbench import LeafbenchError

LABELS = [record.label for record in RECORDS]
SPLIT_CELLS = [record.split for record in RECORDS]
GROUPS = [f"p{index // 2}" for index in range(len(RECORDS))]
CROPS = ["Tomato", "Potato", "Bell pepper"] * 15


@pytest.fixture
def write_columns(tmp_path):
    def write(**columns):
        rows = zip([record.name for record in RECORDS], *columns.values(), strict=True)
        return write_file(write_files(tmp_path, FLAT_IMAGES) / "labels.csv", encode_csv(["image", *columns], rows))

    return write


@pytest.mark.parametrize("header", ["phase", "Train/Test", "usage", "data_split"])
def test_select_split_column_recognizes_split_names(write_columns, header):
    path = write_columns(label=LABELS, **{header: SPLIT_CELLS})
    assert [sample.split for sample in read_manifest(path).samples] == SPLIT_CELLS
    assert {sample.split for sample in read_manifest(path, columns={"split": ""}).samples} == {None}


def test_select_split_column_recognizes_flag(write_columns):
    path = write_columns(label=LABELS, is_valid=[split == "val" for split in SPLIT_CELLS])
    assert [sample.split for sample in read_manifest(path).samples] == [s.replace("test", "train") for s in SPLIT_CELLS]
    path = write_columns(label=LABELS, is_valid=[split != "val" for split in SPLIT_CELLS])
    assert {sample.split for sample in read_manifest(path).samples} == {None}


@pytest.mark.parametrize("header", ["plant", "tree_id", "specimen_id"])
def test_select_group_column_keeps_individuals_in_one_split(write_columns, header):
    dataset = prepare_custom_dataset(write_columns(label=LABELS, **{header: GROUPS})).dataset
    splits = (dataset.split.train, dataset.split.val, dataset.split.test)
    assert sum(len({GROUPS[index] for index in indices}) for indices in splits) == len(set(GROUPS))
    assert len(set(dataset.groups)) == len(set(GROUPS))


def test_column_selector_lists_unused_columns(write_columns):
    manifest = read_manifest(write_columns(label=LABELS, plant=CROPS, disease=GROUPS))
    assert [(sample.label, sample.group) for sample in manifest.samples] == [(label, None) for label in LABELS]
    assert manifest.notes[0].startswith("Unused columns: 'plant', 'disease'")


@pytest.mark.parametrize(
    ("columns", "role", "header", "message"),
    [
        ({"category": CROPS, "disease": LABELS}, "label", "disease", "label=category or --columns label=disease"),
        ({"label": LABELS, "tree_id": GROUPS, "leaf_id": GROUPS[::-1]}, "group", "tree_id", "'tree_id', 'leaf_id'"),
        ({"label": LABELS, "plant": ["north", "south", "east"] * 15}, "group", "plant", "group=plant .*group= for"),
        ({"label": LABELS, "a": SPLIT_CELLS, "b": SPLIT_CELLS[::-1]}, "split", "b", "split=a or --columns split=b"),
    ],
)
def test_column_selector_requires_a_choice_between_candidates(write_columns, columns, role, header, message):
    path = write_columns(**columns)
    with pytest.raises(LeafbenchError, match=message):
        read_manifest(path)
    assert [getattr(sample, role) for sample in read_manifest(path, columns={role: header}).samples] == columns[header]


def test_select_label_columns_prefers_names_to_equivalent_ids(write_columns):
    path = write_columns(target=[record.class_id for record in RECORDS], diagnosis=LABELS)
    assert [sample.label for sample in read_manifest(path).samples] == LABELS


def test_select_label_columns_accepts_requested_one_hot_columns(write_columns):
    path = write_columns(
        blurry=[1, 0, 0] * 15, **{name: [int(label == name) for label in LABELS] for name in CLASS_NAMES}
    )
    with pytest.raises(LeafbenchError, match=r"15 of 45 images have several labels: 'blurry \+ "):
        read_manifest(path)
    assert [sample.label for sample in read_manifest(path, columns={"label": "healthy+rust+scab"}).samples] == LABELS
    with pytest.raises(LeafbenchError, match="needs one column 'mildew'"):
        read_manifest(path, columns={"label": "mildew"})


def test_group_column_merges_integer_and_float_notation(write_columns):
    path = write_columns(label=LABELS, tree_id=["12", "12.0", "13"] * 15)
    assert {sample.group for sample in read_manifest(path).samples} == {"12", "13"}


@pytest.mark.parametrize("cell", ["1e0", "1,0", "TRUE", "0", "n/a", "2"])
def test_one_hot_cell_is_parsed_or_rejected_but_never_removes_its_class(write_columns, cell):
    columns = {name: [int(label == name) for label in LABELS] for name in CLASS_NAMES}
    columns["healthy"][0] = cell
    path = write_columns(**columns)
    if cell in ("n/a", "2"):
        with pytest.raises(LeafbenchError, match=f"Line 2 .* '{cell}' in the one-hot column 'healthy'"):
            read_manifest(path)
        return
    manifest, unlabeled_count = read_manifest(path), int(cell == "0")
    assert [sample.label for sample in manifest.samples] == LABELS[unlabeled_count:]
    assert len(manifest.ignored) == unlabeled_count
