"""The options that choose how a custom data set is read."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from ..errors import LeafbenchError
from ..utils.filesystem import PathLike
from ..utils.formatting import format_suggestion
from .choices import LAYOUT_NAMES, check_choice

COLUMN_ROLES = ("image", "label", "split", "group")
MULTI_LABEL_MODES = ("drop", "classes")


@dataclass(frozen=True, kw_only=True)
class LayoutOptions:
    """Each field is named after its command-line flag. The defaults detect the layout."""

    layout: str | None = None
    # A path or a glob pattern.
    labels: PathLike | None = None
    # The header of each role in COLUMN_ROLES. An empty header disables the role.
    columns: Mapping[str, str] = field(default_factory=dict)
    multi_label: str | None = None

    def __post_init__(self) -> None:
        if self.layout is not None:
            check_choice("--layout", self.layout, LAYOUT_NAMES)
        if self.multi_label is not None:
            check_choice("--multi-label", self.multi_label, MULTI_LABEL_MODES)
        for role, header in self.columns.items():
            if role not in COLUMN_ROLES:
                raise LeafbenchError(
                    f"--columns has the unknown role {role!r}.{format_suggestion(role, COLUMN_ROLES)} "
                    f"Use {', '.join(COLUMN_ROLES)}."
                )
            if not isinstance(header, str) or (role == "image" and not header):
                raise LeafbenchError(f"--columns gives {role} the header {header!r}. Use the header of a column.")
        if self.layout == "directories" and (self.labels or self.columns):
            raise LeafbenchError("--layout directories reads no label file, so it takes no --labels or --columns.")


def parse_columns(value: str | Mapping[str, str] | None) -> dict[str, str]:
    """Return the header of each role in `"image=File,label=Disease"`. A header may contain commas."""
    if not isinstance(value, str):
        return dict(value or {})
    columns: dict[str, str] = {}
    for assignment in re.split(r",(?=\s*\w+\s*=)", value):
        role, separator, header = (part.strip() for part in assignment.partition("="))
        if not separator or role in columns:
            raise LeafbenchError(f"--columns is {value!r}. Use ROLE=HEADER once per role, such as label=disease.")
        columns[role] = header
    return columns
