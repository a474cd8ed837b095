"""The builder that stands behind the named ones."""

import logging
import warnings
from collections.abc import Callable, Hashable, Iterable
from dataclasses import replace
from typing import Any, Literal, TypedDict

import numpy as np
import pandas as pd
import pymc as pm

from pymc_fiducial.array_types import Bools
from pymc_fiducial.builders.assembly import assemble
from pymc_fiducial.builders.bank import Bank, check_categories
from pymc_fiducial.builders.item_kinds import (
    given_guessing,
    item_kinds,
    linked,
    tied_slopes,
    with_guessing,
)
from pymc_fiducial.builders.loading_patterns import Pattern
from pymc_fiducial.builders.priors import Priors, check_priors, lkj_eta
from pymc_fiducial.data.background import reference_position
from pymc_fiducial.data.columns import BACKGROUND
from pymc_fiducial.data.dif import split_items
from pymc_fiducial.data.labels import distinct, suggestion
from pymc_fiducial.data.saved import ONLY_FACTOR
from pymc_fiducial.data.scale import Categories
from pymc_fiducial.data.validation import check_responses
from pymc_fiducial.factors.form_gaps import check_forms
from pymc_fiducial.messages import listing
from pymc_fiducial.model.design import Design
from pymc_fiducial.model.identification import (
    check_design,
    check_named_factors,
    linked_sets,
    unidentified,
)
from pymc_fiducial.model.spec import ModelSpec

_log = logging.getLogger("pymc.fiducial")
_MOST_GROUPS_NAMED = 10
_OTHERWISE = "If chance and earlier answers alone chose the forms, pass check_forms=False."
_GIVE_GROUPS = f"Give each person's form: by=pf.find_forms(responses). {_OTHERWISE}"
_SPLIT_GROUPS = (
    "Split the groups by form: by=groups.astype(str) + pf.find_forms(responses).astype(str). "
    + _OTHERWISE
)


class Options(TypedDict, total=False):
    """The arguments that every builder takes, which `two_pl` describes."""

    categories: Categories
    reverse: Iterable[Hashable] | None
    counts: Any
    by: Any
    reference: Hashable
    dif: Iterable[Hashable] | None
    covariates: Any
    fixed: pd.DataFrame | None
    link: Literal["logit", "probit"]
    check_forms: bool
    priors: Priors | None


def build(
    responses: Any,
    pattern: Callable[[tuple[Hashable, ...]], Pattern],
    family: Any,
    options: Options,
    *,
    guessing: Any = None,
    common_slope: bool = False,
    correlated: bool = False,
    named: bool = False,
) -> pm.Model:
    """Check a builder's arguments and return its model. Factors that are `named` must not mix."""
    for name in sorted(options.keys() - Options.__optional_keys__):
        hint = suggestion(name, Options.__annotations__, "shared arguments")
        raise TypeError(f"The builder got an unexpected keyword argument {name!r}. {hint}")
    bank = None if options.get("fixed") is None else Bank(options["fixed"])
    shared = {x: options.get(x) for x in ("categories", "reverse", "counts", "by", "covariates")}
    checked = check_responses(
        responses,
        levels=lambda items: [kind.level for kind in item_kinds(family, items)],
        expected=bank.codes if bank else {},
        **shared,  # type: ignore[arg-type]
    )
    kinds, (free, factors) = item_kinds(family, checked.items), pattern(checked.items)
    if len(factors) == 1:
        factors, correlated = (ONLY_FACTOR,), False
    priors = check_priors(options.get("priors"), correlated, any(x.family.guessed for x in kinds))
    chances = given_guessing(guessing, checked.items, kinds)
    checked = replace(checked, categories=tuple(distinct(checked.categories)))
    checked, sources = split_items(checked, options.get("dif"))
    free, chances, kinds = free[sources], chances[sources], [kinds[j] for j in sources]
    families, tied = linked(kinds, options.get("link", "logit")), tied_slopes(kinds, common_slope)
    if (crossed := tied & (free.sum(axis=1) > 1)).any():
        raise ValueError(
            "Items with a common slope, one for each factor, can be on one factor only; but "
            f"factors= puts {listing(checked.items, where=crossed, noun='item')} on several."
        )
    groups, reference = checked.coding.groups, options.get("reference")
    if bank is None:
        structure = {"free": free, "reference": reference_position(groups, reference)}
    elif reference is None:
        structure = bank.structure(checked, free, factors, families, tied)
        chances = bank.guessing(checked, kinds, families, chances)
        correlated |= len(factors) > 1 and bool(free.all())
    else:
        raise ValueError("The items in fixed= set the scale in place of a group. Drop reference=.")
    design = Design.of(
        checked,
        factors=factors,
        groups=groups,
        covariates=checked.coding.covariates,
        common_slope=tied,
        common_guess=isinstance(guessing, str),
        lkj_eta=lkj_eta(priors) if correlated else None,
        **structure | with_guessing(families, chances),  # type: ignore[arg-type]
    )
    check_categories(design)
    check_design(design)
    if named:
        check_named_factors(design)
    if options.get("check_forms", True):
        check_forms(design, _SPLIT_GROUPS if groups else _GIVE_GROUPS)
    model = assemble(design, any(kind.level != "binary" for kind in kinds), priors)
    for caution in _cautions(design.estimable, declared=options.get("categories") is not None):
        warnings.warn(caution, stacklevel=3)
    return model


