"""Naming items, values and coefficients in messages, and joining the notes of a table."""

from collections.abc import Callable, Iterable
from itertools import compress
from typing import Any

import numpy as np

_LONGEST_LIST = 8


def listing(
    names: Iterable[Any],
    *,
    where: Iterable[Any] | None = None,
    noun: str = "",
    show: Callable[[Any], str] = repr,
) -> str:
    """Write ``items 'a', 'b' and 3 more`` for the `names`, or for those that `where` marks."""
    chosen = list(names if where is None else compress(names, where))
    shown = [
        show(name.item() if isinstance(name, np.generic) else name)
        for name in chosen[:_LONGEST_LIST]
    ]
    if len(chosen) > len(shown):
        shown.append(f"{len(chosen) - len(shown):,} more")
    text = " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))
    return f"{noun}{'s' * (len(chosen) > 1)} {text}" if noun else text


def joined_notes(notes: Iterable[tuple[str, Any]], n_rows: int) -> list[str]:
    """Write a table's ``note`` column, given each text and the (row,) marks of who gets it."""
    by_row: list[list[str]] = [[] for _ in range(n_rows)]
    for text, marked in notes:
        for row in np.flatnonzero(marked):
            by_row[row].append(text)
    return ["; ".join(texts) for texts in by_row]
