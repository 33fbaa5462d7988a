"""The model registry."""

import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from importlib.metadata import entry_points
from typing import Any

from ..errors import LeafbenchError
from ..utils.formatting import format_suggestion
from .catalog import BUILTIN_MODELS
from .custom import create_file_spec, create_function_spec
from .spec import ModelSpec, is_file_model
from .timm_models import TIMM_PREFIX, create_timm_spec

ENTRY_POINT_GROUP = "leafbench.models"

_builtin_specs = {spec.name: replace(spec, is_builtin=True) for spec in BUILTIN_MODELS}
_registered: dict[str, Callable[..., Any]] = {}


def register_model(name: str, function: Callable[..., Any]) -> None:
    """Make `function(num_classes) -> torch.nn.Module` available under `name`."""
    if name in _builtin_specs:
        raise LeafbenchError(f"{name} is a built-in model. Register yours under another name.")
    if not re.fullmatch(r"\w[\w.+-]*", name):
        raise LeafbenchError(f"{name!r} cannot name a model. Use letters, digits and _ . + -")
    _registered[name] = function


def list_model_names() -> list[str]:
    return list(dict.fromkeys([*_builtin_specs, *_registered, *sorted(entry_points(group=ENTRY_POINT_GROUP).names)]))


def check_registered_name(name: str, other_names: Iterable[str] = ()) -> None:
    """Reject a name that is not built in, registered or installed. The suggestion also considers `other_names`."""
    if name not in _builtin_specs and name not in (names := list_model_names()):
        raise LeafbenchError(
            f"Unknown model {name!r}.{format_suggestion(name, [*names, *other_names])} "
            "Use a name from `leafbench list`, timm:NAME or FILE.py:FUNCTION."
        )


def get_model(name: str) -> ModelSpec:
    """Look up a registered name, `timm:NAME` or `FILE.py:FUNCTION`."""
    if name in _builtin_specs:
        return _builtin_specs[name]
    if name in _registered:
        return create_function_spec(name, _registered[name])
    if name.startswith(TIMM_PREFIX):
        return create_timm_spec(name)
    if is_file_model(name):
        return create_file_spec(name)
    check_registered_name(name)
    entry = entry_points(group=ENTRY_POINT_GROUP)[name]
    try:
        return create_function_spec(name, entry.load())
    except Exception as error:
        raise LeafbenchError(f"The installed model {name} ({entry.value}) cannot be loaded: {error!r}") from error
