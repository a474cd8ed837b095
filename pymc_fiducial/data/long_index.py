"""Numbering the persons and items of long data, which have one row for each response."""

import numpy as np
import pandas as pd

from pymc_fiducial.array_types import Ints
from pymc_fiducial.data.columns import Column, as_array, observed
from pymc_fiducial.data.labels import distinct
from pymc_fiducial.data.orientation import refuse_swapped
from pymc_fiducial.messages import listing


def is_long(responses: object) -> bool:
    """Tell whether responses are a Series indexed by person and item."""
    return isinstance(responses, pd.Series) and isinstance(responses.index, pd.MultiIndex)


def long_pairs(responses: pd.Series) -> tuple[Ints, pd.Index, Ints, pd.Index]:
    """Check the index of long responses, and return its `numbered_pairs`."""
    index = responses.index
    if index.nlevels != 2 or responses.empty:
        raise ValueError(
            "Long responses need an index of two levels, person and item, as from "
            f"frame.set_index(['person', 'item'])['response']; got {len(index):,} rows with the "
            f"levels {listing(index.names)}."
        )
    refuse_swapped(index)
    return numbered_pairs(*map(index.get_level_values, (0, 1)))


def long_columns(responses: pd.Series) -> tuple[pd.Index, list[Column]]:
    """Return the persons and each item's responses, without ever making a table of them."""
    rows, persons, places, items = long_pairs(responses)
    cells = np.split(np.argsort(places, kind="stable"), np.bincount(places).cumsum()[:-1])
    values, pairs = as_array(responses), zip(distinct(items), cells, strict=True)
    return persons, [observed(name, values[own], rows[own]) for name, own in pairs]


def numbered_pairs(
    person: pd.Series | pd.Index, item: pd.Series | pd.Index
) -> tuple[Ints, pd.Index, Ints, pd.Index]:
    """Return each row's position among the persons, the persons, and the same for the items."""
    (rows, persons), (columns, items) = _levels(person), _levels(item)
    pairs = pd.Index(rows * len(items) + columns)
    if pairs.has_duplicates:
        repeated = np.divmod(pairs[pairs.duplicated()].unique(), len(items))
        named = zip(persons[repeated[0]].tolist(), items[repeated[1]].tolist(), strict=True)
        raise ValueError(
            f"Repeated person-item {listing(named, noun='pair')}: {len(repeated[0]):,} in all. "
            "Keep one response for each pair, or give each occasion its own person or item label."
        )
    return rows, persons, columns, items.rename(None)


def _levels(column: pd.Series | pd.Index) -> tuple[Ints, pd.Index]:
    """Return each row's position among the column's distinct labels, and those labels."""
    ordered = column.dtype.kind in "iuf" or isinstance(column.dtype, pd.CategoricalDtype)
    codes, labels = pd.factorize(column, sort=ordered)
    if (codes < 0).any():
        rows = listing(pd.Series(column).index, where=codes < 0, noun="row")
        raise ValueError(f"Column {column.name!r} is empty in {rows}. Fill in or drop those.")
    return codes, pd.Index(labels.tolist(), name=column.name, tupleize_cols=False)
