"""Hashes the code and values that a custom model depends on. Source text is independent of Python's version."""

import dis
import hashlib
import inspect
import linecache
import re
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import torch
from torch import nn

FRAMEWORK_PACKAGES = frozenset({"leafbench", "numpy", "timm", "torch", "torchvision", *sys.stdlib_module_names})


def hash_texts(texts: Iterable[str]) -> str:
    """Return a 16-digit digest that ignores memory addresses."""
    return hashlib.sha256(re.sub(" at 0x[0-9a-fA-F]+", "", "\0".join(texts)).encode()).hexdigest()[:16]


def hash_tensors(tensors: Iterable[torch.Tensor]) -> str:
    digest = hashlib.sha256()
    for tensor in tensors:
        digest.update(tensor.detach().cpu().reshape(-1).contiguous().view(torch.uint8).numpy().data)
    return digest.hexdigest()


class DependencyWalker:
    """Collects in `texts` a description of everything that the visited objects refer to, except the frameworks."""

    def __init__(self, hashed_files: Collection[str] = ()) -> None:
        """The caller hashes `hashed_files` whole, so only what their functions refer to is described."""
        self.texts: list[str] = []
        self._hashed_files = hashed_files
        # Holding each object keeps its id from being reused.
        self._visited: dict[int, object] = {}

    def visit(self, value: Any) -> None:
        if value is None or isinstance(value, bool | int | float | complex | str | bytes):
            self.texts.append(repr(value))
        elif isinstance(value, Path):
            self.texts.append(value.as_posix())
        elif id(value) not in self._visited:
            self._visited[id(value)] = value
            self._visit_object(value)

    def _visit_object(self, value: Any) -> None:
        if isinstance(value, torch.Tensor):
            self.texts.append(f"{tuple(value.shape)} {hash_tensors([value])}")
        elif isinstance(value, np.ndarray):
            self.texts.append(f"{value.shape} {hashlib.sha256(value.tobytes()).hexdigest()}")
        elif isinstance(value, set | frozenset):
            self.texts += sorted(map(repr, value))
        elif isinstance(value, list | tuple | Mapping):
            self.texts.append(str(len(value)))
            for item in list(value.items() if isinstance(value, Mapping) else value):
                self.visit(item)
        elif isinstance(value, partial):
            self.visit([value.func, value.args, value.keywords])
        elif isinstance(value, MethodType):
            self.visit([value.__func__, value.__self__])
        elif isinstance(value, staticmethod | classmethod | property):
            self.visit(value.fget if isinstance(value, property) else value.__func__)
        elif isinstance(value, ModuleType):
            self._visit_module(value)
        elif isinstance(value, FunctionType):
            self._visit_function(value)
        elif isinstance(value, type):
            self._visit_class(value)
        elif isinstance(value, nn.Module):
            self.visit([repr(value), *map(type, value.modules()), value.state_dict()])
        elif "__wrapped__" in getattr(value, "__dict__", {}):
            self.visit(value.__wrapped__)
        elif hasattr(value, "__dict__") and (_is_user_code(type(value)) or type(value).__name__.endswith("Namespace")):
            self.visit([type(value), vars(value)])
        else:
            self.texts.append(repr(value))

    def _visit_module(self, module: ModuleType) -> None:
        location = getattr(module, "__file__", None)
        if module.__name__.partition(".")[0] in FRAMEWORK_PACKAGES or not location:
            return
        if location not in self._hashed_files:
            self.texts.append(hashlib.sha256(Path(location).read_bytes()).hexdigest())
        if not _is_installed(location):
            self.visit([member for name, member in vars(module).items() if _is_code(member) and name[:2] != "__"])

    def _visit_function(self, function: FunctionType) -> None:
        code = function.__code__
        # A decorator from a framework wraps the user's function.
        if "__wrapped__" in vars(function):
            self.visit(vars(function)["__wrapped__"])
        if (
            not _is_user_code(function)
            or str(function.__globals__.get("__name__")).partition(".")[0] in FRAMEWORK_PACKAGES
        ):
            self.texts.append(function.__name__)
            return
        references = [function.__defaults__, function.__kwdefaults__]
        for cell in function.__closure__ or ():
            with suppress(ValueError):
                references.append(cell.cell_contents)
        # An installed package's globals include caches, which would make the digest unstable.
        if _is_installed(code.co_filename):
            self.visit(inspect.getmodule(function))
        else:
            names = sorted(_find_global_names(code) - {"__file__"})
            references += [function.__globals__[name] for name in names if name in function.__globals__]
        if code.co_filename in self._hashed_files:
            references = [value for value in references if not _describes_machine(value)]
        else:
            self.texts.append(_describe_code(code))
        self.visit(references)

    def _visit_class(self, cls: type) -> None:
        self.texts.append(cls.__name__)
        for base in filter(_is_user_code, cls.__mro__):
            for name, member in vars(base).items():
                # Python and decorators add private members, which vary between versions.
                is_defined_in_class_body = isinstance(member, FunctionType) and member.__code__.co_qualname.endswith(
                    f"{base.__name__}.{name}"
                )
                if is_defined_in_class_body or (not name.startswith("__") and name != "_abc_impl"):
                    self.visit([name, member])


def _is_code(value: object) -> bool:
    return isinstance(value, FunctionType | ModuleType | type | partial)


def _describes_machine(value: object) -> bool:
    """Return whether `value` is a device or an absolute path, which differ when the same code runs elsewhere."""
    return isinstance(value, torch.device | Path) or (
        isinstance(value, str) and (value in ("cpu", "cuda", "mps") or Path(value).is_absolute())
    )


def _find_global_names(code: CodeType) -> set[str]:
    instructions = (item for nested in _iterate_code(code) for item in dis.get_instructions(nested))
    return {item.argval for item in instructions if item.opname in ("LOAD_GLOBAL", "LOAD_NAME")}


def _is_user_code(value: type | FunctionType) -> bool:
    return (value.__module__ or "").partition(".")[0] not in FRAMEWORK_PACKAGES


def _is_installed(location: str) -> bool:
    return not {"site-packages", "dist-packages"}.isdisjoint(Path(location).parts)


def _iterate_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _iterate_code(constant)


def _describe_code(code: CodeType) -> str:
    """Return the source of `code`, or its bytecode if there is none or the file was edited after it was imported."""
    linecache.checkcache(code.co_filename)
    with suppress(OSError, SyntaxError):
        module_code = compile(
            "".join(linecache.getlines(code.co_filename)), code.co_filename, "exec", dont_inherit=True
        )
        bytecode = _describe_bytecode(code)
        for candidate in _iterate_code(module_code):
            if candidate.co_qualname == code.co_qualname and _describe_bytecode(candidate) == bytecode:
                return inspect.getsource(candidate)
    return _describe_bytecode(code)


def _describe_bytecode(code: CodeType) -> str:
    parts: list[object] = []
    for nested in _iterate_code(code):
        constants = (constant for constant in nested.co_consts if not isinstance(constant, CodeType))
        parts += [nested.co_code, nested.co_names]
        parts += [
            sorted(map(repr, constant)) if isinstance(constant, frozenset) else constant for constant in constants
        ]
    return repr(parts)
