"""Rejects a mistyped model name without importing torch or timm, which takes seconds.

Every name that passes is checked again when its model is resolved or built.
"""

import re
import sys
from collections.abc import Iterable
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from ..errors import LeafbenchError
from ..utils.formatting import format_suggestion
from .custom import create_file_spec, get_model_file
from .registry import check_registered_name
from .spec import is_file_model
from .timm_models import TIMM_PREFIX, build_unknown_architecture_error, build_unknown_weights_error

# Code that can define a function whose name does not occur in the source.
_DYNAMIC_DEFINITION_PATTERN = re.compile(r"import\s*\*|\b(globals|locals|vars|exec|setattr|__getattr__|__dict__)\b")


def check_model_name(name: str, variant_names: Iterable[str] = ()) -> None:
    """Reject `name` if it cannot be a model. The suggestion also considers a study's `variant_names`."""
    if name.startswith(TIMM_PREFIX):
        _check_timm_tag(name.removeprefix(TIMM_PREFIX))
    elif is_file_model(name):
        _check_function_name(name)
    else:
        check_registered_name(name, variant_names)


@cache
def scan_timm_sources() -> tuple[set[str], set[str]]:
    """Return the architectures that timm's source files register, and the dotted names in those files' strings."""
    spec = find_spec("timm")
    assert spec is not None and spec.origin is not None
    source = "".join(path.read_text(encoding="utf-8") for path in Path(spec.origin).parent.glob("models/*.py"))
    # A name may follow a replacement field of an f-string.
    quoted_names = re.findall(r"""['"}]([\w.-]+)(?=['"])""", source)
    return set(re.findall(r"@register_model\s+def (\w+)", source)), set(quoted_names)


def _check_timm_tag(tag: str) -> None:
    # The caller may have added models to an imported timm. A tag with a colon names a repository or a directory.
    if "timm" in sys.modules or ":" in tag:
        return
    architectures, quoted_names = scan_timm_sources()
    architecture, _, weights = tag.partition(".")
    # Deprecated aliases are only quoted.
    if architecture not in architectures and architecture not in quoted_names:
        raise build_unknown_architecture_error(tag, architectures)
    # timm builds some tags from their parts.
    if weights and quoted_names.isdisjoint((tag, weights, f".{weights}")):
        tags = [name for name in quoted_names if name.startswith(f"{architecture}.")]
        if tags and architecture in architectures:
            raise build_unknown_weights_error(tag, tags)


def _check_function_name(reference: str) -> None:
    file, function_name = get_model_file(create_file_spec(reference)), reference.rpartition(":")[2]
    assert file is not None
    source = file.source.decode(errors="replace")
    is_defined = not function_name.isascii() or function_name in re.findall(r"\w+", source)
    if not is_defined and not _DYNAMIC_DEFINITION_PATTERN.search(source):
        suggestion = format_suggestion(function_name, re.findall(r"^(?:def|class) (\w+)", source, re.MULTILINE))
        raise LeafbenchError(f"{file.path.name} has no function {function_name!r}.{suggestion}")
