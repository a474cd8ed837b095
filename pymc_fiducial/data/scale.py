"""The ordered categories that responses come from: finding them and refusing stray codes."""

import re
from collections.abc import Hashable, Iterable, Mapping, Sequence
from decimal import Decimal
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from pymc_fiducial.array_types import Ints
from pymc_fiducial.data.labels import as_text
from pymc_fiducial.messages import listing

#: An item with more distinct values than this is taken for something else, unless declared.
MOST_CATEGORIES = 21
_FEWEST_IDENTIFIERS = 8
PERSON = re.compile(
    r"(person|student|subj(ect)?|respondent|participant|examinee|candidate|pupil|patient|user|case"
    r"|[ps]?id|index|unnamed:)s?[ _.-]?(id|no|\d+)?",
    re.IGNORECASE,
)


class Column(NamedTuple):
    """The observed responses to one item."""

    name: Hashable
    rows: Ints  #: (response,): who answered
    codes: Ints  #: (response,): positions in `values`
    values: list[Any]  #: the distinct responses
    order: tuple[Any, ...] | None  #: the categories of an ordered categorical


def find_scale(
    columns: Sequence[Column], n_persons: int, ordinal: bool, categories: Iterable[Any] | None
) -> tuple[Any, ...]:
    """Return the categories, lowest first, after checking that every response is one of them."""
    if categories is not None:
        scale = _declared(categories, ordinal)
    else:
        scale = _undeclared(columns, n_persons, ordinal)
    known = {value for column in columns for value in column.values}
    known = {value for value in known if position(scale, value) is not None}
    strays = [column for column in columns if not known.issuperset(column.values)]
    if strays:
        refuse_identifiers({column.name: column.values for column in strays}, n_persons)
        raise ValueError(
            f"Responses must be {_describe(scale, ordinal and categories is None)}, but "
            f"{_holdings(strays, known)}. "
            + _advice(columns, strays, known, ordinal, declared=categories is not None)
        )
    return scale


def position(scale: tuple[Any, ...], value: Any) -> int | None:
    """Find a response on the scale, where a fit may have stored its category as text."""
    return next((scale.index(x) for x in (value, as_text(value)) if x in scale), None)


