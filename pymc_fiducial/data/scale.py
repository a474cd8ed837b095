"""The ordered categories that responses come from: each item's own, and those of the test."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from pymc_fiducial.data.columns import Column, plain, refuse_identifiers, refuse_many_values
from pymc_fiducial.data.labels import as_list, as_text, suggestion
from pymc_fiducial.messages import listing
from pymc_fiducial.model.families import Level
from pymc_fiducial.model.responses import Scale

#: One scale for all items, lowest first, or such scales by item.
type Categories = Iterable[Any] | Mapping[Any, Iterable[Any]] | None
type Order = tuple[Any, ...]

_MOST_LABELS = 100


def find_scales(
    columns: Sequence[Column],
    n_persons: int,
    levels: Sequence[Level],
    categories: Categories,
    reverse: Any,
    expected: Mapping[str, Sequence[Any]],
) -> tuple[Order, list[Scale]]:
    """Return the test's categories, and where each item's codes lie among them.

    The labels of nominal items come after the categories of the others.
    """
    if isinstance(reverse, Mapping):
        raise TypeError("reverse= lists the items to turn round, such as ['q2', 'q5'].")
    turned = _find(columns, [] if reverse is None else as_list(reverse), "reverse")
    if unordered := [columns[j].name for j in turned if levels[j] == "nominal"]:
        raise ValueError(
            f"reverse= names the nominal {listing(unordered, noun='item')}, whose categories have "
            "no order to turn round. Leave such items out of it."
        )
    declared = _declared(columns, levels, categories)
    items = list(map(_Item, columns, levels, declared, np.isin(range(len(columns)), turned)))
    ordered, nominal = ([x for x in items if (x.level == "nominal") == k] for k in (False, True))
    by_item = isinstance(categories, Mapping)
    shared, scales = _ordered(ordered, n_persons, by_item, expected) if ordered else ((), [])
    if nominal:
        shared, labelled = _unordered(nominal, n_persons, shared, expected)
        scales += labelled
    by_name = {x.column.name: scale for x, scale in zip(ordered + nominal, scales, strict=True)}
    return shared, [by_name[column.name] for column in columns]


class _Item(NamedTuple):
    column: Column
    level: Level
    declared: Order
    turned: bool


def _unordered(
    items: Sequence[_Item], n_persons: int, shared: Order, expected: Mapping[str, Sequence[Any]]
) -> tuple[Order, list[Scale]]:
    """Add the labels of nominal items to the test's: as declared, or else sorted."""
    columns = [x.column for x in items if not x.declared]
    refuse_identifiers({column.name: column.values for column in columns}, n_persons)
    for column in columns:
        refuse_many_values(column)
    orders = [
        x.declared or _sorted({*x.column.values, *expected.get(as_text(x.column.name), ())})
        for x in items
    ]
    labels = _sorted(set().union(*orders))
    # Options such as a to e are every item's, and answers in words are each item's own.
    common = len(labels) <= 2 * max(map(len, orders))
    if len(columns) < len(items) or not common:
        merged = _merge([x for x in orders if x]) if common else None
        labels = merged or tuple(dict.fromkeys(label for order in orders for label in order))
    shared = tuple(dict.fromkeys(shared + labels))
    if not 2 <= len(labels) <= _MOST_LABELS:
        raise ValueError(
            f"The nominal items have {len(labels):,} labels in all ({listing(labels)}), and need "
            f"from 2 to {_MOST_LABELS}. Code every item's options alike, such as by letters."
        )
    own = [
        bool(x.declared) or (not common and len(order) > 1)
        for x, order in zip(items, orders, strict=True)
    ]
    return shared, [
        Scale(
            {x: k for k, x in enumerate(shared) if x in (order if declared else labels)}, declared
        )
        for order, declared in zip(orders, own, strict=True)
    ]


def _sorted(labels: Iterable[Any]) -> Order:
    return tuple(sorted(labels, key=lambda x: (0, x) if isinstance(x, Real) else (1, str(x))))


def _ordered(
    items: Sequence[_Item], n_persons: int, by_item: bool, expected: Mapping[str, Sequence[Any]]
) -> tuple[Order, list[Scale]]:
    """Return the categories and scales of binary and ordinal items."""
    others = [x.column for x in items if x.level == "ordinal" and not x.declared]
    run = _main_run(others, n_persons, expected)
    orders = [x.declared or (run if x.level == "ordinal" else (0, 1)) for x in items]
    ordinal = any(x.level == "ordinal" for x in items)
    distinct = list(dict.fromkeys(filter(None, orders)))
    shared = _merge(distinct)
    by_item |= any(x.level == "binary" for x in items)
    if by_item and len(distinct) > 1 and not (ordinal and _overlap(distinct, shared)):
        shared = None
    elif shared is None:
        raise ValueError(
            "The ordered categoricals put their categories in different orders. Give all items "
            "one order and name the reversed ones in reverse=, or pass categories=."
        )

    @cache  # thousands of items may have one scale
    def scale(order: Order, turned: bool, declared: bool) -> Scale:
        places = list(range(len(order)) if shared is None else map(shared.index, order))
        return Scale(dict(zip(order, places[:: -1 if turned else 1], strict=True)), declared)

    scales = []
    for (column, _, declared, turned), order in zip(items, orders, strict=True):
        if turned and not declared and order[:1] == (0,) and {0, 1} >= {*column.values}:
            order = (0, 1)  # A binary item among longer ones.
        scales.append(scale(order, turned, bool(declared)))
    return tuple(range(max(map(len, orders)))) if shared is None else shared or (0, 1), scales


def _find(columns: Sequence[Column], names: Iterable[Any], argument: str) -> list[int]:
    places = {as_text(column.name): j for j, column in enumerate(columns)}
    for name in names:
        if as_text(name) not in places:
            hint = suggestion(name, [column.name for column in columns], "items")
            raise ValueError(f"{argument}= names {name!r}, which is not an item. {hint}")
    return [places[as_text(name)] for name in names]


def _declared(
    columns: Sequence[Column], levels: Sequence[Level], categories: Categories
) -> list[Order]:
    """Return each item's scale from `categories` or from its type, and () if it has none."""
    longer = [level != "binary" for level in levels]
    orders = [
        x.order if long or len(x.order) == 2 else ()
        for x, long in zip(columns, longer, strict=True)
    ]
    if categories is not None and not isinstance(categories, Mapping):
        scale = _checked(categories, any(longer))
        return [
            scale if long or len(scale) == 2 else x for x, long in zip(orders, longer, strict=True)
        ]
    for j, own in zip(
        _find(columns, categories or {}, "categories"), (categories or {}).values(), strict=True
    ):
        orders[j] = _checked(own, longer[j])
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


def _main_run(
    columns: Sequence[Column], n_persons: int, expected: Mapping[str, Sequence[Any]]
) -> Order:
    """Return the run of consecutive integers that holds most of the responses."""
    refuse_identifiers({column.name: column.values for column in columns}, n_persons)
    totals: dict[int, int] = {}
    for column in columns:
        refuse_many_values(column)
        unchosen = dict.fromkeys(expected.get(as_text(column.name), ()), 0)
        for value, count in (unchosen | column.counts()).items():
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
