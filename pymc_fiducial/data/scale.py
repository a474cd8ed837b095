"""The ordered categories that responses come from: each item's own, and those of the test."""

from collections.abc import Iterable, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from typing import Any

import numpy as np

from pymc_fiducial.data.columns import Column, plain, refuse_identifiers, refuse_many_values
from pymc_fiducial.data.labels import as_list, as_text, suggestion
from pymc_fiducial.messages import listing
from pymc_fiducial.model.responses import Scale

#: One scale for all items, lowest first, or such scales by item.
type Categories = Iterable[Any] | Mapping[Any, Iterable[Any]] | None
type Order = tuple[Any, ...]


def find_scales(
    columns: Sequence[Column],
    n_persons: int,
    ordinal: bool,
    categories: Categories,
    reverse: Any,
    expected: Mapping[str, range],
) -> tuple[Order, list[Scale]]:
    """Return the test's categories, and where each item's codes lie among them."""
    declared = _declared(columns, ordinal, categories)
    others = [column for column, order in zip(columns, declared, strict=True) if not order]
    run = _main_run(others, n_persons, expected) if ordinal else (0, 1)
    orders = [order or run for order in declared]
    distinct = list(dict.fromkeys(filter(None, orders)))
    shared = _merge(distinct)
    by_item = isinstance(categories, Mapping) or not ordinal
    if by_item and len(distinct) > 1 and not (ordinal and _overlap(distinct, shared)):
        shared = None
    elif shared is None:
        raise ValueError(
            "The ordered categoricals put their categories in different orders. Give all items "
            "one order and name the reversed ones in reverse=, or pass categories=."
        )
    if isinstance(reverse, Mapping):
        raise TypeError("reverse= lists the items to turn round, such as ['q2', 'q5'].")
    turned = _find(columns, [] if reverse is None else as_list(reverse), "reverse")
    scales = []
    for j, order in enumerate(orders):
        if j in turned and not declared[j] and order[:1] == (0,) and {0, 1} >= {*columns[j].values}:
            order = (0, 1)  # A binary item among longer ones.
        places = list(range(len(order)) if shared is None else map(shared.index, order))
        positions = dict(zip(order, places[:: -1 if j in turned else 1], strict=True))
        scales.append(Scale(positions, declared=bool(declared[j])))
    return tuple(range(max(map(len, orders)))) if shared is None else shared or (0, 1), scales


def _find(columns: Sequence[Column], names: Iterable[Any], argument: str) -> list[int]:
    places = {as_text(column.name): j for j, column in enumerate(columns)}
    for name in names:
        if as_text(name) not in places:
            hint = suggestion(name, [column.name for column in columns], "items")
            raise ValueError(f"{argument}= names {name!r}, which is not an item. {hint}")
    return [places[as_text(name)] for name in names]


def _declared(columns: Sequence[Column], ordinal: bool, categories: Categories) -> list[Order]:
    """Return each item's scale from `categories` or from its type, and () if it has none."""
    if categories is not None and not isinstance(categories, Mapping):
        return [_checked(categories, ordinal)] * len(columns)
    orders = [column.order if ordinal or len(column.order) == 2 else () for column in columns]
    for j, scale in zip(
        _find(columns, categories or {}, "categories"), (categories or {}).values(), strict=True
    ):
        orders[j] = _checked(scale, ordinal)
    return orders


def _checked(categories: Any, ordinal: bool) -> Order:
    if isinstance(categories, str | set | frozenset | Mapping) or not np.iterable(categories):
        raise TypeError(
            "categories= lists the scale from lowest to highest, such as range(1, 6) or "
            f"['no', 'yes'], or maps items to such lists; got {categories!r}."
        )
    scale = tuple(map(plain, categories))
    if len(set(scale)) < max(len(scale), 2) or any(value != value for value in scale):
        raise ValueError(
            f"categories= needs two or more distinct values and no NaN; got {listing(scale)}."
        )
    if len(scale) > 2 and not ordinal:
        raise ValueError(
            f"categories= lists {len(scale)} categories, but the model is binary. "
            "Use pf.graded or ordinal=True."
        )
    return scale


def _main_run(columns: Sequence[Column], n_persons: int, expected: Mapping[str, range]) -> Order:
    """Return the run of consecutive integers that holds most of the responses."""
    refuse_identifiers({column.name: column.values for column in columns}, n_persons)
    totals: dict[int, int] = {}
    for column in columns:
        refuse_many_values(column)
        for value in expected.get(as_text(column.name), ()):
            totals.setdefault(value, 0)
        for value, count in column.counts().items():
            if isinstance(value, int):
                totals[value] = totals.get(value, 0) + count
    runs: list[list[int]] = [[]]
    for value in sorted(totals):
        if value - 1 not in totals:
            runs.append([])
        runs[-1].append(int(value))
    return tuple(max(runs, key=lambda run: sum(totals[value] for value in run)))


def _merge(orders: Sequence[Order]) -> Order | None:
    """Return one order of all categories that agrees with each item's own, if there is one."""
    sorter: TopologicalSorter[Any] = TopologicalSorter()
    for order in sorted(orders, key=str):
        sorter.add(order[0])
        for lower, higher in pairwise(order):
            sorter.add(higher, lower)
    try:
        return tuple(sorter.static_order())
    except CycleError:
        return None


def _overlap(orders: Sequence[Order], merged: Order | None) -> bool:
    """Tell whether each of the scales is an unbroken stretch of the merged one."""
    return merged is not None and all(
        merged[merged.index(order[0]) :][: len(order)] == order for order in orders
    )
