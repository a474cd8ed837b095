"""Reading a table of responses from a file."""

import logging
import re
from collections.abc import Hashable, Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pymc_fiducial.data.cell_values import parse, tidy
from pymc_fiducial.data.files import read_cells
from pymc_fiducial.data.labels import as_list, suggestion
from pymc_fiducial.data.scale import refuse_identifier
from pymc_fiducial.messages import listing

_log = logging.getLogger("pymc.fiducial")
_SUMMARY_ROW = re.compile(r"(grand )?(totals?|sum|mean|average):?", re.IGNORECASE)
_NOT_ITEMS = "Name an identifier column in person=, and choose the items with items=."
_ENOUGH_TO_DOUBT_KEY = 30
_PLAIN_INTEGER = re.compile(r"(0|-?[1-9][0-9]{0,17})(\.0)?")


def read_responses(
    path: str | PathLike[str],
    *,
    person: Hashable | None = None,
    items: Iterable[Hashable] | None = None,
    missing: Any = None,
    key: Any = None,
    sheet: str | int | None = None,
    header: bool = True,
    header_line: int | None = None,
    encoding: str = "utf-8-sig",
) -> pd.DataFrame:
    """Read a file with one row for each person and one column for each item.

    The delimiter and any title above the header are found in the file. Blank cells, ``NA`` and
    SPSS's declared missing codes are missing responses.

    Parameters
    ----------
    path : str or path
        An Excel or SPSS file, known by its suffix, or else delimited text such as CSV or TSV.
    person : str, optional
        The column of identifiers, which becomes the index. An unnamed first column is the default.
    items : sequence of str, optional
        The columns to keep, in this order. By default all others are items.
    missing : scalar, sequence or mapping, optional
        Further codes for a missing response, such as 9; or such codes by item.
    key : mapping, sequence or str, optional
        The correct answer to each item, by name or in order (``"BADC"``); a list where several
        are correct. Answers are scored 1 or 0, whatever their case, and missing ones stay missing.
    sheet : str or int, optional
        The sheet of a workbook that has several.
    header : bool, default True
        With False, the file has no header and its columns are named ``item1``, ``item2``, ...
    header_line : int, optional
        The header's line or row, counted from 1, where it is not found by itself.
    encoding : str, default "utf-8-sig"
        The encoding of a text file. The default is UTF-8, with or without a byte-order mark.

    Returns
    -------
    pandas.DataFrame
        Floats with NaN for missing responses. Columns of words stay text, for ``categories=``.

    Examples
    --------
    >>> responses = pf.read_responses("exam.csv", person="student", missing=9, key="BADCA")
    """
    path = Path(path).expanduser()
    try:
        cells = read_cells(path, header, header_line, sheet, encoding)
        identifier = _find(cells, [person], "person")[0] if person is not None else None
        if identifier is None and "" in cells:
            identifier = ""
        cells = _without_blank_rows(cells, identifier)
        names = [name for name in cells if name != identifier and name]
        names = names if items is None else _find(cells, as_list(items), "items")
        if not names or len({*names, identifier}) <= len(names):
            raise ValueError("There must be at least one item, and no column may be used twice.")
        codes, keys = _by_item(cells, names, missing, "missing"), _keys(cells, names, key)
        index = None if identifier is None else _identifiers(cells[identifier])
        columns = {name: _responses(cells[name], codes[name], keys.get(name)) for name in names}
    except ValueError as error:
        raise ValueError(f"{path.name}: {error}") from error.__cause__
    return pd.DataFrame(columns, index=index)


def _find(cells: pd.DataFrame, names: Iterable[Any], argument: str) -> list[str]:
    """Return the columns that `names` mean, which may differ in case where that is unambiguous."""
    found = []
    for name in map(tidy, names):
        alike = [name] if name in cells else [c for c in cells if c.casefold() == name.casefold()]
        if len(alike) != 1:
            hint = suggestion(name, cells.columns, "columns")
            raise ValueError(f"{argument}= names {name!r}, which is not a column. {hint}")
        found += alike
    return found


def _without_blank_rows(cells: pd.DataFrame, identifier: str | None) -> pd.DataFrame:
    """Drop rows without content, unless they may be persons who gave no answers."""
    if cells.index.name == "case" and identifier is None:
        return cells
    blank = np.ones(len(cells), bool)
    for _, column in cells.items():
        rest = column[blank]
        blank[blank] = rest.isin([cell for cell in rest.unique() if not tidy(cell)])
    if blank.all():
        raise ValueError("It has no responses.")
    if identifier is not None:
        return cells[~blank]
    if not blank.any():
        return cells
    # Blank rows only at the end are a spreadsheet's padding. Among others, they are persons.
    lines = listing(cells.index, where=blank, noun=cells.index.name)
    if blank[: np.flatnonzero(~blank)[-1]].any():
        _log.info("Kept as persons with no answers: the blank %s.", lines)
        return cells
    _log.info("Dropped from the end of the table: the blank %s.", lines)
    return cells[~blank]


