"""Interprets label cells: numbers in several notations, and cells with several labels."""

import re
from collections import Counter
from collections.abc import Collection

from ...errors import LeafbenchError
from ...utils.formatting import format_name_list
from ..class_names import casefold_text
from .manifest import Sample
from .table import LIST_SEPARATOR

_INTEGRAL_FLOAT_PATTERN = re.compile(r"(-?\d+)[.,]0+")
_LIST_LITERAL_PATTERN = re.compile(r"""\[\s*(['"]).*\1\s*\]|\[[\d\s,]+\]""")


def strip_zero_fraction(label: str) -> str:
    """Return "1" for "1.0", and any other label unchanged."""
    return match[1] if (match := _INTEGRAL_FLOAT_PATTERN.fullmatch(label)) else label


def normalize_label_cells(samples: list[Sample]) -> list[Sample]:
    """Return `samples` with one notation per number, and with literals such as `['a', 'b']` as list cells."""
    labels = {sample.label for sample in samples}
    notation_counts = Counter(map(strip_zero_fraction, labels))
    replacements = {}
    for label in labels:
        if _LIST_LITERAL_PATTERN.fullmatch(label):
            items = re.findall(r"""'([^']*)'|"([^"]*)"|(\d+)""", label)
            replacements[label] = LIST_SEPARATOR.join(map("".join, items))
        elif notation_counts[strip_zero_fraction(label)] > 1:
            replacements[label] = strip_zero_fraction(label)
    return [sample._replace(label=replacements.get(sample.label, sample.label)) for sample in samples]


def resolve_multi_label_cells(samples: list[Sample], mode: str | None, origin: str) -> tuple[list[Sample], list[str]]:
    """Return `samples` with their multi-label cells handled as `mode` (--multi-label) says, and the audit notes."""
    label_counts = Counter(sample.label for sample in samples)
    label_keys = set(map(casefold_text, label_counts))
    combinations = {
        label: parts for label, _ in label_counts.most_common() if (parts := _split_label_cell(label, label_keys))
    }
    if not combinations:
        return samples, []
    # The order of the labels in a cell is irrelevant, so a combination has its most frequent spelling.
    name_by_parts: dict[frozenset[str], str] = {}
    class_names = {
        label: name_by_parts.setdefault(parts, label.replace(LIST_SEPARATOR, " + "))
        for label, parts in combinations.items()
    }
    image_count = sum(label_counts[label] for label in combinations)
    summary = f"{image_count:,} of {len(samples):,} images have several labels"
    examples = format_name_list(name_by_parts.values())
    if mode == "drop":
        return [s for s in samples if s.label not in combinations], [f"{summary} and are excluded: {examples}."]
    if mode == "classes":
        samples = [sample._replace(label=class_names.get(sample.label, sample.label)) for sample in samples]
        return samples, [f"{summary}, and each combination is a class: {examples}."]
    raise LeafbenchError(
        f"In {origin}, {summary}: {examples}. Pass --multi-label drop to exclude those images, "
        "or --multi-label classes to make each combination a class."
    )


def _split_label_cell(cell: str, label_keys: Collection[str]) -> frozenset[str] | None:
    """Return the labels that `cell` combines, or None if it is one label. `label_keys` has every casefolded cell."""
    if LIST_SEPARATOR in cell:
        return frozenset(map(casefold_text, cell.split(LIST_SEPARATOR)))
    # Single class names often contain the later separators, so each part must also occur alone.
    for separator, quantifier in ((r"[;|]", any), (r"[,+&/]| and ", all), (r"\s", all)):
        parts = frozenset(map(casefold_text, re.split(separator, cell))) - {""}
        if len(parts) > 1 and quantifier(part in label_keys for part in parts):
            return parts
    return None
