"""Refusing a table whose rows are not persons: they are items, or single responses."""

import re
from collections.abc import Sequence
from itertools import combinations

import numpy as np
import pandas as pd
from pandas.api.types import is_string_dtype

from pymc_fiducial.data.columns import PERSON, Column
from pymc_fiducial.messages import listing

_ITEM = re.compile(r"(item|question|task|problem)s?[ _.-]?(id|no|name|\d+\w?)?", re.IGNORECASE)
_SHORT_ITEM = re.compile(r"[qi][ _.-]?\d+([_.]\d+|[a-z])?", re.IGNORECASE)
_NUMBERED = re.compile(r"[ps]?\d+", re.IGNORECASE)
_MOST_LONG_COLUMNS = 12
#: Two items on which so many pairs of persons should agree by chance never lack such a pair.
_EXPECTED_AGREEMENTS = 12


def refuse_transposed(frame: pd.DataFrame) -> None:
    """Refuse a table whose labels say that its rows are items, or its columns persons."""
    rows, columns, turn = frame.index, frame.columns, "responses.T"
    first = frame.iloc[:, 0]
    if _ITEM.fullmatch(str(first.name)) and is_string_dtype(first) and first.is_unique:
        rows, columns, turn = pd.Index(first), columns[1:], f"responses.set_index({first.name!r}).T"
    if _called(columns, _ITEM, _SHORT_ITEM) or _called(rows, PERSON):
        return
    # Persons and questionnaires get labels such as Q1 and A1 too, but then the items have names.
    unnamed = len(columns) > len(rows) or _called(columns, _NUMBERED)
    stems = {str(label).rstrip("0123456789") for label in rows[:100]}
    subscales = 1 < len(stems) < len(rows) / 2 < len(columns) / 4 and _called(columns, _NUMBERED)
    weak = (unnamed and _called(rows, _SHORT_ITEM)) or subscales
    if _called(rows, _ITEM) or _called(columns, PERSON) or weak:
        raise ValueError(
            f"The table seems to have items in its rows ({listing(rows[:2])}) and persons in its "
            f"columns ({listing(columns[:2])}). Pass {turn} or, if it is meant as it is, "
            "responses.rename_axis(index='person')."
        )


def refuse_swapped(index: pd.MultiIndex) -> None:
    """Refuse an index of long responses whose names or labels put the item before the person."""
    first, second = index.levels
    if _called(first, PERSON) or _called(second, _ITEM, _SHORT_ITEM):
        return
    if _called(first, _ITEM) or _called(second, PERSON):
        raise ValueError(
            "Long responses are indexed by person and then item, but these seem to have the item "
            "first. Pass responses.swaplevel() or, if they are meant as they are, "
            "responses.rename_axis(['person', 'item'])."
        )


def _called(labels: pd.Index, *patterns: re.Pattern[str]) -> bool:
    """Tell whether the axis has such a name, or else all of its first labels do."""
    return any(
        all(pattern.fullmatch(str(label)) for label in group)
        for pattern in patterns
        for group in ([labels.name], labels[:100])
    )


def refuse_long(columns: Sequence[Column], n_rows: int) -> None:
    """Refuse a table in which two columns number persons and items: no pair of theirs recurs."""
    if not 3 <= len(columns) <= _MOST_LONG_COLUMNS:
        return
    complete = [column for column in columns if len(column.rows) == n_rows > len(column.values)]
    for pair in combinations(complete, 2):
        person, item = sorted(pair, key=_likeness_to_items)
        chance = np.prod([np.sum((np.bincount(c.codes) / n_rows) ** 2) for c in pair])
        named = PERSON.fullmatch(str(person.name)) and _ITEM.fullmatch(str(item.name))
        if named or (
            chance * n_rows * (n_rows - 1) / 2 > _EXPECTED_AGREEMENTS
            and len(person.values) * len(item.values) >= n_rows
            and pd.Index(person.codes * len(item.values) + item.codes).is_unique
        ):
            others = [c for c in columns if c is not person and c is not item]
            response = min(others, key=lambda c: (len(c.values) < 2, len(c.values))).name
            raise ValueError(
                "The table seems to have one row for each response. Arrange it with "
                f"pf.from_long(responses, person={person.name!r}, item={item.name!r}, "
                f"response={response!r})."
            )


def _likeness_to_items(column: Column) -> tuple[int, int]:
    name = str(column.name)
    return bool(_ITEM.fullmatch(name)) - bool(PERSON.fullmatch(name)), -len(column.values)
