"""Upgrades stored data from earlier format versions, in memory."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..config.study import load_study
from ..errors import UnsupportedFormatError
from .schemas import RunRecord, StudyRecord

FORMAT_VERSION = 2

# Keys that some or all version 1 records lack, with the values that describe those runs.
_V1_SECTION_DEFAULTS: dict[str, dict[str, Any]] = {
    "settings": {
        "teacher": None,
        "model_arguments": {},
        "build_digest": None,
        "model_revision": 1,
        "training_revision": 1,
    },
    "recipe": {"frozen_features": False, "teacher_weight": 0.9, "teacher_temperature": 2.0},
    "training": {"shared_device": False, "changed_hardware": False},
    "hardware": {"cpu_kind": None},
}


def check_format_version(version: int, path: Path) -> None:
    if version > FORMAT_VERSION:
        raise UnsupportedFormatError(
            f"{path} has format version {version}, but this leafbench reads up to {FORMAT_VERSION}. Upgrade leafbench."
        )


def migrate_record(values: dict[str, Any], schema: type, version: int) -> dict[str, Any]:
    """Return the JSON `values` of a `schema` record of format `version` in the current format."""
    if version == 1:
        values = _add_v1_defaults(values)
        if schema is RunRecord:
            values = values | {"out_of_distribution_threshold": None}
        if schema is StudyRecord:
            values = _migrate_v1_study(values)
    return values


def migrate_scores(arrays: dict[str, NDArray[Any]], dataset_name: str) -> dict[str, NDArray[Any]]:
    """Return the arrays of a scores.npz in the current format."""
    if "is_laboratory" in arrays:
        return arrays
    # Version 1 marked a domain mix only by prefixing every path with the name of its data set.
    prefixes = np.char.partition(arrays["images"], "/")[:, 0]
    is_mix = dataset_name != "plantvillage" and set(prefixes) == {dataset_name, "plantvillage"}
    return arrays | {"is_laboratory": is_mix & (prefixes == "plantvillage")}


def _add_v1_defaults(values: dict[str, Any]) -> dict[str, Any]:
    sections = {*_V1_SECTION_DEFAULTS, "setup", "cost_setup"}
    return {
        key: _V1_SECTION_DEFAULTS.get(key, {}) | _add_v1_defaults(value) if key in sections and value else value
        for key, value in values.items()
    }


def _migrate_v1_study(values: dict[str, Any]) -> dict[str, Any]:
    """Version 1 looked contrasts up by the study's name, and encoded the other added fields in text."""
    study, teacher_ids, audit = load_study(values["settings"]["study"]), values["settings"]["teacher"], values["audit"]
    audit_flags = {
        "is_builtin": bool(audit["credit"]) or audit["synthetic"],
        "differs_from_official": any("This copy differs from the official" in note for note in audit["notes"]),
    }
    entries = [
        entry | {"factors": {} if entry["field_share"] is None else {"field_fraction": entry["field_share"]}}
        for entry in values["entries"]
    ]
    return values | {
        "entries": entries,
        "tuning": [],
        "test_group_ids": None,
        "contrasts": study.contrasts,
        "quoted_models": study.quoted_models,
        "teacher_model": teacher_ids and teacher_ids.partition(", ")[0].rpartition(" ")[0],
        "audit": audit | audit_flags,
    }
