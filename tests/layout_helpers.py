"""THREE_SPLIT_FILES in the layouts of published data sets."""

import csv
import io
import json
import tarfile
from typing import NamedTuple

import pyarrow as pa
from dataset_helpers import CLASS_NAMES, THREE_SPLIT_FILES
from openpyxl import Workbook
from pyarrow.parquet import write_table

from leafbench.config.layout_options import LayoutOptions
from leafbench.data.sources.registry import resolve_source

SPLITS = ("train", "val", "test")


class Record(NamedTuple):
    stem: str
    label: str
    split: str
    content: bytes

    @property
    def name(self):
        return f"{self.stem}.png"

    @property
    def class_id(self):
        return CLASS_NAMES.index(self.label)

    @property
    def one_hot(self):
        return [int(name == self.label) for name in CLASS_NAMES]


RECORDS = [
    Record(str(index), *name.split("/")[1::-1], content)
    for index, (name, content) in enumerate(THREE_SPLIT_FILES.items())
]
RECORDS_BY_SPLIT = {split: [record for record in RECORDS if record.split == split] for split in SPLITS}


def create_image_files(template):
    """Return every image, at the path that `template` gives its record `r`."""
    return {template.format(r=record): record.content for record in RECORDS}


def read_manifest(path, **layout_options):
    return resolve_source(str(path), LayoutOptions(**layout_options)).load_manifest(None)


def encode_csv(header, rows):
    csv.writer(text := io.StringIO()).writerows([header, *rows])
    return text.getvalue().encode()


def encode_lines(template, records=RECORDS):
    return "".join(template.format(r=record) + "\n" for record in records).encode()


def encode_workbook(rows_by_sheet):
    workbook = Workbook(write_only=True)
    for title, rows in rows_by_sheet.items():
        sheet = workbook.create_sheet(title)
        for row in rows:
            sheet.append(row)
    workbook.save(buffer := io.BytesIO())
    return buffer.getvalue()


def encode_parquet(columns, features=None):
    metadata = {"huggingface": json.dumps({"info": {"features": features}})} if features else None
    write_table(pa.table(columns, metadata=metadata), buffer := io.BytesIO(), row_group_size=7)
    return buffer.getvalue()


def encode_hub_parquet(records, labels=None):
    columns = {
        "image": [{"bytes": record.content, "path": None} for record in records],
        "labels": labels or [record.class_id for record in records],
    }
    return encode_parquet(
        columns, {"image": {"_type": "Image"}, "labels": {"names": CLASS_NAMES, "_type": "ClassLabel"}}
    )


def encode_tar(files, compression="", extra_members=()):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode=f"w:{compression}") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(f"./{name}")
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
        for member in extra_members:
            archive.addfile(member)
    return buffer.getvalue()


def _create_split_files(name_template, encode):
    return {name_template.format(split): encode(records) for split, records in RECORDS_BY_SPLIT.items()}


FLAT_IMAGES = create_image_files("images/{r.name}")
CLASS_IMAGES = create_image_files("images/{r.label}/{r.name}")
SPLIT_IMAGES = create_image_files("{r.split}/{r.name}")
LABELS_CSV = encode_csv(["image", "label", "split"], [[r.name, r.label, r.split] for r in RECORDS])
CLASS_IDS_CSV = encode_csv(["image_id", "label", "split"], [[r.name, r.class_id, r.split] for r in RECORDS])

