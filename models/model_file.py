"""Executes a model file, together with the modules that it imports from its own directory."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any

from ..errors import LeafbenchError
from ..utils.hashing import hash_bytes


class ModelFile(MetaPathFinder, Loader):
    """Reads each file once, so that an edit during a study has no effect and a cluster worker needs no files."""

    def __init__(self, path: Path) -> None:
        self.path, self.source = path, path.read_bytes()
        # The sources of the helper modules imported so far, by POSIX path relative to the model file.
        self.helper_sources: dict[str, bytes] = {}

    @contextmanager
    def import_function(self, function_name: str) -> Iterator[Callable[..., Any]]:
        """Execute the file and yield its function. Imports within the context are served from `helper_sources`."""
        # The unique name keeps a file such as models.py from shadowing a package.
        module = ModuleType(f"leafbench_custom_{hash_bytes(self.source).hex()}")
        module.__file__ = str(self.path)
        sys.modules[module.__name__] = module
        # The caller may have imported an older version of a helper.
        shadowed = {name: helper for name, helper in self._unload_helpers().items() if not _is_helper(helper)}
        sys.meta_path.insert(0, self)
        sys.path.insert(0, str(self.path.parent))
        try:
            exec(compile(self.source, self.path, "exec"), module.__dict__)
            if not callable(function := getattr(module, function_name, None)):
                raise LeafbenchError(f"{self.path.name} has no function {function_name!r}.")
            yield function
        finally:
            sys.path.remove(str(self.path.parent))
            sys.meta_path.remove(self)
            # Other helpers stay loaded, because `forward` may import them again.
            sys.modules.update(shadowed)

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        stem, directory = name.replace(".", "/"), self.path.parent
        for relative_path, is_package in ((f"{stem}/__init__.py", True), (f"{stem}.py", False)):
            if relative_path not in self.helper_sources and (directory / relative_path).is_file():
                self.helper_sources[relative_path] = (directory / relative_path).read_bytes()
            if relative_path in self.helper_sources:
                spec = ModuleSpec(name, self, origin=str(directory / relative_path), loader_state=relative_path)
                spec.submodule_search_locations = [str(directory / stem)] if is_package else None
                spec.has_location = True
                return spec
        is_namespace_package = any(relative_path.startswith(f"{stem}/") for relative_path in self.helper_sources)
        return ModuleSpec(name, None, is_package=True) if is_namespace_package else None

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__ is not None and module.__file__ is not None
        exec(compile(self.helper_sources[module.__spec__.loader_state], module.__file__, "exec"), module.__dict__)

    def _unload_helpers(self) -> dict[str, ModuleType]:
        """Remove all helpers, and the modules of this file's directory, from `sys.modules`, and return them."""
        directory = str(self.path.parent)
        top_level_packages = set()
        for name, module in list(sys.modules.items()):
            location = getattr(module, "__dict__", {}).get("__file__")
            if _is_helper(module):
                top_level_packages.add(name.partition(".")[0])
            elif isinstance(location, str) and location.startswith(directory):
                stem = self.path.parent.joinpath(*name.split("."))
                if Path(location) in (stem.with_suffix(".py"), stem / "__init__.py"):
                    top_level_packages.add(name.partition(".")[0])
        # A model file inside site-packages must not unload the libraries beside it.
        top_level_packages -= {"leafbench", "numpy", "timm", "torch", "torchvision"}
        return {
            name: sys.modules.pop(name) for name in list(sys.modules) if name.partition(".")[0] in top_level_packages
        }


def _is_helper(module: ModuleType) -> bool:
    return isinstance(getattr(module, "__dict__", {}).get("__loader__"), ModelFile)
