"""Each item's family and ties, from the builders' names and arguments."""

from collections.abc import Hashable, Mapping, Sequence
from itertools import compress
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from pymc_fiducial.array_types import Bools, Floats
from pymc_fiducial.builders.loading_patterns import listed_items
from pymc_fiducial.data.labels import as_text, suggestion
from pymc_fiducial.messages import listing
from pymc_fiducial.model.families import (
    KINDS,
    CumulativeLogit,
    CumulativeProbit,
    Guessing,
    ItemFamily,
    Kind,
)


def item_kinds(family: Any, items: Sequence[Hashable]) -> list[Kind]:
    """Return each item's kind, from a builder's name or a mapping from such names to items."""
    if not isinstance(family, str | Mapping):
        raise TypeError(
            "family is a builder's name, such as 'graded', or maps such names to items, such as "
            f"{{'three_pl': ['q1', 'q2'], 'partial_credit': ['q3']}}; got {family!r}."
        )
    for name in [family] if isinstance(family, str) else family:
        if name not in KINDS:
            raise ValueError(
                f"Unknown family {name!r}. {suggestion(name, KINDS, 'families')} A mapping goes "
                "from each family to its items."
            )
    if isinstance(family, str):
        return [KINDS[family]] * len(items)
    member, names = listed_items(items, family, "Family"), list(family)
    for j in np.flatnonzero(member.sum(axis=1) > 1).tolist():
        both = listing(list(compress(names, member[j]))[:2])
        raise ValueError(f"Both {both} list item {items[j]!r}. Keep one.")
    if (left := ~member.any(axis=1)).any():
        raise ValueError(
            f"No family lists {listing(items, where=left, noun='item')}. Give every item a family, "
            "or leave it out of the responses."
        )
    return [KINDS[names[k]] for k in member.argmax(axis=1)]


def linked(kinds: Sequence[Kind], link: Any) -> list[ItemFamily]:
    """Return the items' families, with the `link` on those that are cumulative."""
    own = [kind.family for kind in kinds]
    if link not in ("logit", "probit"):
        raise ValueError(f"link= is 'logit' or 'probit'; got {link!r}.")
    if link == "logit":
        return own
    if not any(x.descending for x in own) or any(x.guessed for x in own):
        names = " or ".join(dict.fromkeys(x.name for x in own if not x.descending))
        raise ValueError(f"link='probit' is for Rasch, 2PL and graded items, and not for {names}.")
    return [CumulativeProbit() if x.descending else x for x in own]


def tied_slopes(kinds: Sequence[Kind], common_slope: Any) -> Bools:
    """Mark the items that share a slope."""
    if not isinstance(common_slope, bool | np.bool_):
        raise TypeError(f"common_slope= is True or False; got {common_slope!r}.")
    if common_slope and any(kind.family.nominal for kind in kinds):
        raise ValueError("Nominal items have a slope for each category. Drop common_slope=.")
    return np.array([kind.common_slope or common_slope for kind in kinds])


def given_guessing(guessing: Any, items: Sequence[Hashable], kinds: Sequence[Kind]) -> Floats:
    """Return the (item,) chances that ``guessing=`` fixes, and NaN for the other items."""
    guessed = [as_text(x) for x, kind in zip(items, kinds, strict=True) if kind.family.guessed]
    if guessing is not None and not guessed:
        raise ValueError("guessing= is for items of the family 'three_pl', and there are none.")
    if guessing is None or (isinstance(guessing, str) and guessing == "common"):
        return np.full(len(items), np.nan)
    by_item = isinstance(guessing, Mapping | pd.Series)
    chances = {}
    for item, chance in guessing.items() if by_item else ((x, guessing) for x in guessed):
        if not isinstance(chance, Real) or isinstance(chance, bool) or not 0 <= float(chance) < 1:
            raise ValueError(
                "guessing= is None, 'common', a chance from 0 to below 1, or a mapping from items "
                f"to such chances; got {chance!r}" + (f" for {item!r}." if by_item else ".")
            )
        chances[as_text(item)] = float(chance)
    for item in sorted(chances.keys() - guessed):
        hint = suggestion(item, guessed, "items with guessing")
        raise ValueError(f"guessing= names {item!r}, which is no item with guessing. {hint}")
    return np.array([chances.get(as_text(item), np.nan) for item in items])


def with_guessing(own: Sequence[ItemFamily], chances: Floats) -> dict[str, Any]:
    """Return the arguments of `Design.of` that fix these chances. At 0 an item is a 2PL's."""
    family = [
        Guessing() if g > 0 else CumulativeLogit() if g == 0 and x.guessed else x
        for x, g in zip(own, chances, strict=True)
    ]
    return {
        "family": family,
        "fixed_guesses": special.logit(np.where(chances > 0, chances, np.nan)),
    }
