"""The code digest that format version 1 stored for custom models. Verifying those runs requires recomputing it."""

import hashlib
import inspect
import re
from contextlib import suppress
from functools import partial
from types import CodeType
from typing import Any

from ..errors import LeafbenchError
from .custom import CustomBuilder

_LIBRARIES = ("builtins", "leafbench", "timm", "torch", "torchvision", "typing")


def compute_v1_digest(builder: CustomBuilder) -> str:
    """Return the digest, which depends on the Python version because it covers bytecode."""
    source, parts = (builder.file.source, [""]) if builder.file else (b"", [_describe_code(builder.function)])
    with suppress(LeafbenchError):
        model = builder(num_classes=2)
        classes = dict.fromkeys(cls for layer in model.modules() for cls in type(layer).__mro__)
        members = [
            m for cls in classes if cls.__module__.partition(".")[0] not in _LIBRARIES for m in vars(cls).values()
        ]
        parts += [repr(model), *(_describe_code(member) for member in members if inspect.isfunction(member))]
    return hashlib.sha256(source + re.sub(" at 0x[0-9a-fA-F]+", "", "".join(parts)).encode()).hexdigest()[:16]


def _describe_code(function: Any) -> str:
    if isinstance(function, partial):
        return f"{_describe_code(function.func)}{function.args}{function.keywords}"
    code = getattr(function, "__code__", function)
    if not isinstance(code, CodeType):
        return ""
    constants = [
        _describe_code(c) if isinstance(c, CodeType) else sorted(map(repr, c)) if isinstance(c, frozenset) else c
        for c in code.co_consts
    ]
    return repr((code.co_code, code.co_names, constants, getattr(function, "__defaults__", None)))
