"""Loading patterns from the user's lists of items."""

from collections.abc import Hashable, Mapping, Sequence
from itertools import compress
from typing import Any

import numpy as np

from pymc_fiducial.array_types import Bools
from pymc_fiducial.data.labels import as_list, as_text, storable, suggestion
from pymc_fiducial.messages import listing

GENERAL = "general"

type Pattern = tuple[Bools, tuple[Hashable, ...]]


def confirmatory_pattern(items: tuple[Hashable, ...], factors: Any) -> Pattern:
    """Return (item, factor), which slopes are free, and the factors' names."""
    free = _membership(items, factors, "factors")
    alone = ~free.any(axis=1)
    if alone.any():
        raise ValueError(
            f"No factor lists {listing(items, where=alone, noun='item')}. "
            "Put every item on a factor, or leave it out of the responses."
        )
    return free, _names(list(factors))


def bifactor_pattern(items: tuple[Hashable, ...], groups: Any) -> Pattern:
    """Return the pattern of a general factor and one specific factor for each group."""
    specific = _membership(items, groups, "groups")
    if GENERAL in groups:
        raise ValueError(
            f"{GENERAL!r} is the name of the factor that all items load on. "
            "List only the specific factors in groups, under other names."
        )
    shared = np.flatnonzero(specific.sum(axis=1) > 1)
    if len(shared):
        details = [f"{items[j]!r} (in {listing(groups, where=specific[j])})" for j in shared]
        raise ValueError(
            f"More than one group lists {listing(details, noun='item', show=str)}. A bifactor "
            "item has at most one group; pf.confirmatory(..., correlated=False) allows several."
        )
    return np.column_stack([np.ones(len(items), bool), specific]), _names([GENERAL, *groups])


def exploratory_pattern(items: tuple[Hashable, ...], n_factors: Any) -> Pattern:
    """Return the pattern in which every slope is free."""
    if isinstance(n_factors, bool) or not isinstance(n_factors, int | np.integer):
        raise TypeError(f"n_factors must be a whole number; got {n_factors!r}.")
    if not 1 <= n_factors <= len(items):
        raise ValueError(
            f"n_factors={n_factors} is not a number of factors that {len(items)} items can "
            "identify."
        )
    return np.ones((len(items), n_factors), bool), tuple(f"F{d + 1}" for d in range(n_factors))


def _membership(items: tuple[Hashable, ...], lists: Any, argument: str) -> Bools:
    if not isinstance(lists, Mapping) or not lists:
        raise TypeError(
            f"{argument} must map each factor's name to its items, such as "
            f"{{'verbal': {list(items[:3])}, ...}}."
        )
    member = listed_items(items, lists, "Factor")
    for factor in compress(lists, ~member.any(axis=0)):
        raise ValueError(f"Factor {factor!r} is empty. Give it items, or leave it out.")
    return member


def listed_items(items: Sequence[Hashable], lists: Mapping[Any, Any], noun: str) -> Bools:
    """Mark the (item, list) members of some lists of items, each of which is a `noun`'s."""
    # Labels of mixed or unusual types were turned into text.
    position = {key: j for j, item in enumerate(items) for key in (as_text(item), item)}
    member = np.zeros((len(items), len(lists)), bool)
    for d, (name, listed) in enumerate(lists.items()):
        for item in as_list(listed):
            j = position.get(as_text(item))
            if j is None and not isinstance(item, bool | np.bool_):  # True would pass for item 1
                j = position.get(item)
            if j is None:
                raise ValueError(
                    f"{noun} {name!r} lists the unknown item {listing([item])}. "
                    + suggestion(item, items, "items")
                )
            member[j, d] = True
    return member


def _names(factors: list[Hashable]) -> tuple[Hashable, ...]:
    names = storable(factors)
    if not names.is_unique:
        raise ValueError(f"The factors' names {listing(factors)} are not distinct as text.")
    return tuple(names)
