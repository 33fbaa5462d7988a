"""Text formatting for messages and records."""

import re
from collections.abc import Iterable
from difflib import get_close_matches

# Narrower than str.isprintable, which also rejects the joiners and spaces that ordinary text contains.
_UNPRINTABLE_PATTERN = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_ABSOLUTE_DIRECTORY_PATTERN = re.compile(
    r"""
    (?<![\w/\\.~-]) (?!//)                # Not within a relative path or a URL.
    (?:[A-Za-z]:)? [/\\]+
    (?:
        (?![ ]) (?:
            # A directory name may contain spaces, but not the text that typically follows a path in a message.
            (?! '[ ,.:)] | [ ]' | :[ ] | [ ][A-Za-z]:[/\\] | \.\w+[,.;)]?[ ] ) [^/\\"\n]
        )+ (?<![ (=]) [/\\]+
    )+
    """,
    re.VERBOSE,
)


def format_name_list(names: Iterable[str], limit: int = 5) -> str:
    """Return the first `limit` names, quoted, followed by the count of the rest."""
    quoted = [repr(name) for name in names]
    return ", ".join(quoted[:limit]) + (f" and {len(quoted) - limit} more" if len(quoted) > limit else "")


def format_suggestion(name: str, valid_names: Iterable[str]) -> str:
    """Return " Did you mean X?" for the valid name closest to `name`, or "" if none is close."""
    name_by_lowercase = {valid_name.lower(): valid_name for valid_name in valid_names}
    matches = get_close_matches(name.lower(), name_by_lowercase, n=1)
    return f" Did you mean {name_by_lowercase[matches[0]]}?" if matches else ""


def format_duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def summarize_exception(error: BaseException) -> str:
    """Return the type of `error` and the first line of its message."""
    return f"{type(error).__name__}: {error}".partition("\n")[0]


def strip_absolute_paths(text: str) -> str:
    """Replace each absolute path in `text` with its last component."""
    return _ABSOLUTE_DIRECTORY_PATTERN.sub("", text)


def escape_unprintable(name: str) -> str:
    """Return `name` with backslash escapes for control characters, bidirectional overrides and surrogates."""
    return _UNPRINTABLE_PATTERN.sub(lambda match: match[0].encode("unicode_escape").decode(), name)
