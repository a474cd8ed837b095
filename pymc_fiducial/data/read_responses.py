"""Reading a table of responses from a file."""

import re
from collections.abc import Hashable, Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pymc_fiducial.data.answer_key import score_answers
from pymc_fiducial.data.cell_values import UNCALCULATED, code, is_error, is_quantity, parse, tidy
from pymc_fiducial.data.columns import plain, refuse_identifiers
from pymc_fiducial.data.files import UTF_8, read_cells
from pymc_fiducial.data.labels import as_list, suggestion
from pymc_fiducial.data.person_rows import Codes, are_persons, without_padding
from pymc_fiducial.messages import listing

_NOT_ITEMS = "Name an identifier column in person=, and choose the items with items=."
_PLAIN_INTEGER = re.compile(r"(0|-?[1-9][0-9]{0,17})(\.0)?")


def read_responses(
    path: str | PathLike[str] | pd.DataFrame,
    *,
    person: Hashable | None = None,
    items: Iterable[Hashable] | None = None,
    missing: Any = None,
    key: Any = None,
    wrong: Any = None,
    categories: Any = None,
    sheet: str | int | None = None,
    header: bool = True,
    header_line: int | None = None,
    skip_lines: int | Iterable[int] = (),
    encoding: str = UTF_8,
) -> pd.DataFrame:
    """Read a file with one row for each person and one column for each item.

    The delimiter, a title above the header and question texts below it are found in the file.
    Blank cells, ``NA`` and SPSS's declared missing codes are missing responses.

    Parameters
    ----------
    path : str, path or DataFrame
        An Excel, SPSS, Stata, SAS, Parquet or Feather file, known by its suffix; or else delimited
        text or JSON, which may be compressed; or a table that has been read some other way.
    person : str, optional
        The column of identifiers, which becomes the index. An unnamed first column is the default.
    items : sequence of str, optional
        The columns to keep, in this order. By default all others are items.
    missing : scalar, sequence or mapping, optional
        Further codes for a missing response, such as 9; or such codes by item.
    key : mapping, sequence or str, optional
        The correct answer to each item, by name or in order (``"BADC"``); a list where several
        are correct. Answers are scored 1 or 0, whatever their case, and missing ones stay missing.
    wrong : scalar, sequence or mapping, optional
        Codes that score 0, such as ``"*"`` for two marks; or such codes by item. With `key`, a code
        unlike any option must be declared here or in `missing`.
    categories : sequence or mapping, optional
        The scale, lowest first, or scales by item. Columns become ordered categoricals. With `key`,
        these are the options.
    sheet : str or int, optional
        The sheet of a workbook that has several.
    header : bool, default True
        With False, the file has no header and its columns are named ``item1``, ``item2``, ...
    header_line : int, optional
        The header's line or row, counted from 1, where it is not found by itself.
    skip_lines : int or sequence of int, optional
        Lines or rows to leave out, counted from 1, such as a summary below the table.
    encoding : str, default "utf-8-sig"
        The encoding of a text, SAS or SPSS file. By default UTF-8, or what an SPSS file declares.

    Returns
    -------
    pandas.DataFrame
        Floats with NaN for missing responses. Columns of words stay text, for ``categories=``.

    Examples
    --------
    >>> responses = pf.read_responses("exam.csv", person="student", missing=9, key="BADCA")
    """
    source = path if isinstance(path, pd.DataFrame) else Path(path).expanduser()
    try:
        skip = as_list(skip_lines)
        cells, identifier = read_cells(source, header, header_line, skip, sheet, encoding)
        identifier = identifier if person is None else _find(cells, [person], "person")[0]
        cells = without_padding(cells, identifier)
        names = _item_names(cells, identifier, items)
        keys = _keys(cells, names, key)
        absent = _codes(_by_item(cells, names, missing, "missing"))
        zero = _codes(_by_item(cells, names, wrong, "wrong"))
        scales = _by_item(cells, names, categories, "categories")
        known = {name: zero[name] | set(map(code, scales[name])) for name in names}
        answers = pd.DataFrame(
            {x: _answers(cells[x], absent[x], known[x] | keys.get(x, set())) for x in names},
            cells.index,
        )
        others = cells.drop(columns=names)
        others = others.iloc[:, np.argsort(others.columns != identifier, kind="stable")]
        persons = are_persons(answers, others, keys, known)
        if not persons.all():
            answers = answers[persons].apply(lambda column: column.cat.remove_unused_categories())
        index = None if identifier is None else _identifiers(cells[identifier][persons])
        if keys:
            return pd.DataFrame(score_answers(answers, keys, known), index)
        if items is None:
            refuse_identifiers({x: answers[x].cat.categories.tolist() for x in names}, len(answers))
        return pd.DataFrame({x: _responses(answers[x], zero[x], scales[x]) for x in names}, index)
    except ValueError as error:
        if isinstance(source, pd.DataFrame):
            raise
        raise ValueError(f"{source.name}: {error}") from error.__cause__


