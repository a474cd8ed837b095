"""What one cell of a file means."""

import re
import unicodedata
from typing import Any

import pandas as pd

_WORDS = dict.fromkeys(["", "na", "n/a", "<na>", "nan", "null", "."])
_WORDS |= {"true": 1, "false": 0}
# Three decimals after a comma might be thousands, so they stay text.
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?|[+-]?\d+,\d\d?")
_BAND = re.compile(
    r"([<>≤≥]=?|(more|less|fewer) than|over|under|at least) ?\d+.*"
    r"|\d+( ?\+.*| ?(-|\N{EN DASH}|to) ?\d+( .*)?| [-=(]? ?[^\W\d]{2}.*)",
    re.IGNORECASE,
)
_ERROR = re.compile(r"#[¡¿]?[^\W\d][\w/]*[!?]|#N/?[ABDV]|#{3,}|Err:\d+", re.IGNORECASE)
#: Stands in for a formula without a result, followed by the cell's address.
UNCALCULATED = "a formula that was never calculated, in cell "


def tidy(cell: Any) -> str:
    """Write a cell as text, without outer spaces, and with one spelling for each accent."""
    if isinstance(cell, str):
        return unicodedata.normalize("NFC", cell).strip()
    if pd.api.types.is_scalar(cell) and pd.isna(cell):
        return ""
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)


def parse(cell: Any) -> float | str | None:
    """Return a cell's number or text, or None if it is blank or a usual word for missing."""
    text = tidy(cell)
    plain = text.lower().replace("\N{MINUS SIGN}", "-")
    if _NUMBER.fullmatch(plain):
        return float(plain.replace(",", "."))
    return _WORDS.get(plain, text)


def code(cell: Any) -> float | str:
    """Return what a cell is compared by: its number, or else its text without case."""
    value = parse(cell)
    return value if isinstance(value, int | float) else tidy(cell).casefold()


def is_quantity(value: float | str) -> bool:
    """Tell whether a parsed cell is a number, or a band of them such as "4 or more"."""
    return not isinstance(value, str) or bool(_BAND.fullmatch(value))


def is_error(cell: Any) -> bool:
    """Tell whether a cell holds a spreadsheet's error value, or a formula without a result."""
    return isinstance(cell, str) and bool(_ERROR.fullmatch(tidy(cell)) or UNCALCULATED in cell)
