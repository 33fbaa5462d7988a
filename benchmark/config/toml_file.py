"""Reads the TOML files of recipes and studies."""

import tomllib
from pathlib import Path
from typing import Any

from ..errors import LeafbenchError


def read_toml(path: Path) -> dict[str, Any]:
    try:
        values = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError as error:
        raise LeafbenchError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except tomllib.TOMLDecodeError as error:
        raise LeafbenchError(f"{path} is not valid TOML: {error}.") from error
    if not values:
        raise LeafbenchError(f"{path} contains no settings.")
    return values