def _find(cells: pd.DataFrame, names: Iterable[Any], argument: str) -> list[str]:
    """Return the columns that `names` mean, which may differ in case where that is unambiguous."""
    found, repeated = [], set(cells.columns[cells.columns.duplicated()])
    for name in map(tidy, names):
        alike = [name] if name in cells else [c for c in cells if c.casefold() == name.casefold()]
        if len(alike) != 1:
            hint = suggestion(name, cells.columns, "columns")
            raise ValueError(
                f"{argument}= names {name!r}, which is not a column. {hint} {_not_header(cells)}"
            )
        if alike[0] in repeated:
            raise ValueError(
                f"The header has the repeated name {name!r}. Give each column its own, or leave "
                f"them out of items=. {_not_header(cells)}"
            )
        found += alike
    return found


def _not_header(cells: pd.DataFrame) -> str:
    line = cells.columns.name
    return f"If {line} is not the header, pass header_line= or header=False." if line else ""


def _item_names(cells: pd.DataFrame, identifier: str | None, items: Any) -> list[str]:
    if items is None:
        header = list(cells.columns)
        if "" in header[1:]:
            raise ValueError(
                f"The column after {header[header.index('', 1) - 1]!r} has no name. Give it one, "
                f"or choose the items with items=. {_not_header(cells)}"
            )
        items = [name for name in header if name and name != identifier]
    names = _find(cells, as_list(items), "items")
    if not names or len({*names, identifier}) <= len(names):
        raise ValueError("There must be at least one item, and no column may be used twice.")
    for name in filter(is_error, names):
        raise ValueError(f"The header has {name}. Repair that name.")
    return names


def _identifiers(column: pd.Series) -> pd.Index:
    _refuse_errors(column, column.unique())
    labels, unit = column.map(tidy), column.index.name
    if (labels == "").any():
        lines = listing(column.index, where=labels == "", noun=unit)
        raise ValueError(f"Column {column.name!r} gives no identifier on {lines}.")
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
) -> dict[str, list[Any]]:
    """Give each item its values, from a mapping or from one list for all."""
    if not isinstance(values, Mapping | pd.Series):
        values = dict.fromkeys(names, as_list(values))
    given = dict(zip(_find(cells, values.keys(), argument), dict(values).values(), strict=True))
    return {name: [x for x in as_list(given.get(name)) if x is not None] for name in names}


def _codes(values: dict[str, list[Any]]) -> Codes:
    return {name: set(map(code, listed)) for name, listed in values.items()}


