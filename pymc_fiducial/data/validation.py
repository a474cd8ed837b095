"""Checking a table of responses and listing its observed cells."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from pymc_fiducial.array_types import Ints
from pymc_fiducial.data.background import coded_background, with_background
from pymc_fiducial.data.by_person import by_person, detach
from pymc_fiducial.data.columns import Column, as_array, observed, refuse_strays
from pymc_fiducial.data.dif import split_like
from pymc_fiducial.data.extreme_codes import refuse_missing_codes
from pymc_fiducial.data.labels import distinct, storable
from pymc_fiducial.data.long_index import is_long, long_columns
from pymc_fiducial.data.orientation import refuse_long, refuse_transposed
from pymc_fiducial.data.scale import Categories, find_scales
from pymc_fiducial.messages import listing
from pymc_fiducial.model.families import Level
from pymc_fiducial.model.responses import Responses, Scale

_MOST_REPEATED = 20_000_000


def check_responses(
    responses: Any,
    *,
    ordinal: bool = False,
    categories: Categories = None,
    reverse: Any = None,
    counts: Any = None,
    by: Any = None,
    covariates: Any = None,
    levels: Callable[[list[Hashable]], Sequence[Level]] | None = None,
    expected: Mapping[str, Sequence[Any]] | None = None,
) -> Responses:
    """Check the codes in a table of responses, and list its observed cells.

    The arguments are the builders', and `expected` holds codes that an item of an undeclared scale
    has even if nobody chose them. `levels` tells the items' kinds of code from their names, in
    place of `ordinal`. Whether the responses suffice is for `check_design` to say.
    """
    given = {"counts": counts, "by": by, "covariates": covariates}
    if is_long(responses):
        given = detach(pd.DataFrame(), given)[1]
        persons, columns = long_columns(responses)
    else:
        frame = as_frame(responses)
        refuse_transposed(frame)
        frame, given = detach(frame, given)
        persons, columns = frame.index, _columns(as_frame(frame))
        if counts is None:
            refuse_long(columns, len(frame))
    counts, by, covariates = _matched(given, persons)
    usual: Level = "ordinal" if ordinal else "binary"
    own = levels([x.name for x in columns]) if levels else [usual] * len(columns)
    shared, scales = find_scales(columns, len(persons), own, categories, reverse, expected or {})
    refuse_strays(columns, scales, len(persons), np.not_equal(own, "binary"))
    checked = _cells(persons, columns, shared, scales)
    if counts is not None:
        rows = np.repeat(np.arange(len(persons)), _frequencies(counts.iloc[:, 0], checked.answered))
        checked = replace(checked.select(rows), persons=distinct(checked.persons[rows]))
        by, covariates = (None if x is None else x.iloc[rows] for x in (by, covariates))
    refuse_missing_codes(checked, np.equal(own, "ordinal"))
    return with_background(checked, by, covariates)


def coded_like(
    fitted: Responses, frame: pd.DataFrame, by: Any = None, covariates: Any = None
) -> Responses:
    """Code new persons' responses, groups and covariates in the same way as `fitted`.

    The table has one column for each of `Responses.distinct_sources`, in order. A response to
    an item with DIF goes to the item of the person's group, and is left out if that has none.
    """
    columns = _columns(frame)
    by_source = dict(zip(fitted.sources, map(fitted.scale, fitted.items), strict=True))
    scales = [scale._replace(declared=True) for scale in by_source.values()]
    refuse_strays(columns, scales, len(frame), [len(x.positions) > 2 for x in scales])
    new = replace(_cells(frame.index, columns, fitted.categories, scales), coding=fitted.coding)
    background = _matched({"by": by, "covariates": covariates}, frame.index)
    return split_like(fitted, coded_background(new, *background))


def _matched(arguments: dict[str, Any], persons: pd.Index) -> list[pd.DataFrame | None]:
    return [None if x is None else by_person(x, persons, name) for name, x in arguments.items()]


def as_frame(responses: Any) -> pd.DataFrame:
    """Return a table of any kind as a DataFrame, without casting its values."""
    if isinstance(responses, str | PathLike):
        raise TypeError(
            f"Expected a table; read the file with pf.read_responses({str(responses)!r})."
        )
    if sparse.issparse(responses):
        raise TypeError(
            "A sparse matrix does not tell a response of 0 from a missing one. "
            "Pass its cells as a Series indexed by person and item, or to pf.from_long."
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
    return [observed(name, as_array(x)) for name, (_, x) in zip(items, frame.items(), strict=True)]


def _cells(
    persons: pd.Index, columns: list[Column], categories: tuple[Any, ...], scales: list[Scale]
) -> Responses:
    small = np.min_scalar_type(len(categories))
    chosen = [
        np.array(list(map(scale.position, column.values)), small)[column.codes]
        for column, scale in zip(columns, scales, strict=True)
    ]
    rows, starts = np.concatenate([x.rows for x in columns]), np.cumsum([0, *map(len, chosen)])
    table = sparse.csc_array((np.concatenate(chosen), rows, starts), (len(persons), len(columns)))
    table = table.tocsr().tocoo()
    person, item, category = (x.astype(np.intp, copy=False) for x in (*table.coords, table.data))
    items = tuple(column.name for column in columns)
    usual = Scale.of(categories)
    own = dict(zip(items, scales, strict=True)) if any(scale != usual for scale in scales) else {}
    return Responses(person, item, category, distinct(persons), items, categories, scales=own)


def _frequencies(given: pd.Series, answered: Ints) -> Ints:
    """Check how often each row is to be repeated."""
    numbers = pd.to_numeric(given, errors="coerce").to_numpy(float, na_value=np.nan)
    whole = (numbers >= 0) & (np.floor(numbers) == numbers)
    if not (whole.all() and numbers.any()):
        raise ValueError(
            "counts= must be whole numbers of persons, not all zero; sampling weights are not "
            f"supported. Got {listing(given[~whole] if numbers.any() else given)}."
        )
    if numbers @ np.maximum(answered, 1) > _MOST_REPEATED:
        raise ValueError(
            f"counts= repeats each row, up to {_MOST_REPEATED:,} responses in all; these counts "
            f"come to {numbers.sum():,.0f} persons. Fit a random sample of them."
        )
    return numbers.astype(np.intp)
