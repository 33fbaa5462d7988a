"""The Python API, which the command line also uses. Heavy libraries are imported on first use."""

from .commands import audit, compare, export, load, profile, rebuild_report
from .evaluation import evaluate, split
from .selection import select

__all__ = ["audit", "compare", "evaluate", "export", "load", "profile", "rebuild_report", "select", "split"]
