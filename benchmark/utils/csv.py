"""CSV files in which a user's text cannot become a formula."""

import pandas as pd

_FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r")


def _escape_formula(value: object) -> object:
    return f"'{value}" if isinstance(value, str) and value.startswith(_FORMULA_PREFIXES) else value


def unescape_formula(cell: str) -> str:
    """Return the text that `format_csv` wrote as `cell`."""
    return cell[1:] if cell.startswith("'") and cell[1:].startswith(_FORMULA_PREFIXES) else cell


def format_csv(table: pd.DataFrame) -> str:
    safe = table.rename(columns=_escape_formula)
    for position, dtype in enumerate(safe.dtypes):
        if not pd.api.types.is_numeric_dtype(dtype):
            safe.isetitem(position, safe.iloc[:, position].map(_escape_formula))
    return str(safe.to_csv(index=False, lineterminator="\n", float_format="%.8g"))
