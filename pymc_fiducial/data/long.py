"""Turning one row for each response into one row for each person."""

from collections.abc import Hashable

import numpy as np
import pandas as pd

from pymc_fiducial.data.labels import suggestion
from pymc_fiducial.data.long_index import numbered_pairs
from pymc_fiducial.data.validation import as_frame

_MOST_CELLS = 10**9


def from_long(
    frame: pd.DataFrame, *, person: Hashable, item: Hashable, response: Hashable
) -> pd.DataFrame:
    """Arrange responses in long format as a table of persons by items.

    Parameters
    ----------
    frame : pandas.DataFrame
        One row for each response. A person may answer an item only once.
    person, item, response : str
        The columns, or levels of the index, that hold each of these.

    Returns
    -------
    pandas.DataFrame
        Persons in rows and items in columns, NaN where there is no response. Labels that are
        numbers are sorted, categoricals keep their order, and text keeps that of first appearance.
        Numeric responses become floats; text and categoricals keep their type. A table of
        more than a billion cells is refused: give a builder a Series indexed by person and item.

    Examples
    --------
    >>> responses = pf.from_long(verbagg, person="id", item="item", response="r2")
    >>> model = pf.two_pl(responses, categories=["N", "Y"])
    """
    frame = as_frame(frame)
    if len({person, item, response}) < 3:
        raise ValueError("person=, item= and response= must name three different columns.")
    pairs = _column(frame, person, "person"), _column(frame, item, "item")
    values = _column(frame, response, "response")
    rows, persons, columns, items = numbered_pairs(*pairs)
    if (cells := len(persons) * len(items)) > _MOST_CELLS:
        raise ValueError(
            f"A table of {len(persons):,} persons by {len(items):,} items would take "
            f"{8 * cells / 1e9:,.0f} GB, and the limit is {8 * _MOST_CELLS / 1e9:.0f}. "
            "The builders take long data as they are: pass "
            f"frame.set_index([{person!r}, {item!r}])[{response!r}]."
        )
    if values.dtype.kind in "biuf":
        table = np.full((len(items), len(persons)), np.nan)
        table[columns, rows] = values.to_numpy(float, na_value=np.nan)
        return pd.DataFrame(table.T, persons, items, copy=False)
    places = np.full((len(items), len(persons)), -1)
    places[columns, rows] = np.arange(len(frame))
    taken = (values.array.take(place, allow_fill=True) for place in places)
    return pd.DataFrame(dict(enumerate(taken)), persons).set_axis(items, axis=1)


def _column(frame: pd.DataFrame, name: Hashable, argument: str) -> pd.Series:
    matches = list(frame.columns).count(name)
    if matches == 1:
        return frame[name]
    if matches == 0 and name is not None and name in frame.index.names:
        return frame.index.get_level_values(name).to_series(index=frame.index)
    raise ValueError(
        f"{argument}= names {name!r}, but the frame has {matches or 'no'} such columns. "
        + suggestion(name, frame.columns, "columns")
    )
