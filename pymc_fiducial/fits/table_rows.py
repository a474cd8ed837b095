"""Labelled rows of a table, and the items and factors that each is about."""

from collections.abc import Hashable, Sequence
from typing import Literal, NamedTuple

import numpy as np
from scipy import sparse

from pymc_fiducial.array_types import Bools, Floats, Ints
from pymc_fiducial.model.spec import ModelSpec

type Axis = tuple[Sequence[Hashable], Ints | Bools]  #: names, and which of them the rows have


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


def by_item(
    spec: ModelSpec,
    name: str,
    values: Floats,
    shown: Bools,
    *dims: Literal["threshold", "factor"],
    factors: Bools | None = None,
) -> TableRows:
    """Make a row for each `shown` entry of (..., item, *dims) values.

    A row is about its own factor, or else about its item's (item, factor) `factors`.
    """
    item, *others = np.nonzero(shown)
    along, labels = dict(zip(dims, others, strict=True)), spec.labels
    axes: list[Axis] = [(labels.items, item)]
    about = np.zeros((len(item), spec.n_factors), bool) if factors is None else factors[item]
    if "threshold" in along and (spec.ordinal or "factor" in along):
        axes.append((labels.categories[1:], along["threshold"]))
    if "factor" in along:
        axes += factor_axes(spec, along["factor"])
        about = along["factor"][:, None] == np.arange(spec.n_factors)
    marks = np.ones(len(item), bool), item, np.arange(len(item) + 1)
    items = sparse.csr_array(marks, (len(item), spec.n_items))
    return TableRows(name, row_labels(name, *axes), values[..., shown], items, about)


def by_threshold(
    spec: ModelSpec,
    name: str,
    values: Floats,
    shown: Bools | bool = True,
    factors: Bools | None = None,
) -> TableRows:
    """Make a row for each threshold of the `shown` items that vary."""
    varies = spec.map.free_intercepts | spec.map.free.any(axis=1, keepdims=True)
    varies &= spec.thresholds & np.reshape(shown, (-1, 1))
    return by_item(spec, name, values, varies, "threshold", factors=factors)


def by_slope(spec: ModelSpec, name: str, values: Floats, shown: Bools) -> TableRows:
    """Make a row for each (item, factor) that is `shown`, or one for a common slope."""
    if spec.map.common_slope:
        return of_test(spec, name, values[..., 0, :], factors=np.ones((1, 1), bool))
    return by_item(spec, name, values, shown, "factor")


def of_test(
    spec: ModelSpec,
    name: str,
    values: Floats,
    labels: list[str] | None = None,
    factors: Bools | None = None,
) -> TableRows:
    """Make rows that belong to all items together; by default one, which `name` labels."""
    labels = [name] if labels is None else labels
    if factors is None:
        factors = np.zeros((len(labels), spec.n_factors), bool)
    items = sparse.csr_array(np.ones((len(labels), spec.n_items), bool))
    return TableRows(name, labels, values, items, factors)


def row_labels(name: str, *axes: Axis) -> list[str]:
    """Write labels such as ``slope[q1, verbal]``; or just `name`, if there are no axes."""
    texts = (np.array(list(map(str, names)), object)[at] for names, at in axes)
    return [f"{name}[{', '.join(row)}]" for row in zip(*texts, strict=True)] if axes else [name]


def factor_axes(spec: ModelSpec, *factors: Ints | Bools) -> list[Axis]:
    """Name the rows' factors, unless the model has only one."""
    return [(spec.labels.factors, at) for at in factors if spec.n_factors > 1]
