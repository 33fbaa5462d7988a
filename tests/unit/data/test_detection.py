from itertools import product

import pytest
from dataset_helpers import CLASS_NAMES, encode_zip, prepare_custom_dataset, read_split_contents, rename_files
from factories import write_file, write_files
from layout_helpers import (
    CLASS_IDS_CSV,
    CLASS_IMAGES,
    FLAT_IMAGES,
    LABELS_CSV,
    LAYOUTS,
    RECORDS,
    RECORDS_BY_SPLIT,
    SPLITS,
    create_image_files,
    encode_csv,
    encode_hub_parquet,
    encode_lines,
    encode_tar,
    read_manifest,
)

from leafbench import LeafbenchError

SITE_IMAGES = {f"site_{'ab'[index % 2]}/{record.name}": record.content for index, record in enumerate(RECORDS)}


@pytest.mark.parametrize(
    ("layout", "container"),
    [*product(LAYOUTS, ["directory"]), *product(["csv per split", "excel", "parquet with images"], ["zip", "tar"])],
)
def test_read_dataset_reads_published_layouts(tmp_path, expected_contents, layout, container):
    files = LAYOUTS[layout]
    wrapped_files = rename_files(files, "release/{}".format)
    if container == "directory":
        path = write_files(tmp_path, files)
    elif container == "zip":
        path = write_file(tmp_path / "data.zip", encode_zip(wrapped_files))
    else:
        path = write_file(tmp_path / "data.tar.gz", encode_tar(wrapped_files, "gz"))
    assert read_split_contents(path) == expected_contents


def test_audit_describes_layout_and_classes(tmp_path):
    audit = prepare_custom_dataset(write_files(tmp_path, LAYOUTS["label file beside flat directories"])).audit
    assert audit.describe_findings()[:2] == [
        "Layout: labels from 'train.csv' (image: 'image_id'; label: 'label'; split: 'split'); "
        "class names from 'label_num_to_disease_map.json'.",
        "Classes (3): 'healthy', 'rust', 'scab'.",
    ]


def test_read_dataset_reports_images_of_unlabeled_test_table(tmp_path):
    test_records = RECORDS_BY_SPLIT["test"]
    files = FLAT_IMAGES | {
        "train.csv": encode_csv(["image_id", *CLASS_NAMES], [[r.stem, *r.one_hot] for r in RECORDS_BY_SPLIT["train"]]),
        "test.csv": encode_csv(["image_id"], [[r.stem] for r in test_records]),
        "sample_submission.csv": encode_csv(["image_id", *CLASS_NAMES], [[r.stem, 1, 0, 0] for r in test_records]),
    }
    audit = prepare_custom_dataset(write_files(tmp_path, files)).audit
    assert [sum(counts.values()) for counts in audit.counts.values()] == [24, 3, 3]
    assert len(audit.ignored) == 15


