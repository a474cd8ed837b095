"""A table's columns: refusing those that are no items, and the codes that are no responses."""

import re
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from decimal import Decimal
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pymc_fiducial.array_types import Ints
from pymc_fiducial.data.cell_values import is_quantity
from pymc_fiducial.messages import listing
from pymc_fiducial.model.responses import Scale

#: An item with more distinct values than this is taken for something else, unless declared.
_MOST_CATEGORIES = 21
_FEWEST_IDENTIFIERS = 8
_COUNT = re.compile(r"freq(uency)?|counts?", re.IGNORECASE)
BACKGROUND = re.compile(r"gender|sex|female|male|age|group|country|total|freq", re.IGNORECASE)
PERSON = re.compile(
    r"(person|student|subj(ect)?|respondent|participant|examinee|candidate|pupil|patient|user"
    r"|[ps]?id|index|unnamed:)s?[ _.-]?(id|no|\d+)?",
    re.IGNORECASE,
)


class Column(NamedTuple):
    """The observed responses to one item."""

    name: Hashable
    rows: Ints  #: (response,): who answered
    codes: Ints  #: (response,): positions in `values`
    values: list[Any]  #: the distinct responses
    order: tuple[Any, ...]  #: the categories of an ordered categorical, or none

    def counts(self) -> Counter[Any]:
        """Count the responses with each value."""
        return Counter(dict(zip(self.values, np.bincount(self.codes).tolist(), strict=True)))


def as_array(series: pd.Series) -> Any:
    """Return a Series' values as they are stored."""
    return series.to_numpy() if isinstance(series.dtype, np.dtype) else series.array


def observed(name: Hashable, array: Any, persons: Ints | None = None) -> Column:
    """Leave out a column's missing responses, and number the others. By default all have a row."""
    rows: Ints = np.flatnonzero(pd.notna(array))
    try:
        codes, values = pd.factorize(array[rows])
    except TypeError:
        raise ValueError(f"Item {name!r} holds lists or the like, not single responses.") from None
    ordered = isinstance(array, pd.Categorical) and array.ordered
    order = tuple(map(plain, array.categories)) if ordered else ()
    rows = rows if persons is None else persons[rows]
    return Column(name, rows, codes, list(map(plain, values.tolist())), order)


def plain(value: Any) -> Any:
    """Make True, 1.0 and NumPy's ones the integer 1, and leave other values as they are."""
    if isinstance(value, np.generic):
        value = value.item()
    whole = isinstance(value, bool | float | Decimal) and float(value).is_integer()
    return int(value) if whole else value


def refuse_identifiers(columns: Mapping[Any, Sequence[Any]], n_persons: int) -> None:
    """Refuse a column with as many distinct values as persons, unless a few may be ratings."""
    for name, values in columns.items():
        if not len(values) == n_persons >= _FEWEST_IDENTIFIERS or _COUNT.fullmatch(str(name)):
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


def refuse_many_values(column: Column) -> None:
    """Refuse a column with more values than a scale that nobody declared is likely to have."""
    if len(column.values) > _MOST_CATEGORIES:
        raise ValueError(
            f"Item {column.name!r} has {len(column.values):,} distinct values "
            f"({listing(column.values[:3])} among them). {_if_no_item(column)} A scale of more "
            f"than {_MOST_CATEGORIES} categories must be given as categories=."
        )