def _cautions(design: Design, declared: bool) -> Iterable[str]:
    """Say what the user should know about a design that can be sampled."""
    spec, responses = design.spec, design.responses
    items = spec.labels.items
    loose = unidentified(design)
    if loose.any():
        yield (
            f"The model is not identified for {listing(items, where=loose, noun='item')}: other "
            "slopes fit equally well, however many persons answer. A factor needs three items, or "
            "two if it correlates with another, or four with guessing; and a bifactor model may "
            "need three groups."
        )
    sets = [x for x in linked_sets(design)[1:] if spec.map.own_slopes[x].any()]
    if sets:
        names = listing([items[j] for j in sets[-1]], noun="item")
        yield (
            f"Nobody who answered {names} answered any other item, so the data do not link them "
            "to the rest, not even in the sign of their slopes. Fit each set by itself."
        )
    for item in items:
        if BACKGROUND.fullmatch(str(item)) and not responses.scale(item).declared:
            yield (
                f"Column {item!r} is fitted as an item. If it is not one, drop it: "
                f"responses.drop(columns={item!r}). If it is, give its codes in categories=."
            )
    never = spec.possible[spec.given].any(axis=0) & ~responses.counts.any(axis=0)
    if never.any() and spec.ordinal and not declared:
        unused = listing(spec.labels.categories, where=never)
        _log.warning(f"Nobody chose {unused} on any item. Check that the bank has the same scale.")
    unchosen = responses.unchosen & ~spec.given[:, None]
    if (dropped := unchosen & ~spec.possible).any():
        text = (
            f"Nobody chose {_categories(spec, dropped)}. Such items have fewer thresholds, each "
            "named after the chosen category above it."
        )
        if (dropped & (declared | responses.spanned)).any():
            yield text
        else:
            _log.warning(text)
    if (kept := unchosen & spec.possible).any():
        _log.warning(f"Nobody chose {_categories(spec, kept)}. The shared steps cover them.")
    if spec.ordinal and len(groups := spec.labels.groups) > 1:
        seen = responses.chosen_by_group
        lacking = seen.any(axis=0) & ~seen & seen.any(axis=2, keepdims=True)
        for g in np.flatnonzero(lacking.any(axis=(1, 2)))[:_MOST_GROUPS_NAMED]:
            _log.warning(
                f"In group {groups[g]!r}, nobody chose {_categories(spec, lacking[g])}. The other "
                "groups' responses set these thresholds."
            )


def _categories(spec: ModelSpec, marked: Bools) -> str:
    return "; ".join(
        f"category {category!r} on {listing(spec.labels.items, where=marks, noun='item')}"
        for category, marks in zip(spec.labels.categories, marked.T, strict=True)
        if marks.any()
    )
