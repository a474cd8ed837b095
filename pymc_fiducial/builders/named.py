"""The six model builders."""

import logging
import warnings
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import pymc as pm

from pymc_fiducial.array_types import Bools
from pymc_fiducial.builders.assembly import assemble
from pymc_fiducial.builders.loading_patterns import (
    Pattern,
    bifactor_pattern,
    confirmatory_pattern,
    exploratory_pattern,
)
from pymc_fiducial.builders.priors import Priors, check_priors, lkj_eta
from pymc_fiducial.data.columns import BACKGROUND
from pymc_fiducial.data.labels import distinct
from pymc_fiducial.data.saved import ONLY_FACTOR
from pymc_fiducial.data.scale import Categories
from pymc_fiducial.data.validation import check_responses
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
_one_factor = partial(exploratory_pattern, n_factors=1)

type ItemLists = Mapping[Any, Iterable[Hashable]]
type Items = Iterable[Hashable] | None


def two_pl(
    responses: Any,
    *,
    categories: Categories = None,
    reverse: Items = None,
    counts: Any = None,
    priors: Priors | None = None,
) -> pm.Model:
    """Build the two-parameter logistic model.

    The logit of a 1 is ``intercept[item] + slope[item] * ability[person]``.

    Parameters
    ----------
    responses : DataFrame or array_like
        Persons in rows and items in columns, coded 0 and 1. NaN is a missing response.
    categories : sequence or mapping, optional
        The two codes, if they are not 0 and 1, such as ``["no", "yes"]``; or such codes by item.
    reverse : sequence, optional
        The items to turn round before fitting. `score` turns new persons' responses likewise.
    counts : str, Series or array_like, optional
        How many persons each row stands for: a column's name, a Series matched by label, or an
        array. Rows are repeated, up to 20 million responses in all.
    priors : mapping, optional
        Distributions for ``"intercept"`` and ``"slope"``, such as ``pm.LogNormal.dist(0, 0.5)``,
        in place of Normal(0, 3) and Normal(0, 2.5). Fiducial sampling keeps only their supports.

    Returns
    -------
    pymc.Model

    Examples
    --------
    >>> with pf.two_pl(responses):
    ...     fiducial = pm.sample(step=pf.FiducialStep())
    """
    return _build(responses, _one_factor, False, categories, reverse, counts, priors)


def graded(
    responses: Any,
    *,
    categories: Categories = None,
    reverse: Items = None,
    counts: Any = None,
    priors: Priors | None = None,
) -> pm.Model:
    """Build the graded response model.

    The logit of category ``k`` or higher is ``intercept[item, k] + slope[item] * ability[person]``.

    Parameters
    ----------
    responses : DataFrame or array_like
        Persons in rows and items in columns: consecutive integers or ordered categoricals. Items
        may differ in their number of categories. NaN is a missing response.
    categories : sequence or mapping, optional
        The scale, lowest first, such as ``range(1, 6)``; or such scales by item. Any other code is
        then refused.
    reverse, counts
        As in `two_pl`.
    priors : mapping, optional
        As in `two_pl`. Each item's intercepts are kept in descending order.

    Returns
    -------
    pymc.Model
    """
    return _build(responses, _one_factor, True, categories, reverse, counts, priors)


def rasch(
    responses: Any,
    *,
    categories: Categories = None,
    reverse: Items = None,
    counts: Any = None,
    priors: Priors | None = None,
) -> pm.Model:
    """Build the Rasch model, with one common slope.

    The logit of a 1 is ``intercept[item] + slope * ability[person]``. Where the slope is fixed at
    1 instead, the abilities' standard deviation equals this slope.

    Parameters
    ----------
    responses, categories, reverse, counts, priors
        As in `two_pl`.

    Returns
    -------
    pymc.Model
    """
    return _build(
        responses, _one_factor, False, categories, reverse, counts, priors, common_slope=True
    )


def bifactor(
    responses: Any,
    groups: ItemLists,
    *,
    ordinal: bool = False,
    categories: Categories = None,
    reverse: Items = None,
    counts: Any = None,
    priors: Priors | None = None,
) -> pm.Model:
    """Build a bifactor model: a factor ``"general"`` and uncorrelated specific factors.

    Parameters
    ----------
    responses : DataFrame or array_like
        As in `two_pl` or, if `ordinal`, in `graded`.
    groups : mapping
        Each specific factor's items, by column label. An item is in one group or in none.
    ordinal : bool, default False
        Whether responses are graded.
    categories, reverse, counts, priors
        As in `two_pl` and `graded`.

    Returns
    -------
    pymc.Model
    """
    return _build(
        responses,
        partial(bifactor_pattern, groups=groups),
        ordinal,
        categories,
        reverse,
        counts,
        priors,
        named=True,
    )


