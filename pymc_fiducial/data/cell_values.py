"""What one cell of a file means."""

import re
import unicodedata
from typing import Any

import pandas as pd

_WORDS = dict.fromkeys(["", "na", "n/a", "#n/a", "<na>", "nan", "null", "#null!", "."])
_WORDS |= {"true": 1, "false": 0}
# Three decimals after a comma might be thousands, so they stay text.
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?|[+-]?\d+,\d\d?")


def tidy(cell: Any) -> str:
    """Write a cell as text, without outer spaces, and with one spelling for each accent."""
    if isinstance(cell, str):
        return unicodedata.normalize("NFC", cell).strip()
    if pd.isna(cell):
        return ""
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)


def parse(cell: Any) -> float | str | None:
    """Return a cell's number or text, or None if it is blank or a usual word for missing."""
    text = tidy(cell)
    plain = text.lower().replace("\N{MINUS SIGN}", "-")
    if _NUMBER.fullmatch(plain):
        return float(plain.replace(",", "."))
    return _WORDS.get(plain, text)