# Each of these has the contents of THREE_SPLIT_FILES in each split.
LAYOUTS = {
    "label file beside flat directories": create_image_files("{r.split}_images/{r.name}")
    | {
        "train.csv": CLASS_IDS_CSV,
        "sample_submission.csv": encode_csv(["image_id", "label"], [[r.name, 0] for r in RECORDS]),
        "label_num_to_disease_map.json": json.dumps(dict(enumerate(CLASS_NAMES))).encode(),
        "train_tfrecords/0.tfrec": bytes(64),
    },
    "label file beside images and masks": FLAT_IMAGES
    | {f"masks/{r.name}": RECORDS[0].content for r in RECORDS}
    | {"labels.csv": LABELS_CSV},
    "label file and split directories": SPLIT_IMAGES
    | {"labels.csv": b"image,label\n" + encode_lines("{r.name},{r.label}")},
    "label file beside other images": create_image_files("leaves/{r.name}")
    | {"figures/map.png": RECORDS[0].content, "labels.csv": LABELS_CSV},
    "csv per split": FLAT_IMAGES
    | _create_split_files(
        "{}_labels.csv", lambda records: encode_csv(["id", "class"], [[r.stem, r.label] for r in records])
    ),
    "one-hot csv per split": SPLIT_IMAGES
    | _create_split_files(
        "{}/_classes.csv",
        lambda records: encode_csv(["filename", *CLASS_NAMES, "Unlabeled"], [[r.name, *r.one_hot, 0] for r in records]),
    ),
    "one-hot without extensions": FLAT_IMAGES
    | {"train.csv": encode_csv(["image_id", *CLASS_NAMES, "phase"], [[r.stem, *r.one_hot, r.split] for r in RECORDS])},
    "coded list": CLASS_IMAGES
    | {
        "trainval.txt": "".join(
            f"{r.label}/{r.name}={r.class_id}={['test', 'train', 'val'].index(r.split)}\n" for r in RECORDS
        ).encode()
    },
    "lists per class": {
        name.replace("/train/", "/images/train-")
        .replace("/val/", "/images/val-")
        .replace("/test/", "/images/test-"): content
        for name, content in (
            ("{1}/{0}/{2}".format(*name.split("/")), content) for name, content in THREE_SPLIT_FILES.items()
        )
    }
    | {
        f"{label}/sets/{split}.txt": "".join(f"{split}-{index}\n" for index in range(count)).encode()
        for label in CLASS_NAMES
        for split, count in zip(SPLITS, (10, 2, 3), strict=True)
    },
    "lists with trainval and all": CLASS_IMAGES
    | {
        "meta/all.txt": encode_lines("{r.label}/{r.stem}"),
        "meta/trainval.txt": encode_lines("{r.label}/{r.stem}", RECORDS_BY_SPLIT["train"] + RECORDS_BY_SPLIT["val"]),
        "meta/val.txt": encode_lines("{r.label}/{r.stem}", RECORDS_BY_SPLIT["val"]),
        "meta/test.txt": encode_lines("{r.label}/{r.stem}", RECORDS_BY_SPLIT["test"]),
    },
    "labeled lists and class names": FLAT_IMAGES
    | {"classes.txt": b"1 healthy\n2 rust\n3 scab\n"}
    | _create_split_files("{}.txt", lambda records: encode_lines("{r.name} {r.class_id}", records)),
    "numbered directories and class names": create_image_files("{r.split}/{r.class_id}/{r.name}")
    | {"classes.txt": b"healthy\nrust\nscab\n"},
    "class directories and split column": CLASS_IMAGES
    | {"splits.csv": b"file,usage\n" + encode_lines("{r.name},{r.split}")},
    "class directories and flat test directory": {
        f"test/{r.name}" if r.split == "test" else f"{r.split}/{r.label}/{r.name}": r.content for r in RECORDS
    }
    | {
        "test.csv": encode_csv(
            ["Path", "ClassId"], [[f"test/{r.name}", r.class_id] for r in RECORDS if r.split == "test"]
        ),
        "train.csv": encode_csv(["Path", "ClassId"], [[r.name, r.class_id] for r in RECORDS if r.split == "train"]),
    },
    "excel": FLAT_IMAGES
    | {
        "survey.xlsx": encode_workbook(
            {
                "Notes": [["Collected in June"]],
                "Leaves": [
                    ["Survey"],
                    [],
                    ["Photo", "Diagnosis", "Set"],
                    *([float(r.stem), r.label, r.split] for r in RECORDS),
                ],
            }
        )
    },
    "excel sheet per split": FLAT_IMAGES
    | {
        "labels.xlsx": encode_workbook(
            {
                split.title(): [["image", "label"], *([r.name, r.label] for r in records)]
                for split, records in RECORDS_BY_SPLIT.items()
            }
        )
    },
    "metadata.csv": SPLIT_IMAGES
    | _create_split_files(
        "{}/metadata.csv", lambda records: b"file_name,label\n" + encode_lines("{r.name},{r.label}", records)
    ),
    "metadata.jsonl": SPLIT_IMAGES
    | _create_split_files(
        "{}/metadata.jsonl",
        lambda records: encode_lines('{{"file_name": "{r.name}", "labels": ["{r.label}"]}}', records),
    ),
    "metadata.parquet": SPLIT_IMAGES
    | _create_split_files(
        "{}/metadata.parquet",
        lambda records: encode_parquet({"file_name": [r.name for r in records], "label": [r.label for r in records]}),
    ),
    "json object": SPLIT_IMAGES | {"labels.json": json.dumps({r.name: r.label for r in RECORDS}).encode()},
    "parquet with images": _create_split_files("data/{}-00000-of-00001.parquet", encode_hub_parquet),
}