def refuse_strays(
    columns: Sequence[Column], scales: Sequence[Scale], n_persons: int, longer: Any
) -> None:
    """Refuse responses that are not on their item's scale, with the likeliest remedy.

    `longer` marks the items that may have more than two categories.
    """
    strays = [
        (column, scale, odd)
        for column, scale in zip(columns, scales, strict=True)
        if (odd := [value for value in column.values if scale.position(value) is None])
    ]
    if not strays:
        return
    suspects = {column.name for column, _, _ in strays}
    refuse_identifiers({c.name: c.values for c in columns if c.name in suspects}, n_persons)
    column, scale, odd = strays[0]
    ordinal = next(long for x, long in zip(columns, longer, strict=True) if x is column)
    alike = [f"item {c.name!r} has {listing(x)}" for c, own, x in strays if own == scale][:3]
    rest = len(strays) - len(alike)
    more = f", and {rest:,} more items have such values" if rest else ""
    if ordinal and not scale.declared:
        allowed = "consecutive integers or ordered categoricals"
    elif len(scale.positions) == 2:
        allowed = " or ".join(map(repr, scale.positions))
    else:
        allowed = f"one of {listing(scale.positions)}"
    if 2 * len(strays) <= len(columns) and _is_foreign(column, scale, odd):
        advice = f"{_if_no_item(column)} If it is, give its codes in categories=, by item."
    else:
        advice = _advice(columns, scale, odd[0], ordinal)
    raise ValueError(f"Responses must be {allowed}, but {'; '.join(alike)}{more}. {advice}")


def _is_foreign(column: Column, scale: Scale, odd: list[Any]) -> bool:
    """Tell whether a column's name, or much of its content, is unlike the items'."""
    if BACKGROUND.fullmatch(str(column.name)) or _COUNT.fullmatch(str(column.name)):
        return True
    counts = column.counts()
    common = 5 * sum(counts[value] for value in odd) > counts.total()
    return common and (len(odd) > 3 or next(iter(scale.positions), None) not in counts)


def _if_no_item(column: Column) -> str:
    name, values = column.name, column.values
    drop = f"If it is not an item, drop the column: responses.drop(columns={name!r})."
    whole = len(values) > 2 and all(isinstance(value, int) and value >= 0 for value in values)
    if _COUNT.fullmatch(str(name)) or (whole and not BACKGROUND.fullmatch(str(name))):
        return f"If it counts the persons that each row stands for, pass counts={name!r}. {drop}"
    return drop


def _advice(columns: Sequence[Column], scale: Scale, odd: Any, ordinal: bool) -> str:
    seen: Counter[Any] = Counter()
    for column in columns:
        seen.update(column.counts())
    as_missing = "If {0!r} means no response, use responses.replace({0!r}, np.nan).".format
    if scale.declared and all(scale.position(value) is None for value in seen):
        return "Write categories= as the responses are written."
    if scale.declared:
        return f"{as_missing(odd)} If it is a category, add it to categories=."
    if seen.keys() <= {1, 2}:
        return (
            "For a 1/2 coding, pass responses - 1 if 2 is the correct or endorsed answer, "
            "and 2 - responses if 1 is."
        )
    ranked = [value for value, _ in seen.most_common()]
    ratings = len(seen) > 2 and (ordinal or seen.keys() >= {1, 2, 3})
    scored = set(ranked[:2]) <= {0, 1} or (len(seen) == 3 and seen.keys() > {0, 1})
    two = len(seen) > 1 and sum(seen[value] for value in ranked[:2]) > 0.75 * seen.total()
    if two and not ratings and not scored:
        a, b = ranked[:2]
        return (
            f"Pass categories={[b, a]} if {a!r} is the correct or endorsed answer, and "
            f"categories={[a, b]} if {b!r} is. " + "".join(map(as_missing, ranked[2:3]))
        ).strip()
    if isinstance(odd, str) and is_quantity(odd):
        return f"List the scale from lowest to highest in categories=, with {odd!r} in its place."
    if not isinstance(odd, Real):
        return (
            "Text has no order of its own: list the scale from lowest to highest in categories=, "
            f"or score it with key= in pf.read_responses. {as_missing(odd)}"
        )
    if ordinal:
        return (
            f"The other responses are {listing(scale.positions)}. {as_missing(odd)} If the "
            "scale has fractions or a category that nobody chose, list it in categories=."
        )
    return f"{as_missing(odd)} For ordered categories, use pf.graded or ordinal=True."
