"""An item bank in place of a fit: one draw of the items, and a standard normal population."""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, Literal, TypedDict

import numpy as np
import pandas as pd

from pymc_fiducial.builders.bank import Bank, check_categories
from pymc_fiducial.builders.item_kinds import item_kinds, linked, tied_slopes, with_guessing
from pymc_fiducial.data.labels import as_list, as_text, suggestion
from pymc_fiducial.data.saved import ONLY_FACTOR
from pymc_fiducial.data.scale import Categories
from pymc_fiducial.data.validation import check_responses
from pymc_fiducial.fits.fit import Fit
from pymc_fiducial.messages import listing
from pymc_fiducial.model.design import Design
from pymc_fiducial.model.families import ItemFamily, Kind
from pymc_fiducial.model.population import Population
from pymc_fiducial.model.responses import Responses
from pymc_fiducial.scoring.forms import Items
from pymc_fiducial.scoring.new_persons import as_table, named_by_position

#: No bank for standard abilities has a median difficulty beyond this, or a median slope below one
#: over it.
_FAR = 8


class BankOptions(TypedDict, total=False):
    """What a fit knows and a bank may not say, as `item_model` takes it."""

    family: Any
    link: Literal["logit", "probit"]
    categories: Categories
    reverse: Items


def bank_fit(
    table: pd.DataFrame, responses: Any, items: Items, options: BankOptions, weighted: bool
) -> tuple[Fit, pd.Index]:
    """Return a fit of the bank's items to some persons' responses, and their index.

    For `weighted` scores the population only places the grid, so the bank may be on any scale.
    """
    if responses is None:
        raise ValueError("A bank has no persons of its own. Pass their responses too.")
    with refusals_of_bank("To score without it, leave it out of items="):
        return _bank_fit(table, _responses(table.index, responses, items), options, weighted)


@contextmanager
def refusals_of_bank(remedy: str, advice: str = "") -> Iterator[None]:
    """Reword the builders' refusals of ``fixed=``, for a call that takes the bank by itself."""
    try:
        yield
    except ValueError as refusal:
        text = str(refusal).replace("To estimate such an item, drop its row from fixed=", remedy)
        raise ValueError(f"{text.replace('fixed= ', 'The bank ')} {advice}".strip()) from None


def bank_design(
    bank: Bank,
    responses: Responses,
    kinds: Sequence[Kind],
    families: Sequence[ItemFamily],
    guessing: float = np.nan,
) -> Design:
    """Fix all of the responses' items at the bank's values, for standard normal abilities.

    `guessing` stands in for a chance to guess that the bank lacks; NaN refuses such an item.
    """
    factors, free = (ONLY_FACTOR,), np.ones((len(kinds), 1), bool)
    structure = bank.structure(responses, free, factors, families, tied_slopes(kinds, False))
    chances = bank.guessing(responses, kinds, families, np.full(len(kinds), guessing))
    design = Design.of(responses, factors=factors, **structure | with_guessing(families, chances))
    return replace(design, spec=replace(design.spec, population=Population(1)))


