"""Forms: sets of items that are given together, and the sums of their points."""

import warnings
from collections.abc import Hashable, Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pymc_fiducial.fits.fit import Fit
from pymc_fiducial.fits.item_draws import item_positions, named_items, positions
from pymc_fiducial.fits.keying import keying, mention_toss_up
from pymc_fiducial.messages import listing
from pymc_fiducial.model.design import Design
from pymc_fiducial.model.identification import name_unbounded
from pymc_fiducial.model.parameters import Parameters
from pymc_fiducial.model.responses import Responses, Scale
from pymc_fiducial.model.spec import ModelSpec

type Items = Iterable[Hashable] | None


class Form(NamedTuple):
    """One group's items, and the scores that they add up to."""

    items: tuple[int, ...]  #: positions among the estimable items
    offset: int  #: a sum score, less the sum of those items' category positions
    lowest: int
    highest: int


def read_form(design: Design, names: Items, group: int) -> Form:
    """Find a group's form. An item that all answered alike adds its points to every score."""
    whole = design.whole
    spec, responses = whole.spec, whole.responses
    named = np.arange(spec.n_items) if names is None else np.array(named_items(whole, names))
    own, sources = named[spec.items_of(group)[named]], responses.sources
    if lacking := {sources[j] for j in named} - {sources[j] for j in own}:
        raise ValueError(
            f"The group {spec.labels.groups[group]!r} has no parameters for "
            f"{listing(sorted(lacking, key=str), noun='item')}. Choose another with group=, or "
            "other items."
        )
    unknown = whole.unbounded & (whole.constant < 0)
    if whole.unbounded[own].all() or (names is not None and unknown[own].any()):
        named_text = name_unbounded(whole, own[whole.unbounded[own]].tolist())
        raise ValueError(f"The data cannot bound {named_text}. Choose other items.")
    if unknown[own].any():
        named_text = name_unbounded(whole, own[unknown[own]].tolist())
        warnings.warn(f"Sum scores leave out {named_text}.", stacklevel=4)
        own = own[~unknown[own]]
    scales = [responses.scale(spec.labels.items[j]) for j in own]
    nominal = spec.items_with("nominal")[own]
    codes = list(map(_lowest_code, scales, nominal))
    if (unordered := nominal & [x is None for x in codes]).any():
        named_text = listing([sources[j] for j in own[unordered]], noun="item")
        raise ValueError(
            f"The categories of the nominal {named_text} are not points that add up. Choose other "
            "items, or use pf.score."
        )
    lowest = sum(code or 0 for code in codes)
    offset = lowest - sum(min(scale.positions.values()) for scale in scales)
    has = np.where(whole.unbounded[:, None] & spec.ordinal, responses.counts > 0, spec.possible)
    tops = np.max((has | responses.unchosen) * np.arange(has.shape[1]), axis=1)
    constant = whole.unbounded[own]
    return Form(
        tuple(whole.estimable_positions[own[~constant]].tolist()),
        offset + int(whole.constant[own[constant]].sum()),
        lowest,
        offset + int(tops[own].sum()),
    )


def check_keys(fit: Fit, forms: Iterable[Form]) -> None:
    """Warn of items that a sum score would count the wrong way round."""
    mention_toss_up(fit)
    summed = np.isin(np.arange(fit.design.n_items), [j for form in forms for j in form.items])
    if (miskeyed := keying(fit, 0.95).miskeyed & summed).any():
        named = listing(fit.design.spec.labels.items, where=miskeyed, noun="item")
        warnings.warn(
            f"Sum scores count the {named} against the other items. Check the key, name "
            "reverse-keyed items in the builder's reverse=, or choose other items.",
            stacklevel=4,
        )


def group_position(spec: ModelSpec, group: Hashable | None) -> int:
    """Find the group that ``group=`` names; by default, the first."""
    if group is None:
        return spec.first_group
    if not spec.labels.groups:
        raise ValueError("The model was built without by=, so leave out group=.")
    return positions([group], spec.labels.groups, "group")[0]


def short_form(design: Design, items: Items) -> Design:
    """Keep the named items of an estimable design."""
    return design.select(np.isin(np.arange(design.n_items), item_positions(design, items)))


def form_draws(whole: Design, form: Design, draws: Parameters) -> Parameters:
    """Keep the draws of a `short_form`'s items."""
    return draws.select(positions(form.spec.labels.items, whole.spec.labels.items, "item"))


def given_to_all(spec: ModelSpec, persons: Responses) -> Design:
    """Give the persons a cell, with any response, for each of their group's items and no other."""
    tests = np.array([spec.items_of(group) for group in range(spec.population.n_groups)])
    person, item = np.nonzero(tests[persons.groups])
    category = spec.possible.argmax(axis=1)[item]
    cells = replace(persons, person=person, item=item, category=category, items=spec.labels.items)
    return Design(cells, spec)


def _lowest_code(scale: Scale, nominal: bool) -> int | None:
    """Return the lowest of an item's codes, if they are consecutive whole numbers."""
    try:
        codes, places = np.array(sorted((float(x), k) for x, k in scale.positions.items())).T
    except (TypeError, ValueError):
        return None
    # An ordered item may have been turned round, but a nominal one's codes are all it has.
    steps = np.diff([codes, places] if nominal else codes)
    return int(codes[0]) if codes[0].is_integer() and (steps == 1).all() else None
