"""Undoing what xarray lets a user do to a fit's groups: sorting, selecting and concatenating."""

import re
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from pymc_fiducial.messages import listing

WHOLE_FIT = "Pass the whole fit, and select from the result."
DRAW_DIMS = ("chain", "draw")


def in_order(group: xr.Dataset, labels: Mapping[Any, Any]) -> xr.Dataset:
    """Put each dimension in the order of its `labels`, all of which it must have.

    Dimensions whose labels are None, and those that PyMC named and numbered itself, are sorted.
    """
    group = with_dims(group, *(dim for dim in labels if dim in group.coords))
    for dim, index in group.indexes.items():
        if labels.get(dim) is not None:
            wanted = pd.Index(labels[dim], tupleize_cols=False)
            if not index.equals(wanted):
                group = group.isel({dim: _positions(dim, index, wanted)})
        elif dim in labels or re.search(r"_dim_\d+$", str(dim)):
            group = group if index.is_monotonic_increasing else group.sortby(dim)
    return group


def _positions(dim: Hashable, index: pd.Index, wanted: pd.Index) -> Any:
    if not wanted.isin(index).all():  # NumPy or a file may have made text of them
        index, wanted = index.map(str), wanted.map(str)
    if index.equals(wanted):
        return slice(None)
    if (lacking := ~wanted.isin(index)).any():
        raise ValueError(
            f"The fit lacks {listing(wanted, where=lacking, noun=str(dim))}. {WHOLE_FIT}"
        )
    if len(index) != len(wanted) or not index.is_unique:
        raise ValueError(
            f"The fit's {dim!r} labels repeat or are too many, so they cannot be matched. "
            "Pass the fit as sampling returned it."
        )
    return index.get_indexer(wanted)


def with_dims(group: xr.Dataset, *dims: Hashable) -> xr.Dataset:
    """Restore dimensions that selecting a single label has dropped."""
    return group.expand_dims([dim for dim in dims if dim not in group.dims])


def data_group(idata: xr.DataTree, name: str) -> xr.Dataset:
    """Return constant or observed data, without the copies that concatenating trees makes."""
    group = idata[name].to_dataset() if name in idata.children else xr.Dataset()
    if not (repeated := [dim for dim in DRAW_DIMS if dim in group.dims]):
        return group
    first = group.isel(dict.fromkeys(repeated, 0), drop=True)
    if not first.broadcast_equals(group.drop_vars(repeated, errors="ignore")):
        raise ValueError("This fit joins fits of different data. Pass one at a time.")
    return first


def row_order(rows: np.ndarray, wanted: np.ndarray) -> np.ndarray | None:
    """Return the only order of a table's `rows` that gives the `wanted` table, if there is one."""
    _, ranks = np.unique(rows, axis=0, return_index=True)
    if len(ranks) < len(rows):
        return None
    order = ranks[np.argsort(np.lexsort(wanted.T[::-1]))]
    return order if np.array_equal(rows[order], wanted) else None