def _bank_fit(
    table: pd.DataFrame, frame: pd.DataFrame, options: BankOptions, weighted: bool
) -> tuple[Fit, pd.Index]:
    listed = set(map(as_text, table.index))
    whole = Bank(table)
    table = whole.table[whole.items.isin(frame.columns.map(as_text))]
    if table.empty:
        raise ValueError(f"The bank has no parameters for {listing(frame.columns, noun='item')}.")
    unused = listed - set(table.index)

    def given(names: Any) -> list[Hashable]:
        return [name for name in as_list(names) if as_text(name) not in unused]

    bank, frame = Bank(table), frame[given(frame.columns)]
    factors = bank.slopes.dropna(axis=1, how="all").columns.difference(["", *bank.cuts])
    # A nominal item with two categories has one intercept, and names the category of its slope.
    if len(factors) and not (len(factors) == 1 and "family" in table):
        raise ValueError(
            f"The bank has slopes on {listing(factors, noun='factor')}, but not their population. "
            "Give it to a builder as `fixed`, and score from that fit."
        )
    family = options.get("family") or _families(bank)
    if isinstance(family, dict):
        family = {name: given(own) for name, own in family.items()}
    categories, reverse = options.get("categories"), options.get("reverse")
    if isinstance(categories, dict):
        categories = {item: categories[item] for item in given(categories)}
    checked = check_responses(
        frame,
        categories=categories,
        reverse=None if reverse is None else given(reverse),
        levels=lambda names: [kind.level for kind in item_kinds(family, names)],
        expected=bank.codes,
    )
    kinds = item_kinds(family, checked.items)
    probit = "link" in table and (table["link"] == "probit").any()
    families = linked(kinds, options.get("link", "probit" if probit else "logit"))
    design = bank_design(bank, checked, kinds, families)
    check_categories(design)
    centre, unit = _scale(whole)
    if not (abs(centre) > _FAR or unit > _FAR):
        spec, moments = design.spec, []
    elif weighted:
        spec = replace(design.spec, population=Population(1, reference=None))
        moments = [centre, unit]
    else:
        raise ValueError(
            f"The bank is not on a scale of standard normal abilities: its difficulties lie around "
            f"{centre:.3g}, and its slopes around {1 / unit:.2g}. Use pf.score with method='wle', "
            "which needs no population; or give the bank to a builder as `fixed`, and score from "
            "that fit."
        )
    draws = spec.unpack(np.array([[moments]]))
    return Fit(Design(checked, spec), draws, "bayesian", False, None), frame.index


def _scale(bank: Bank) -> tuple[float, float]:
    """Return a bank's median difficulty, and one over its median slope."""
    plain = bank.slopes.reindex(columns=[""])[""].fillna(1.0)
    slopes = bank.slopes.reindex(columns=bank.cuts.columns).apply(lambda x: x.fillna(plain))
    slopes = slopes.where(bank.cuts.notna() & (slopes != 0))
    places = bank.cuts if bank.role == "difficulty" else -bank.cuts / slopes
    return places.stack().median(), 1 / slopes.abs().stack().median()


def _responses(banked: pd.Index, responses: Any, items: Items) -> pd.DataFrame:
    """Return the columns to score on. Unless `items` names them, all must be in the bank."""
    wanted = None if items is None else list(dict.fromkeys(as_list(items)))
    frame, named = as_table(responses, wanted or [])
    if not named:
        frame = named_by_position(frame, list(banked), wanted)
    known, columns = banked.map(as_text), frame.columns.map(as_text)
    names = list(frame.columns) if wanted is None else wanted
    if unknown := [name for name in names if as_text(name) not in known]:
        raise ValueError(
            f"The bank has no {listing(unknown, noun='item')}. "
            f"{suggestion(unknown[0], banked, 'items')} To score on some columns only, list them "
            "in items=."
        )
    if absent := [name for name in names if as_text(name) not in columns]:
        raise ValueError(f"The responses lack {listing(absent, noun='item')}, which items= names.")
    if not names:
        raise ValueError("items= names no item.")
    return frame.loc[:, columns.isin(list(map(as_text, names)))]


def _families(bank: Bank) -> Any:
    """Read the bank's column of families. Without one, only binary items are beyond doubt."""
    if "family" in bank.table:
        return {name: list(own) for name, own in bank.table.groupby("family").groups.items()}
    if (longer := bank.cuts.count(axis=1) > 1).any():
        raise ValueError(
            f"The bank does not say which model {listing(bank.items, where=longer, noun='item')} "
            "follow. Pass family='graded', 'partial_credit' or 'nominal', or add a column 'family'."
        )
    return "two_pl" if list(bank.cuts.dropna(axis=1, how="all")) in ([], [""]) else "graded"
