import pytest
from dataset_helpers import THREE_SPLIT_FILES, prepare_custom_dataset, read_split_contents
from factories import create_image, encode_image, write_file, write_files

from leafbench import LeafbenchError

CSV_TEXT = "image,label,split\n" + "".join(
    "{},{},{}\n".format(name, *name.split("/")[1::-1]) for name in THREE_SPLIT_FILES
)
CSV_VARIANTS = {
    "plain": CSV_TEXT,
    "semicolons": CSV_TEXT.replace(",", ";"),
    "tabs": CSV_TEXT.replace(",", "\t"),
    "excel": "\ufeffsep=;\r\n" + CSV_TEXT.replace(",", ";").replace("\n", ";;\r\n"),
    "carriage returns": CSV_TEXT.replace("\n", "\r"),
    "title and empty rows": "Leaf survey, 2026\n,,\n\n" + CSV_TEXT.replace("\n", "\n\n,,\n"),
    "header aliases": CSV_TEXT.replace("image,label,split", "File Name, CLASS ,Subset"),
    "letter case": CSV_TEXT.replace(",train", ",Train").replace("rust,test", "RUST,TESTING").replace("1.png", "1.PNG"),
    "quotes and spaces": "".join(f'"{row}"\n'.replace(",", '", "') for row in CSV_TEXT.splitlines()),
    "windows paths": CSV_TEXT.replace("/", "\\"),
    "nonexistent prefix": CSV_TEXT.replace("\n", "\nC:\\Users\\me\\data\\").removesuffix("C:\\Users\\me\\data\\"),
    "no extensions": CSV_TEXT.replace(".png", ""),
    "index column": "".join(f"{index or ''},{row}\n" for index, row in enumerate(CSV_TEXT.splitlines())),
    "no header": CSV_TEXT.partition("\n")[2],
    "unknown image header": CSV_TEXT.replace("image,", "Aufnahme,"),
    "file names without class": CSV_TEXT.replace("train/rust/", ""),
    "repeated content": CSV_TEXT * 2,
}


def write_csv_dataset(directory, csv_content):
    return write_file(write_files(directory, THREE_SPLIT_FILES) / "labels.csv", csv_content)


@pytest.mark.parametrize("text", CSV_VARIANTS.values(), ids=CSV_VARIANTS)
def test_parse_label_file_accepts_spreadsheet_dialects(tmp_path, expected_contents, text):
    assert read_split_contents(write_csv_dataset(tmp_path, text.encode())) == expected_contents


@pytest.mark.parametrize(
    ("csv_content", "message"),
    [
        (CSV_TEXT.replace("label", "finding").encode(), "no label column among 'finding'. Pass --columns label="),
        (CSV_TEXT.replace("split", "class").encode(), "could be the label: 'label', 'class'"),
        (CSV_TEXT.replace("rust,test", "rust,holdout").encode(), "Line 41 .* 'holdout'"),
        (CSV_TEXT.replace("rust,test", "rust,").encode(), "Line 41 .* split ''"),
        (CSV_TEXT.replace(",rust,", ",,").encode(), "Line 12 .* no label"),
        (CSV_TEXT.replace(",rust,", ",rust, brown,").encode(), "Line 12 .* more cells"),
        (CSV_TEXT.replace(",rust,", ',"rust,', 1).encode(), "unclosed quote"),
        (CSV_TEXT.replace("train/rust/0.png,rust", "0.png,blight").encode(), "'0.png' could be"),
        (CSV_TEXT.replace(".png", ".gif").encode(), "images that do not exist"),
        (CSV_TEXT.encode("utf-16"), "not UTF-8"),
        (CSV_TEXT.replace(",rust,", ",rouillé,").encode("cp1252"), "not UTF-8"),
        (b"image,label\n", "no rows"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_parse_label_file_rejects_invalid_or_ambiguous_file(tmp_path, csv_content, message):
    with pytest.raises(LeafbenchError, match=message):
        prepare_custom_dataset(write_csv_dataset(tmp_path, csv_content))


def test_parse_label_file_preserves_string_labels_and_groups(tmp_path):
    labels = ["007", "7", "NA", "1e3", "葉"]
    write_files(tmp_path, {f"images/{index}.png": encode_image(create_image(index)) for index in range(100)})
    rows = "".join(f"{index}.png,{labels[index // 20]},{index // 2}\n" for index in range(100))
    write_file(tmp_path / "labels.csv", f"image,label,group\n{rows}".encode())
    dataset = prepare_custom_dataset(tmp_path).dataset
    assert dataset.classes == sorted(labels)
    for image_indices in (dataset.split.val, dataset.split.test):
        assert len(image_indices) == 10
        assert {index ^ 1 for index in image_indices} == set(image_indices)