def _keys(cells: pd.DataFrame, names: list[str], key: Any) -> Codes:
    if key is None:
        return {}
    if isinstance(key, set | frozenset | pd.DataFrame):
        raise TypeError("key= must be text, a list, a Series or a mapping from items to answers.")
    if isinstance(key, pd.Series) and isinstance(key.index, pd.RangeIndex):
        key = key if set(map(tidy, key.index)) >= set(names) else key.tolist()
    if not isinstance(key, Mapping | pd.Series):
        answers = list(re.sub(r"[\s,]", "", key)) if isinstance(key, str) else as_list(key)
        if len(answers) != len(names):
            raise ValueError(
                f"key= has {len(answers)} answers, but there are {len(names)} columns: "
                f"{listing(names)}. {_NOT_ITEMS}"
            )
        key = dict(zip(names, answers, strict=True))
    keys = {name: x - {""} for name, x in _codes(_by_item(cells, names, key, "key")).items()}
    if lacking := [name for name in names if not keys[name]]:
        raise ValueError(f"key= has no answer for {listing(lacking, noun='column')}. {_NOT_ITEMS}")
    return keys


def _answers(column: pd.Series, missing: set[Any], declared: set[Any]) -> pd.Categorical:
    """Interpret each distinct cell once. A `declared` word such as "NA" is an answer."""
    try:
        codes, cells = pd.factorize(column.to_numpy(), use_na_sentinel=False)
    except TypeError:
        raise ValueError(
            f"Column {column.name!r} holds lists or JSON objects. Give each item a column, as "
            "pandas.json_normalize does, and pass that table in place of the path."
        ) from None
    _refuse_errors(column, [cell for cell in cells if code(cell) not in missing | declared])
    values = np.array([None if code(cell) in missing else parse(cell) for cell in cells], object)
    words = [parse(cell) is None and code(cell) in declared - missing for cell in cells]
    values[words] = list(map(tidy, cells[words]))
    merged, distinct = pd.factorize(values)
    return pd.Categorical.from_codes(merged[codes], pd.Index(distinct, dtype=object))


def _refuse_errors(column: pd.Series, cells: Iterable[Any]) -> None:
    for cell in filter(is_error, cells):
        if UNCALCULATED in cell:
            raise ValueError(
                f"Column {column.name!r} has {cell}. Open the workbook in a spreadsheet program "
                "and save it."
            )
        raise ValueError(
            f"Column {column.name!r} holds an error value: {_first(column, cell)}. Repair it or, "
            f"if it means no response, pass missing={tidy(cell)!r}."
        )


def _first(column: pd.Series, value: Any) -> str:
    return f"{column.index.name} {column.index[column == value][0]} has {tidy(value)!r}"


def _responses(column: pd.Series, wrong: set[Any], scale: list[Any]) -> Any:
    """Return a column that needs no key as numbers, as text or on its declared scale."""
    codes, given = column.array.codes, column.cat.categories.tolist()
    values = [0 if code(value) in wrong else value for value in given]
    if scale:
        places = {code(category): k for k, category in enumerate(scale)}
        for value in (value for value in values if code(value) not in places):
            raise ValueError(
                f"In column {column.name!r}, {_first(column, value)}. Add it to categories= or, "
                "if it means no response, to missing=."
            )
        positions = np.array([*(places[code(value)] for value in values), -1])
        return pd.Categorical.from_codes(positions[codes], scale, ordered=True)
    is_text = np.array([isinstance(value, str) for value in values], bool)
    if not is_text.any():
        return np.array([*values, np.nan], float)[codes]
    if is_text.all():
        return pd.array([*values, None], dtype="str").take(codes)
    is_word = np.array([not is_quantity(value) for value in values])
    if is_word.any():
        odd = is_word if is_word[codes[codes >= 0]].mean() <= 0.5 else ~is_text
        value = given[odd.argmax()]
        raise ValueError(
            f"Column {column.name!r} mixes numbers and text: {_first(column, value)}. If that is "
            "a category, list the scale in categories=; if it means no response, pass "
            f"missing={tidy(value)!r}; if the column is not an item, leave it out of items=."
        )
    return np.array([*map(plain, values), np.nan], object)[codes]
