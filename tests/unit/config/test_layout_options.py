import pytest

from leafbench import LeafbenchError
from leafbench.config.layout_options import LayoutOptions, parse_columns


def test_parse_columns_keeps_commas_in_headers():
    expected = {"image": "File", "label": "Disease, main", "group": ""}
    assert parse_columns("image=File, label=Disease, main,group=") == expected


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ("disease", {}, "ROLE=HEADER"),
        ("label=a,label=b", {}, "once per role"),
        ("class=a", {}, "unknown role 'class'"),
        (None, {"multi_label": "keep"}, "drop, classes"),
        ("label=a", {"layout": "directories"}, "reads no label file"),
    ],
)
def test_layout_options_rejects_invalid_values(columns, options, message):
    with pytest.raises(LeafbenchError, match=message):
        LayoutOptions(columns=parse_columns(columns), **options)
