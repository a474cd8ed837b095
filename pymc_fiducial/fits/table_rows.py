"""Labelled rows of a table, and the items and factors that each is about."""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np
from scipy import sparse

from pymc_fiducial.array_types import Bools, Floats, Ints
from pymc_fiducial.model.spec import ModelSpec


class TableRows(NamedTuple):
    """The rows of a table that hold one kind of quantity, and what each row is about."""

    name: str
    labels: list[str]
    values: Floats  #: (..., row)
    items: sparse.csr_array  #: (row, item): marks the items whose parameters enter the row
    factors: Bools  #: (row, factor): the factors whose meaning the row depends on
    groups: Ints | None = None  #: (row,): the group of a group's mean, scale or correlation

    @property
    def item(self) -> Ints:
        """(row,): the only item that enters each, or -1."""
        starts = self.items.indptr
        return np.where(np.diff(starts) == 1, np.r_[self.items.indices, 0][starts[:-1]], -1)


def stacked(blocks: list[TableRows]) -> tuple[list[str], Floats]:
    """Return the labels of all rows, and their values along a last axis."""
    labels = [label for rows in blocks for label in rows.labels]
    return labels, np.concatenate([rows.values for rows in blocks], axis=-1)


def subjects(blocks: list[TableRows]) -> tuple[sparse.csr_array, Bools]:
    """Return the (row, item) and (row, factor) marks of all rows."""
    items = sparse.vstack([rows.items for rows in blocks], "csr")
    return items, np.concatenate([rows.factors for rows in blocks])


def by_threshold(
    spec: ModelSpec,
    name: str,
    values: Floats,
    shown: Bools | bool = True,
    factors: Bools | None = None,
) -> TableRows:
    """Make a row for each threshold of the `shown` items that vary; `factors` is (item, factor)."""
    varies = spec.map.free_intercepts | spec.map.free.any(axis=1, keepdims=True)
    varies &= np.reshape(shown, (-1, 1))
    item, threshold = np.nonzero(spec.thresholds & varies)
    items, categories = spec.labels.items, spec.labels.categories
    labels = [
        row_label(name, items[j], categories[k + 1]) if spec.ordinal else row_label(name, items[j])
        for j, k in zip(item, threshold, strict=True)
    ]
    factors = None if factors is None else factors[item]
    return by_item(spec, name, labels, values[..., item, threshold], item, factors)


def by_slope(spec: ModelSpec, name: str, values: Floats, shown: Bools) -> TableRows:
    """Make a row for each (item, factor) that is `shown`, or one for a common slope."""
    if spec.map.common_slope:
        return of_test(spec, name, [name], values[..., 0, :], np.ones((1, 1), bool))
    item, factor = np.nonzero(shown)
    items, factors = spec.labels.items, spec.labels.factors
    labels = [
        row_label(name, items[j], factors[d]) if spec.n_factors > 1 else row_label(name, items[j])
        for j, d in zip(item, factor, strict=True)
    ]
    about = factor[:, None] == np.arange(spec.n_factors)
    return by_item(spec, name, labels, values[..., item, factor], item, about)


def by_item(
    spec: ModelSpec,
    name: str,
    labels: list[str],
    values: Floats,
    item: Ints,
    factors: Bools | None = None,
) -> TableRows:
    """Make rows that each belong to one item."""
    marks = np.ones(len(item), bool), item, np.arange(len(item) + 1)
    items = sparse.csr_array(marks, (len(item), spec.n_items))
    none = np.zeros((len(item), spec.n_factors), bool)
    return TableRows(name, labels, values, items, none if factors is None else factors)


def of_test(
    spec: ModelSpec, name: str, labels: list[str], values: Floats, factors: Bools | None = None
) -> TableRows:
    """Make rows that belong to all items together."""
    if factors is None:
        factors = np.zeros((len(labels), spec.n_factors), bool)
    items = sparse.csr_array(np.ones((len(labels), spec.n_items), bool))
    return TableRows(name, labels, values, items, factors)


def row_label(name: str, *coordinates: Hashable) -> str:
    """Write a label such as ``slope[q1, verbal]``."""
    return f"{name}[{', '.join(map(str, coordinates))}]"
