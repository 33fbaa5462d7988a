"""Imports of optional dependencies."""

from importlib import import_module
from typing import Any

from ..errors import LeafbenchError


def import_optional(module: str, *, extra: str, purpose: str) -> Any:
    """Import `module`, or raise an error that names the `extra` to install for `purpose`."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise LeafbenchError(
            f"{purpose} needs {error.name}. In the leafbench checkout, run: pip install '.[{extra}]'"
        ) from error
