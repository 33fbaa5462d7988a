"""Recognizes leafbench's own output inside a data directory, so that it is never read as data."""

import posixpath
import re
from collections.abc import Callable

# Every output directory has one of these records, with this key.
_KEY_BY_RECORD_NAME = {
    "study.json": b'"cost_setup"',
    "profile.json": b'"cost_setup"',
    "audit.json": b'"leaks"',
    "evaluation.json": b'"cost_setup"',
}
# The output in a directory that also holds the data, as after `--dataset . --out .`.
_OUTPUT_NAME_PATTERN = re.compile(
    r"(figures|tables|runs|costs|exports|predictions)/.*|(summary|selection|classes|duplicates|label.errors)\.\w+"
)


def exclude_output_files(names: list[str], read_file: Callable[[str], bytes]) -> list[str]:
    """Return the `names` that are not in an output directory."""
    output_directories = {
        posixpath.dirname(name)
        for name in names
        if (key := _KEY_BY_RECORD_NAME.get(posixpath.basename(name))) and key in read_file(name)
    }
    prefixes = tuple(f"{directory}/" for directory in output_directories if directory)
    return [
        name
        for name in names
        if not name.startswith(prefixes) and not ("" in output_directories and _OUTPUT_NAME_PATTERN.fullmatch(name))
    ]