def _identifiers(column: pd.Series) -> pd.Index:
    labels, unit = column.map(tidy), column.index.name
    if (labels == "").any():
        lines = listing(column.index, where=labels == "", noun=unit)
        raise ValueError(f"Column {column.name!r} gives no identifier on {lines}.")
    if _SUMMARY_ROW.fullmatch(labels.iloc[-1]):
        raise ValueError(
            f"The last {unit}, {column.index[-1]}, is called {labels.iloc[-1]!r}, like a summary "
            "and unlike a person. Remove it."
        )
    if all(map(_PLAIN_INTEGER.fullmatch, labels)):
        labels = labels.str.removesuffix(".0").astype("int64")
    if labels.duplicated().any():
        repeated = labels[labels.duplicated()].unique()
        lines = listing(column.index, where=labels == repeated[0], noun=unit)
        raise ValueError(
            f"Column {column.name!r} repeats {listing(repeated, noun='identifier')} (the first on "
            f"{lines}). Keep one row a person; for one row a response, use pf.from_long."
        )
    return pd.Index(labels.tolist()).rename(column.name or None)


def _by_item(
    cells: pd.DataFrame, names: list[str], values: Any, argument: str
) -> dict[str, set[Any]]:
    """Give each item its values, as they are compared, from a mapping or from one list for all."""
    if not isinstance(values, Mapping | pd.Series):
        values = dict.fromkeys(names, values)
    given = dict(zip(_find(cells, values.keys(), argument), dict(values).values(), strict=True))
    return {
        name: {_caseless(parse(value)) for value in as_list(given.get(name))} - {None}
        for name in names
    }


def _keys(cells: pd.DataFrame, names: list[str], key: Any) -> dict[str, set[Any]]:
    if key is None:
        return {}
    by_position = isinstance(key, pd.Series) and isinstance(key.index, pd.RangeIndex)
    if by_position or not isinstance(key, Mapping | pd.Series):
        answers = list(key.replace(" ", "")) if isinstance(key, str) else as_list(key)
        if len(answers) != len(names):
            raise ValueError(
                f"key= has {len(answers)} answers, but there are {len(names)} columns: "
                f"{listing(names)}. {_NOT_ITEMS}"
            )
        key = dict(zip(names, answers, strict=True))
    keys = _by_item(cells, names, key, "key")
    if lacking := [name for name in names if not keys[name]]:
        raise ValueError(f"key= has no answer for {listing(lacking, noun='column')}. {_NOT_ITEMS}")
    return keys


def _caseless(value: Any) -> Any:
    return value.casefold() if isinstance(value, str) else value


def _responses(column: pd.Series, missing: set[Any], key: set[Any] | None) -> Any:
    """Interpret each distinct cell of a column once."""
    codes, cells = pd.factorize(column.to_numpy(), use_na_sentinel=False)
    values = [None if _caseless(value) in missing else value for value in map(parse, cells)]
    given = [value for value in values if value is not None]
    refuse_identifier(column.name, given, len(column))
    is_text = np.array([isinstance(value, str) for value in values])[codes]
    is_number = np.array([isinstance(value, int | float) for value in values])[codes]
    if key is not None:
        _check_key(column.name, key, given, np.sum(is_text | is_number))
        values = [None if value is None else _caseless(value) in key for value in values]
    elif is_text.any() and is_number.any():
        odd = is_text if is_text.sum() <= is_number.sum() else is_number
        line, cell = column.index[odd][0], tidy(column[odd].iloc[0])
        raise ValueError(
            f"Column {column.name!r} mixes numbers and text: {column.index.name} {line} has "
            f"{cell!r}. If that means no response, pass missing={cell!r}; if the column is not an "
            "item, leave it out of items=."
        )
    elif is_text.any():
        return pd.array(values, dtype="str").take(codes)
    return np.array(values, dtype=float)[codes]


def _check_key(name: Hashable, key: set[Any], given: list[Any], count: int) -> None:
    """Refuse a key that nobody matched, unless a few persons may just all be wrong."""
    kinds = {isinstance(answer, str) for answer in key}
    same_kind = any(isinstance(answer, str) in kinds for answer in given)
    plausible = count == 0 or (same_kind and count < _ENOUGH_TO_DOUBT_KEY)
    if not plausible and key.isdisjoint(map(_caseless, given)):
        raise ValueError(
            f"Nobody gave the keyed answer {listing(map(tidy, key))} to item {name!r}, whose "
            f"answers are {listing(map(tidy, given))}. Check key=, or leave the item out of items=."
        )
