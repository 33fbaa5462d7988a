"""Matches a model's classes to a data set's, by name or by a class map."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence

from ..errors import LeafbenchError
from ..utils.formatting import format_name_list
from .class_names import casefold_text
from .domain_mix import PLANTDOC_TO_PLANTVILLAGE_CLASS
from .layouts.label_values import strip_zero_fraction

# The model classes of each listed data set class. An empty list excludes the data set class.
ClassMap = dict[str, list[str]]


def _list_words(name: str) -> tuple[str, ...]:
    # ASCII punctuation only: in many scripts, `\W` also matches the vowel signs that distinguish words.
    return tuple(re.sub(r"[!-/:-@\[-`{-~]", " ", casefold_text(strip_zero_fraction(name))).split())


# Distributions of PlantVillage differ in whether they repeat the crop name, so these keys are sets of words.
_PLANTVILLAGE_CLASS_BY_WORDS = {
    frozenset(_list_words(name)): pair[1] for pair in PLANTDOC_TO_PLANTVILLAGE_CLASS.items() for name in pair
}
# From the strictest comparison to the most tolerant.
_NAME_KEYS: tuple[Callable[[str], Hashable], ...] = (
    casefold_text,
    _list_words,
    lambda name: _PLANTVILLAGE_CLASS_BY_WORDS.get(frozenset(_list_words(name))),
)


def match_names(names: Iterable[str], class_names: Sequence[str]) -> dict[str, str]:
    """Return the member of `class_names` that each of `names` denotes. Unknown and ambiguous names are omitted."""
    matches: dict[str, str] = {}
    pending = list(dict.fromkeys(names))
    for build_key in _NAME_KEYS:
        classes_by_key = defaultdict(list)
        for class_name in class_names:
            classes_by_key[build_key(class_name)].append(class_name)
        candidates = {name: classes_by_key[key] for name in pending if (key := build_key(name))}
        matches |= {name: found[0] for name, found in candidates.items() if len(found) == 1}
        pending = [name for name in pending if not candidates.get(name)]
    return matches


def match_model_classes(
    model_classes: Sequence[str], dataset_classes: Sequence[str], class_map: ClassMap
) -> dict[str, list[str]]:
    """Return the data set classes of each model class that has any. The rows of `class_map` replace name matches."""
    mapped_names = match_names((name for names in class_map.values() for name in names), model_classes)
    mapped = defaultdict(list)
    for dataset_class, names in class_map.items():
        for model_class in dict.fromkeys(mapped_names[name] for name in names if name in mapped_names):
            mapped[model_class].append(dataset_class)
    # A row applies only to the models that have its model class, so that other sources still match by name.
    replaced = {name for names in mapped.values() for name in names} | {k for k, v in class_map.items() if not v}
    by_name = match_names(model_classes, dataset_classes)
    # If a model has both "grade A" and "grade A+", only the first is the data set's "grade A".
    reverse = match_names(dataset_classes, model_classes)
    return {
        name: [match]
        for name, match in by_name.items()
        if match not in replaced and casefold_text(reverse.get(match, "")) == casefold_text(name)
    } | dict(mapped)


def merge_dataset_classes(
    dataset_classes: Sequence[str], model_matches: Iterable[dict[str, list[str]]]
) -> dict[str, str]:
    """Return the scored class of each data set class. Classes that one model class stands for become one class."""
    members: dict[str, list[str]] = {}
    for matches in model_matches:
        sets_by_class = defaultdict(set)
        for names in matches.values():
            for name in names:
                sets_by_class[name].add(frozenset(names))
        for name, name_sets in sets_by_class.items():
            merged = sorted(next(iter(name_sets)))
            if len(name_sets) > 1 or (len(merged) > 1 and members.setdefault(name, merged) != merged):
                raise LeafbenchError(
                    f"--class-map groups the data set's class {name!r} with other classes in several ways: "
                    f"{format_name_list(sorted(frozenset().union(*name_sets, members.get(name, []))))}. "
                    "Data set classes that share a model class must have the same model classes."
                )
    return {name: " + ".join(members.get(name, [name])) for name in dataset_classes}
