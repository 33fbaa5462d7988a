"""The exceptions that leafbench raises for errors that the user can correct."""

from typing import Any


class LeafbenchError(Exception):
    """Base class. The message names the cause and the remedy."""


class CorruptRecordError(LeafbenchError):
    """A stored file is missing, fails its checksum or does not match its schema."""


class UnsupportedFormatError(LeafbenchError):
    """A stored file has a newer format version than this release reads."""


class SettingsConflictError(LeafbenchError):
    """The output directory holds runs with different settings."""


class MissingImagesError(LeafbenchError):
    """The images that a run refers to have moved or changed."""


class BudgetError(LeafbenchError):
    """No exported file meets the budget of `select`. `table` is the DataFrame of the rejected candidates."""

    table: Any = None
