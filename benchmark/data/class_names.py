"""Normalizes and matches class names, and selects the healthy classes."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence

from ..errors import LeafbenchError
from ..utils.formatting import escape_unprintable, format_name_list

_NEGATED_HEALTH_PATTERN = re.compile(r"(un|not|non)healthy|\b(un|not?|non|ab) (healthy|normal)")
# Matched against a name's lowercase words. The second pattern applies only if no class matches the first.
_HEALTHY_PATTERNS = (r"healthy", r"\b(normal|(no|non|not) ?diseased?|disease ?free)\b")


def normalize_text(text: str) -> str:
    """Return `text` in Unicode form NFC, stripped, with each run of whitespace replaced by one space."""
    return unicodedata.normalize("NFC", escape_unprintable(" ".join(text.split())))


def casefold_text(text: str) -> str:
    """Return a comparison key that ignores case, repeated whitespace and the Unicode normalization form."""
    return normalize_text(text).casefold()


def extract_words(class_name: str) -> frozenset[str]:
    """Return the lowercase ASCII words of `class_name`: a key that ignores punctuation, order and repetition."""
    return frozenset(re.findall("[a-z]+", class_name.lower()))


def extract_letters(class_name: str) -> str:
    """Return the lowercase letters of `class_name` in order, for substring tests that ignore punctuation."""
    return "".join(filter(str.isalpha, class_name.lower()))


def build_canonical_label_map(labels: Iterable[str]) -> dict[str, str]:
    """Return a map from each label to the most frequent label that differs from it only in case or whitespace."""
    counts = Counter(labels)
    canonical_by_key: dict[str, str] = {}
    for label in sorted(counts, key=lambda label: (-counts[label], label)):
        canonical_by_key.setdefault(casefold_text(label), normalize_text(label))
    return {label: canonical_by_key[casefold_text(label)] for label in counts}


def select_healthy_classes(
    class_names: Sequence[str], default_names: Sequence[str], requested_names: Sequence[str]
) -> list[str]:
    """Return the classes in `requested_names`, else those in `default_names`, else those with a healthy name."""
    class_keys = {_build_class_key(name) for name in class_names}
    # A value is one class name, which may contain a comma, or a comma-separated list of class names.
    parsed_names = [
        name
        for value in requested_names
        for name in ([value] if _build_class_key(value) in class_keys else value.split(","))
    ]
    if unknown_names := [name for name in parsed_names if _build_class_key(name) not in class_keys]:
        raise LeafbenchError(
            f"--healthy names {format_name_list(unknown_names)}, "
            f"but the classes are {format_name_list(class_names, 40)}."
        )
    if healthy_keys := {_build_class_key(name) for name in parsed_names or default_names}:
        return [name for name in class_names if _build_class_key(name) in healthy_keys]
    words_by_name = {name: _separate_words(name) for name in class_names}
    candidates = [name for name in class_names if not _NEGATED_HEALTH_PATTERN.search(words_by_name[name])]
    matches = (
        [name for name in candidates if re.search(pattern, words_by_name[name])] for pattern in _HEALTHY_PATTERNS
    )
    return next(filter(None, matches), [])


def format_class_note(subject: str, class_names: Sequence[str]) -> list[str]:
    """Return a list with one audit note that names the classes, or an empty list if there are no classes."""
    return [f"{subject}: {format_name_list(class_names, 20)}."] if class_names else []


def _separate_words(class_name: str) -> str:
    """Return "leaf not healthy" for `Leaf__NotHealthy`."""
    return " ".join(re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", class_name).casefold()))


def _build_class_key(class_name: str) -> str:
    return casefold_text(class_name.replace("_", " "))
