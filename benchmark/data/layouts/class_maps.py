"""Replaces integer labels with the class names of a file such as `classes.txt` or `label_map.json`."""

import json
import posixpath
import re
from collections.abc import Iterable
from contextlib import suppress

from ...errors import LeafbenchError
from ...utils.formatting import format_name_list
from ..containers import Container, has_image_extension
from ..decoding import UnreadableImageError
from .label_file import parse_named_split
from .label_values import strip_zero_fraction
from .manifest import Sample
from .table import HEADER_PATTERNS, LIST_SEPARATOR, normalize_header

_FILE_NAME_PATTERN = re.compile(r".*(class|label|categor|name|map).*\.(json|txt|[ct]sv)|.*\.names", re.IGNORECASE)
_ID_FIRST_PATTERN = re.compile(r'"?(?P<id>\d+)"?[\s,;:=]+"?(?P<name>[^"]+)"?')
_NAME_FIRST_PATTERN = re.compile(r'"?(?P<name>[^"]+)"?[\t,;:=] *"?(?P<id>\d+)"?')
_MAX_LINE_COUNT = 10_000

# A list has no explicit IDs.
ClassMap = dict[int, str] | list[str]


def find_class_maps(container: Container, names: Iterable[str]) -> dict[str, ClassMap]:
    """Return the class map in each of the files `names` that has one."""
    class_maps = {}
    for name in names:
        base_name = posixpath.basename(name)
        if _FILE_NAME_PATTERN.fullmatch(base_name) and not parse_named_split(base_name):
            with suppress(UnreadableImageError, ValueError, RecursionError):
                text = container.read(name).decode("utf-8-sig")
                class_map = _parse_json_map(text) if name.lower().endswith(".json") else _parse_text_map(text, name)
                class_names = list(class_map.values()) if isinstance(class_map, dict) else class_map
                # A label file repeats its class names, or lists images.
                if 1 < len(set(class_names)) == len(class_names) and not any(
                    has_image_extension(class_name, anywhere=True) for class_name in class_names
                ):
                    class_maps[name] = class_map
    return class_maps


def has_integer_labels(samples: list[Sample]) -> bool:
    return all(strip_zero_fraction(label).isdecimal() for label in _collect_labels(samples))


def apply_class_map(samples: list[Sample], class_maps: dict[str, ClassMap]) -> tuple[list[Sample], str | None]:
    """Return `samples` with class names instead of integer labels, and the name of the file that provided them."""
    if not class_maps or not has_integer_labels(samples):
        return samples, None
    id_by_label = {label: int(strip_zero_fraction(label)) for label in _collect_labels(samples)}
    class_ids = set(id_by_label.values())
    candidates = {name: _align_class_ids(class_map, class_ids, name) for name, class_map in class_maps.items()}
    complete_maps = {name: names for name, names in candidates.items() if names.keys() == class_ids}
    if not complete_maps:
        for name, names in candidates.items():
            if 2 * len(names) > len(class_ids):
                missing_ids = format_name_list(map(str, sorted(class_ids - names.keys())))
                raise LeafbenchError(f"{name!r} has no class name for the labels {missing_ids}. Add them to it.")
        return samples, None
    file_name, class_names = next(iter(complete_maps.items()))
    if any(names != class_names for names in complete_maps.values()):
        raise LeafbenchError(f"{format_name_list(complete_maps)} name the classes differently. Keep one of them.")

    def translate_cell(cell: str) -> str:
        return LIST_SEPARATOR.join(class_names[id_by_label[label]] for label in cell.split(LIST_SEPARATOR) if label)

    return [sample._replace(label=translate_cell(sample.label)) for sample in samples], file_name


def _collect_labels(samples: list[Sample]) -> set[str]:
    return {label for cell in {sample.label for sample in samples} for label in cell.split(LIST_SEPARATOR) if label}


def _align_class_ids(class_map: ClassMap, class_ids: set[int], file_name: str) -> dict[int, str]:
    """Return the name of each of `class_ids` that `class_map` covers."""
    if isinstance(class_map, list):
        if class_ids and class_ids <= set(range(1, len(class_map))):
            raise LeafbenchError(
                f"The first line of {file_name!r} could be class 0 or class 1, because neither the label 0 nor "
                f"{len(class_map)} occurs. Start each line with its class ID."
            )
        class_map = dict(enumerate(class_map, 0 if 0 in class_ids else 1))
    elif 0 in class_ids and class_map.keys() == {class_id + 1 for class_id in class_ids}:
        # IP102 numbers its class names from 1 and its labels from 0.
        class_map = {class_id - 1: name for class_id, name in class_map.items()}
    return {class_id: class_map[class_id] for class_id in class_ids & class_map.keys()}


def _parse_json_map(text: str) -> ClassMap:
    value = json.loads(text)
    if isinstance(value, list):
        return value if all(isinstance(item, str) for item in value) else []
    value = value.get("id2label", value) if isinstance(value, dict) else None
    if not isinstance(value, dict):
        return []
    if all(isinstance(item, str) for item in value.values()):
        return {int(class_id): name for class_id, name in value.items()}
    if all(isinstance(item, int) for item in value.values()) and len(set(value.values())) == len(value):
        return {class_id: name for name, class_id in value.items()}
    return []


def _parse_text_map(text: str, file_name: str) -> ClassMap:
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    if not lines or len(lines) > _MAX_LINE_COUNT:
        return []
    first_cells = map(normalize_header, re.split("[,;\t]", lines[0]))
    if any(re.fullmatch("|".join(HEADER_PATTERNS["image"]), cell) for cell in first_cells):
        return []
    for pattern in (_ID_FIRST_PATTERN, _NAME_FIRST_PATTERN):
        # The first line may be a header.
        if len(lines) > 1 and all(map(pattern.fullmatch, lines[1:])):
            if len(re.split("[,;\t]", lines[0])) > 2:
                return []
            matches = list(filter(None, map(pattern.fullmatch, lines)))
            class_map = {int(match["id"]): match["name"].strip() for match in matches}
            return class_map if len(class_map) == len(matches) else []
    return [] if file_name.lower().endswith("sv") else lines