def _declared(categories: Any, ordinal: bool) -> tuple[Any, ...]:
    if isinstance(categories, str | set | frozenset | dict) or not np.iterable(categories):
        raise TypeError(
            "categories= lists the scale from lowest to highest, such as range(1, 6) or "
            f"['no', 'yes']; got {categories!r}."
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


def _undeclared(columns: Sequence[Column], n_persons: int, ordinal: bool) -> tuple[Any, ...]:
    orders = {column.order: None for column in columns if column.order is not None}
    if not ordinal:
        only = next(iter(orders), ())
        return only if len(only) == 2 and all(c.order == only for c in columns) else (0, 1)
    run = _main_run([column for column in columns if column.order is None], n_persons)
    scale = _merge([run, *orders]) if orders else run
    return scale or (0, 1)


def _main_run(columns: Sequence[Column], n_persons: int) -> tuple[int, ...]:
    """Return the run of consecutive integers that holds most of the responses."""
    totals: dict[int, int] = {}
    refuse_identifiers({column.name: column.values for column in columns}, n_persons)
    for column in columns:
        if len(column.values) > MOST_CATEGORIES:
            raise ValueError(
                f"Item {column.name!r} has {len(column.values):,} distinct values "
                f"({listing(column.values[:3])} among them). Leave it out if it is not an item; "
                f"a scale of more than {MOST_CATEGORIES} categories must be given as categories=."
            )
        for value, count in zip(column.values, np.bincount(column.codes).tolist(), strict=True):
            if isinstance(value, int):
                totals[value] = totals.get(value, 0) + count
    runs: list[list[int]] = [[]]
    for value in sorted(totals):
        if value - 1 not in totals:
            runs.append([])
        runs[-1].append(int(value))
    return tuple(max(runs, key=lambda run: sum(totals[value] for value in run)))


def _merge(orders: Sequence[tuple[Any, ...]]) -> tuple[Any, ...]:
    """Return one order of all categories that agrees with each item's own."""
    sorter: TopologicalSorter[Any] = TopologicalSorter()
    for order in sorted(filter(None, orders), key=str):
        sorter.add(order[0])
        for lower, higher in pairwise(order):
            sorter.add(higher, lower)
    try:
        return tuple(sorter.static_order())
    except CycleError as error:
        raise ValueError(
            f"Items put the categories {listing(error.args[1][1:])} in different orders. Give all "
            "items one order (a reversed item just gets a negative slope), or pass categories=."
        ) from None


def refuse_identifiers(columns: Mapping[Any, Sequence[Any]], n_persons: int) -> None:
    """Refuse a column with as many distinct values as persons, unless a few may be ratings."""
    for name, values in columns.items():
        if len(values) != n_persons or n_persons < _FEWEST_IDENTIFIERS:
            continue
        values = list(map(plain, values))
        rated = set(values) <= set(range(-10, 11)) and not PERSON.fullmatch(str(name))
        if rated and values == list(range(values[0], values[-1] + 1)):
            others = {value for other in columns if other != name for value in columns[other]}
            rated = len(set(values) - others) <= 2
        if not rated:
            raise ValueError(
                f"Column {name!r} differs in every row ({', '.join(map(repr, values[:3]))}, ...), "
                f"like an identifier and unlike an item. Pass person={name!r} to "
                f"pf.read_responses, use responses.set_index({name!r}), or leave the column out. "
                "If it is an item, name it in items= when reading and its scale in categories=."
            )


def plain(value: Any) -> Any:
    """Make True, 1.0 and NumPy's ones the integer 1, and leave other values as they are."""
    if isinstance(value, np.generic):
        value = value.item()
    whole = isinstance(value, bool | float | Decimal) and float(value).is_integer()
    return int(value) if whole else value


def _describe(scale: tuple[Any, ...], inferred: bool) -> str:
    if inferred:
        return "consecutive integers or ordered categoricals"
    return f"{scale[0]!r} or {scale[1]!r}" if len(scale) == 2 else f"one of {listing(scale)}"


def _holdings(strays: Sequence[Column], known: set[Any]) -> str:
    def holding(column: Column) -> str:
        values = [value for value in column.values if value not in known]
        return f"item {column.name!r} has {listing(values)}"

    more = f", and {len(strays) - 3:,} more items have such values" if len(strays) > 3 else ""
    return "; ".join(map(holding, strays[:3])) + more


def _advice(
    columns: Sequence[Column],
    strays: Sequence[Column],
    known: set[Any],
    ordinal: bool,
    declared: bool,
) -> str:
    seen = {value for column in columns for value in column.values}
    odd = next(value for value in strays[0].values if value not in known)
    as_missing = f"If {odd!r} means no response, use responses.replace({odd!r}, np.nan)."
    if declared and not known:
        return "Write categories= as the responses are written."
    if declared:
        return f"{as_missing} If it is a category, add it to categories=."
    if not isinstance(odd, Real):
        return (
            "Text has no order of its own: list it from lowest to highest in categories=, convert "
            f"it to numbers, or score it with key= in pf.read_responses. {as_missing}"
        )
    if ordinal:
        return (
            f"The other responses are {listing(sorted(known, key=str))}. {as_missing} If the "
            "scale has fractions or a category that nobody chose, list it in categories=."
        )
    if seen <= {1, 2}:
        return (
            "For a 1/2 coding, pass responses - 1 if 2 is the correct or endorsed answer, "
            "and 2 - responses if 1 is."
        )
    return f"{as_missing} For ordered categories, use pf.graded or ordinal=True."