def confirmatory(
    responses: Any,
    factors: ItemLists,
    *,
    correlated: bool = True,
    ordinal: bool = False,
    categories: Categories = None,
    reverse: Items = None,
    counts: Any = None,
    priors: Priors | None = None,
) -> pm.Model:
    """Build a confirmatory factor model.

    Parameters
    ----------
    responses : DataFrame or array_like
        As in `two_pl` or, if `ordinal`, in `graded`.
    factors : mapping
        Each factor's items, by column label. Every item is on one factor or on several.
    correlated : bool, default True
        Whether the factors correlate. Correlations are not fiducial: they keep their LKJ law.
    ordinal : bool, default False
        Whether responses are graded.
    categories, reverse, counts, priors
        As in `two_pl` and `graded`. ``priors["correlation"]`` is the LKJ shape, by default 1,
        which is uniform over correlation matrices.

    Returns
    -------
    pymc.Model
    """
    pattern = partial(confirmatory_pattern, factors=factors)
    return _build(
        responses,
        pattern,
        ordinal,
        categories,
        reverse,
        counts,
        priors,
        correlated=correlated,
        named=True,
    )


def exploratory(
    responses: Any,
    n_factors: int,
    *,
    ordinal: bool = False,
    categories: Categories = None,
    reverse: Items = None,
    counts: Any = None,
    priors: Priors | None = None,
) -> pm.Model:
    """Build an exploratory factor model: every slope is free, and `rotate` turns the draws.

    Parameters
    ----------
    responses : DataFrame or array_like
        As in `two_pl` or, if `ordinal`, in `graded`.
    n_factors : int
        The number of uncorrelated factors, which are named ``"F1"``, ``"F2"`` and so on.
    ordinal : bool, default False
        Whether responses are graded.
    categories, reverse, counts, priors
        As in `two_pl` and `graded`.

    Returns
    -------
    pymc.Model
    """
    pattern = partial(exploratory_pattern, n_factors=n_factors)
    return _build(responses, pattern, ordinal, categories, reverse, counts, priors)


def _build(
    responses: Any,
    pattern: Callable[[tuple[Hashable, ...]], Pattern],
    ordinal: bool,
    categories: Categories,
    reverse: Items,
    counts: Any,
    priors: Priors | None,
    *,
    common_slope: bool = False,
    correlated: bool = False,
    named: bool = False,
) -> pm.Model:
    checked = check_responses(
        responses, ordinal=ordinal, categories=categories, reverse=reverse, counts=counts
    )
    free, factors = pattern(checked.items)
    if len(factors) == 1:
        factors, correlated = (ONLY_FACTOR,), False
    priors = check_priors(priors, correlated)
    checked = replace(checked, categories=tuple(distinct(checked.categories)))
    eta = lkj_eta(priors) if correlated else None
    design = Design.of(checked, free, factors, common_slope=common_slope, lkj_eta=eta)
    check_design(design)
    if named:
        check_named_factors(design)
    model = assemble(design, ordinal, priors)
    for caution in _cautions(design.estimable, declared=categories is not None):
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
            "two if it correlates with another, and a bifactor model may need three groups."
        )
    sets = linked_sets(design)
    if len(sets) > 1 and not spec.map.common_slope:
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
    unchosen = responses.unchosen
    if (unchosen & (declared | responses.spanned)).any():
        yield _unchosen(spec, unchosen)
    elif unchosen.any():
        _log.warning(_unchosen(spec, unchosen))


def _unchosen(spec: ModelSpec, unchosen: Bools) -> str:
    parts = [
        f"category {category!r} on {listing(spec.labels.items, where=marks, noun='item')}"
        for category, marks in zip(spec.labels.categories, unchosen.T, strict=True)
        if marks.any()
    ]
    return (
        f"Nobody chose {'; '.join(parts)}. Such items have fewer thresholds, each named after the "
        "chosen category above it."
    )
