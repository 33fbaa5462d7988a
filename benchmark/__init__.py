"""leafbench: which plant-disease classifier is best on your images, at what cost, and is the difference real?"""

from .api import audit, compare, evaluate, export, load, profile, rebuild_report, select, split
from .errors import BudgetError, LeafbenchError
from .models.registry import register_model

__all__ = [
    "BudgetError",
    "LeafbenchError",
    "audit",
    "compare",
    "evaluate",
    "export",
    "load",
    "profile",
    "rebuild_report",
    "register_model",
    "select",
    "split",
]
