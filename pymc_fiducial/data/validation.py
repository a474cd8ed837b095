"""Checking a table of responses and listing its observed cells."""

from collections.abc import Hashable, Iterable
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from pymc_fiducial.data.labels import distinct, storable
from pymc_fiducial.data.scale import Column, find_scale, plain, position
from pymc_fiducial.messages import listing
from pymc_fiducial.model.responses import Responses


def check_responses(
    responses: Any, *, ordinal: bool = False, categories: Iterable[Any] | None = None
) -> Responses:
    """Check the codes in a table of responses, and list its observed cells.

    Whether the responses suffice to fit a model is for `check_design` to say.

    Parameters
    ----------
    responses : DataFrame or array_like
        Persons in rows and items in columns. NaN, None, ``pd.NA`` and masked cells are missing.
    ordinal : bool, default False
        Whether there may be more than two categories.
    categories : sequence, optional
        The scale, lowest first. By default it is 0 and 1 or, if `ordinal`, the consecutive
        integers or ordered categoricals in the table.

    Returns
    -------
    Responses
    """
    frame = as_frame(responses)
    items = storable(frame.columns)
    if not items.is_unique:
        repeated = listing(items[items.duplicated()].unique(), noun="item name")
        raise ValueError(f"The table has repeated {repeated}. Give each item its own name.")
    columns = [
        _observed(name, series) for name, (_, series) in zip(items, frame.items(), strict=True)
    ]
    scale = find_scale(columns, len(frame), ordinal, categories)
    table = np.full(frame.shape[::-1], -1, np.min_scalar_type(-len(scale)))
    for row, column in zip(table, columns, strict=True):
        positions = np.array([position(scale, value) for value in column.values], table.dtype)
        row[column.rows] = positions[column.codes]
    table = table.T.ravel()
    cells = np.flatnonzero(table >= 0)
    (person, item), response = np.divmod(cells, len(items)), table[cells].astype(np.intp)
    return Responses(person, item, response, distinct(frame.index), tuple(items), scale)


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


def _observed(name: Hashable, series: pd.Series) -> Column:
    array = series.to_numpy() if isinstance(series.dtype, np.dtype) else series.array
    rows = np.flatnonzero(pd.notna(array))
    try:
        codes, values = pd.factorize(array[rows])
    except TypeError:
        raise ValueError(f"Item {name!r} holds lists or the like, not single responses.") from None
    ordered = isinstance(series.dtype, pd.CategoricalDtype) and series.dtype.ordered
    order = tuple(map(plain, series.cat.categories)) if ordered else None
    return Column(name, rows, codes, [plain(value) for value in values.tolist()], order)
