"""The user's labels: finding them, and making them fit for ArviZ and netCDF."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any

import numpy as np
import pandas as pd

from pymc_fiducial.messages import listing


def storable(labels: Any) -> pd.Index:
    """Keep labels that are all numbers or all text, and write any others as text."""
    index = labels if isinstance(labels, pd.Index) else pd.Index(labels, tupleize_cols=False)
    if isinstance(index, pd.RangeIndex):
        return index
    plain = pd.Index(index.tolist(), tupleize_cols=False)
    if not plain.hasnans and (plain.dtype.kind in "iuf" or plain.inferred_type == "string"):
        return plain
    return pd.Index([as_text(label) for label in index])


def distinct(labels: Any) -> pd.Index:
    """Make storable labels in which a second ``"a"`` becomes ``"a (2)"``."""
    index = storable(labels)
    while not index.is_unique:
        repeats = index.to_series().groupby(index.to_numpy()).cumcount()
        pairs = zip(index, repeats, strict=True)
        index = pd.Index([f"{label} ({k + 1})" if k else str(label) for label, k in pairs])
    return index


def as_text(label: Any) -> str:
    """Write a label as text, joining the levels of a MultiIndex with commas."""
    return ", ".join(map(str, label)) if isinstance(label, tuple) else str(label)


def text_index(labels: Iterable[Any]) -> pd.Index:
    """Return labels as text, by which those from different places are matched."""
    return pd.Index([as_text(label) for label in labels], dtype=object)


def as_list(labels: Any) -> list[Any]:
    """List several labels, or a single one."""
    return list(labels) if np.iterable(labels) and not isinstance(labels, str) else [labels]


def suggestion(label: Any, known: Iterable[Any], plural: str) -> str:
    """Say which of the `known` labels may be meant by one that is not among them."""
    by_text = {str(name).casefold(): name for name in known}
    near = get_close_matches(str(label).casefold(), by_text, n=1)
    if near and by_text[near[0]] != label:
        return f"Did you mean {by_text[near[0]]!r}?"
    return f"The {plural} are {listing(known)}."
