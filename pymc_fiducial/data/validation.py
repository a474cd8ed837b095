"""Checking a table of responses and listing its observed cells."""

from dataclasses import replace
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from pymc_fiducial.array_types import Ints
from pymc_fiducial.data.columns import Column, observed, refuse_strays
from pymc_fiducial.data.extreme_codes import refuse_missing_codes
from pymc_fiducial.data.labels import distinct, storable, suggestion
from pymc_fiducial.data.orientation import refuse_long, refuse_transposed
from pymc_fiducial.data.scale import Categories, find_scales
from pymc_fiducial.messages import listing
from pymc_fiducial.model.responses import Responses, Scale

_MOST_REPEATED = 20_000_000


def check_responses(
    responses: Any,
    *,
    ordinal: bool = False,
    categories: Categories = None,
    reverse: Any = None,
    counts: Any = None,
) -> Responses:
    """Check the codes in a table of responses, and list its observed cells.

    Whether the responses suffice to fit a model is for `check_design` to say.

    Parameters
    ----------
    responses : DataFrame or array_like
        Persons in rows and items in columns. NaN, None, ``pd.NA`` and masked cells are missing.
    ordinal : bool, default False
        Whether there may be more than two categories.
    categories : sequence or mapping, optional
        The scale, lowest first, or scales by item. By default it is that of an ordered categorical,
        or else 0 and 1 or, if `ordinal`, the consecutive integers in the table.
    reverse : sequence, optional
        The items whose scale is turned round.
    counts : str, Series or array_like, optional
        How often each row is repeated, or the column that says so.

    Returns
    -------
    Responses
    """
    frame = as_frame(responses)
    refuse_transposed(frame)
    if counts is not None:
        frame, counts = _frequencies(frame, counts)
    columns = _columns(frame)
    if counts is None:
        refuse_long(columns, len(frame))
    shared, scales = find_scales(columns, len(frame), ordinal, categories, reverse)
    refuse_strays(columns, scales, len(frame), ordinal)
    checked = _cells(frame.index, columns, shared, scales)
    if counts is not None:
        rows = np.repeat(np.arange(len(frame)), counts)
        checked = replace(checked.select(rows), persons=distinct(checked.persons[rows]))
    refuse_missing_codes(checked)
    return checked


def coded_like(fitted: Responses, frame: pd.DataFrame) -> Responses:
    """Code a table with the same items in the same way as `fitted`."""
    columns = _columns(frame)
    scales = [fitted.scale(item)._replace(declared=True) for item in fitted.items]
    refuse_strays(columns, scales, len(frame), ordinal=len(fitted.categories) > 2)
    return _cells(frame.index, columns, fitted.categories, scales)


def as_frame(responses: Any) -> pd.DataFrame:
    """Return a table of any kind as a DataFrame, without casting its values."""
    if isinstance(responses, str | PathLike):
        raise TypeError(
            f"Expected a table; read the file with pf.read_responses({str(responses)!r})."
        )
    if sparse.issparse(responses):
        raise TypeError(
            "A sparse matrix does not tell a response of 0 from a missing one. "
            "Pass its cells to pf.from_long."
        )
    if hasattr(responses, "to_pandas"):
        responses = responses.to_pandas()
    if not isinstance(responses, pd.DataFrame | dict):
        # Through `object`, one text cell in a list does not turn its neighbours into text.
        dtype = None if hasattr(responses, "dtype") else object
        responses = np.asanyarray(responses, dtype=dtype)
        if responses.ndim != 2:
            raise ValueError(
                "Responses must be a table with persons in rows and items in columns; "
                f"got shape {responses.shape}. For one row per response, use pf.from_long."
            )
        if not responses.dtype.isnative:
            responses = responses.astype(responses.dtype.newbyteorder())
    frame = pd.DataFrame(responses, copy=False)
    if frame.empty:
        raise ValueError(f"The table is empty: {len(frame)} persons by {frame.shape[1]} items.")
    return frame


def _columns(frame: pd.DataFrame) -> list[Column]:
    items = storable(frame.columns)
    if not items.is_unique:
        repeated = listing(items[items.duplicated()].unique(), noun="item name")
        raise ValueError(f"The table has repeated {repeated}. Give each item its own name.")
    return [observed(name, series) for name, (_, series) in zip(items, frame.items(), strict=True)]


def _cells(
    persons: pd.Index, columns: list[Column], categories: tuple[Any, ...], scales: list[Scale]
) -> Responses:
    table = np.full((len(columns), len(persons)), -1, np.min_scalar_type(-len(categories)))
    for row, column, scale in zip(table, columns, scales, strict=True):
        row[column.rows] = np.array(list(map(scale.position, column.values)), int)[column.codes]
    table = table.T.ravel()
    cells = np.flatnonzero(table >= 0)
    (person, item), category = np.divmod(cells, len(columns)), table[cells].astype(np.intp)
    items = tuple(column.name for column in columns)
    usual = Scale.of(categories)
    own = dict(zip(items, scales, strict=True)) if any(scale != usual for scale in scales) else {}
    return Responses(person, item, category, distinct(persons), items, categories, scales=own)


def _frequencies(frame: pd.DataFrame, counts: Any) -> tuple[pd.DataFrame, Ints]:
    """Return the table without any column of `counts`, and the count of each row."""
    if isinstance(counts, str):
        if counts not in frame:
            hint = suggestion(counts, frame.columns, "columns")
            raise ValueError(f"counts= names {counts!r}, which is not a column. {hint}")
        counts = frame[counts]
    if isinstance(counts, pd.Series):
        if counts.name in frame and frame[counts.name].equals(counts):
            frame = frame.drop(columns=[counts.name])
        if not counts.index.equals(frame.index):
            if not (counts.index.is_unique and frame.index.isin(counts.index).all()):
                raise ValueError(
                    "counts= is matched by label, so its index must have each of the table's row "
                    "labels once. To match by position, pass counts.to_numpy()."
                )
            counts = counts.loc[frame.index]
    if np.shape(counts) != (len(frame),):
        raise ValueError(f"counts= needs {len(frame):,} numbers; got shape {np.shape(counts)}.")
    given = pd.Series(np.asarray(counts), frame.index)
    numbers = pd.to_numeric(given, errors="coerce").to_numpy(float, na_value=np.nan)
    whole = (numbers >= 0) & (np.floor(numbers) == numbers)
    if not (whole.all() and numbers.any()):
        raise ValueError(
            "counts= must be whole numbers of persons, not all zero; sampling weights are not "
            f"supported. Got {listing(given[~whole] if numbers.any() else given)}."
        )
    if numbers @ np.maximum(frame.count(axis=1), 1) > _MOST_REPEATED:
        raise ValueError(
            f"counts= repeats each row, up to {_MOST_REPEATED:,} responses in all; these counts "
            f"come to {numbers.sum():,.0f} persons. Fit a random sample of them."
        )
    return frame, numbers.astype(np.intp)
