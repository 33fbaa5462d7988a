import pytest
from hypothesis import given
from hypothesis import strategies as st

from leafbench.utils.formatting import escape_unprintable, strip_absolute_paths


def test_escape_unprintable_escapes_controls_and_keeps_ordinary_text():
    assert escape_unprintable("\x1b[2J\x9b\u202e\udcff\n") == r"\x1b[2J\x9b\u202e\udcff\n"
    assert escape_unprintable("锈病\u00a0a\u200cb\\") == "锈病\u00a0a\u200cb\\"


@given(st.text(st.characters(categories=["Cc", "Cs", "L"])))
def test_escape_unprintable_is_printable_and_idempotent(text):
    escaped = escape_unprintable(text)
    assert escaped.isprintable() and escape_unprintable(escaped) == escaped


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("No such file: '/home/first last/my data/a b.pt'", "No such file: 'a b.pt'"),
        ("/home/first last/leaves, 2024 (copy)/net.py failed", "net.py failed"),
        ("/Users/user/user's files/net.py failed", "net.py failed"),
        (r"cannot open C:\Users\First Last\My Files\a.pt", "cannot open a.pt"),
        (r"No such file: 'C:\\Users\\First Last\\a.pt'", "No such file: 'a.pt'"),
        (r"\\server\first last\a.pt", "a.pt"),
        ("local-dir:/home/first last/model", "local-dir:model"),
        ("cannot copy /home/a b/x to /home/c d/y", "cannot copy x to y"),
        (r"cannot copy C:\a b\x to D:\c d\y", "cannot copy x to y"),
        ("'/home/a b/x' -> '/home/c d/y'", "'x' -> 'y'"),
        ("/home/a b/x.csv has no train/test column", "x.csv has no train/test column"),
    ],
)
def test_strip_absolute_paths_keeps_only_last_component(text, expected):
    assert strip_absolute_paths(text) == expected


@pytest.mark.parametrize("text", ["https://example.org/a/b", "runs/a b/seed-0", "1 / 2 or 3 / 4", "images/s and MB/s"])
def test_strip_absolute_paths_keeps_other_text(text):
    assert strip_absolute_paths(text) == text