def test_read_dataset_requires_a_choice_when_labels_contradict_directories(tmp_path, expected_contents):
    write_files(tmp_path, SITE_IMAGES | {"survey.csv": LABELS_CSV})
    with pytest.raises(LeafbenchError, match=r"'survey.csv' or the directory names.*--labels.*--layout directories"):
        read_manifest(tmp_path)
    assert read_split_contents(tmp_path, labels="survey.csv") == expected_contents
    assert read_split_contents(tmp_path, layout="csv") == expected_contents
    assert {sample.label for sample in read_manifest(tmp_path, layout="directories").samples} == {"site_a", "site_b"}


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (SITE_IMAGES | {"survey.csv": CLASS_IDS_CSV}, "or the directory names"),
        (CLASS_IMAGES | {"survey.csv": LABELS_CSV.replace(b"rust", b"scab", 1)}, "'scab' but is in 'rust'"),
        (SITE_IMAGES | {"labels.csv": LABELS_CSV.replace(b"label", b"finding")}, "--columns label=.*--layout dir"),
        (SITE_IMAGES | {"labels.csv": LABELS_CSV.decode().encode("utf-16")}, "not UTF-8.*--layout directories"),
        (SITE_IMAGES | {"labels.xls": b"x"}, "Save it as .xlsx"),
        (FLAT_IMAGES | {"labels.xlsx": b"x"}, "not a valid workbook"),
        (FLAT_IMAGES | {"labels.parquet": b"x"}, "as Parquet"),
        (
            FLAT_IMAGES | {"a.csv": LABELS_CSV, "b.csv": LABELS_CSV.replace(b"rust", b"scab")},
            "'a.csv'.*'b.csv'.*--labels",
        ),
        (
            create_image_files("{r.split}/{r.label}/{r.name}") | {"a.csv": LABELS_CSV.replace(b"test", b"train")},
            "in a test directory.*--labels.*--layout",
        ),
        ({f"{name}/train.parquet": encode_hub_parquet(RECORDS) for name in ("color", "gray")}, "--labels 'color/"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_read_dataset_rejects_ambiguous_or_invalid_label_files(tmp_path, files, message):
    with pytest.raises(LeafbenchError, match=message):
        read_manifest(write_files(tmp_path, files))


def test_labels_option_selects_one_of_several_published_splits(tmp_path, expected_contents):
    files = FLAT_IMAGES.copy()
    for fold in range(2):
        for split, records in zip(SPLITS[fold:] + SPLITS[:fold], RECORDS_BY_SPLIT.values(), strict=True):
            files[f"labels/{split}_subset{fold}.csv"] = b"Filename,Label\n" + encode_lines(
                "{r.name},{r.label}", records
            )
    with pytest.raises(LeafbenchError, match=r"45 images in different splits.*--labels"):
        read_manifest(write_files(tmp_path, files))
    assert read_split_contents(tmp_path, labels="*_subset0.csv") == expected_contents


def test_labels_option_accepts_file_outside_archive(tmp_path, expected_contents):
    write_files(tmp_path, {"images.zip": encode_zip(FLAT_IMAGES), "labels.csv": LABELS_CSV})
    assert read_split_contents(tmp_path / "images.zip", labels=tmp_path / "labels.csv") == expected_contents


@pytest.mark.parametrize(
    "extra_files",
    [
        {"labels.csv": b"image,label\n" + encode_lines("{r.name},{r.label}", RECORDS[::-2])},
        {"train_log.csv": b"epoch,loss\n1,0.5\n2,0.4\n", "README.txt": b"1\xff\n", "info.json": b"{"},
        {"test_predictions.csv": b"image,predicted,confidence\n" + encode_lines("{r.name},rust,1", RECORDS[:9])},
        {f"annotations/{r.stem}.txt": b"0 0.5 0.5 1 1\n" for r in RECORDS},
    ],
    ids=["consistent labels", "unrelated files", "predictions", "annotations"],
)
def test_read_dataset_keeps_fingerprint_of_class_directories(tmp_path, extra_files):
    expected = prepare_custom_dataset(write_files(tmp_path, CLASS_IMAGES)).dataset.fingerprint
    assert prepare_custom_dataset(write_files(tmp_path, extra_files)).dataset.fingerprint == expected


def test_read_dataset_reports_image_in_two_split_lists_as_leak(tmp_path):
    files = CLASS_IMAGES | {
        "train.txt": encode_lines("{r.name}", [*RECORDS_BY_SPLIT["train"], RECORDS[-1]]),
        "test.txt": encode_lines("{r.name}", RECORDS_BY_SPLIT["test"]),
    }
    audit = prepare_custom_dataset(write_files(tmp_path, files)).audit
    assert (audit.removed, len(audit.ignored)) == ([f"images/scab/{RECORDS[-1].name}"], 6)


def test_parquet_images_follow_a_changed_file_and_omit_unlabeled_rows(tmp_path):
    path = write_file(tmp_path / "train.parquet", encode_hub_parquet(RECORDS))
    assert read_manifest(path).container.read("train.parquet/image/0") == RECORDS[0].content
    path.write_bytes(encode_hub_parquet(RECORDS[1:4], [0, -1, 2]))
    manifest = read_manifest(path)
    assert [(manifest.container.read(sample.name), sample.label) for sample in manifest.samples] == [
        (RECORDS[1].content, "healthy"),
        (RECORDS[3].content, "scab"),
    ]


@pytest.mark.parametrize(
    ("dataset", "options", "message"),
    [
        (".", {"layout": "coco"}, "Use one of directories, csv"),
        (".", {"labels": "absent.csv"}, "matches no file"),
        (".", {"layout": "excel"}, "no matching label file"),
        ("labels.csv", {"labels": "labels.csv"}, "is a label file"),
        ("plantdoc", {"multi_label": "drop"}, "built-in"),
    ],
)
def test_read_dataset_rejects_inapplicable_options(tmp_path, monkeypatch, dataset, options, message):
    monkeypatch.chdir(write_files(tmp_path, FLAT_IMAGES | {"labels.csv": LABELS_CSV}))
    with pytest.raises(LeafbenchError, match=message):
        read_manifest(dataset, **options)
