"""The model builders."""

from collections.abc import Hashable, Iterable, Mapping
from functools import partial
from typing import Any, Unpack

import pymc as pm

from pymc_fiducial.builders.general import Options, build
from pymc_fiducial.builders.loading_patterns import (
    bifactor_pattern,
    confirmatory_pattern,
    exploratory_pattern,
)

_one_factor = partial(exploratory_pattern, n_factors=1)

type ItemLists = Mapping[Any, Iterable[Hashable]]


def two_pl(responses: Any, **options: Unpack[Options]) -> pm.Model:
    """Build the two-parameter logistic model.

    The logit of a 1 is ``intercept[item] + slope[item] * ability[person]``.

    Parameters
    ----------
    responses : DataFrame, array_like or Series
        Persons in rows and items in columns, coded 0 and 1. NaN is a missing response. Long data
        are a Series with a (person, item) MultiIndex, which never becomes a table.
    **options
        The arguments below, which every builder takes. In ``counts``, ``by`` and ``covariates``, a
        Series or DataFrame is matched by label, an array by position, and text names a column of
        `responses`.

    Other Parameters
    ----------------
    categories : sequence or mapping, optional
        The two codes, if they are not 0 and 1, such as ``["no", "yes"]``; or such codes by item.
    reverse : sequence, optional
        The items to turn round before fitting. `score` turns new persons' responses likewise.
    counts : str, Series or array_like, optional
        How many persons each row stands for. Rows are repeated, up to 20 million responses in all.
    by : str, Series or array_like, optional
        Each person's group. Every group but the reference has a free mean and standard deviation.
    reference : hashable, optional
        The group whose abilities are standard normal. By default, the first in sorted order.
    dif : sequence, optional
        The items whose parameters differ by group. Each becomes one item a group, such as
        ``"q3, Japan"``. The others are anchors.
    covariates : DataFrame, array_like or list of str, optional
        Predictors of the abilities, which are centred for you. Text and categoricals get an
        indicator for each level but the first. The reference's residual variance is 1.
    fixed : DataFrame, optional
        An item bank, indexed by item, with the columns ``slope`` and ``intercept`` or
        ``difficulty``, and any ``guessing``. Brackets name a category or a factor, as in
        ``intercept[2]`` and ``slope[verbal]``. Other columns are ignored. The bank sets the
        scale, so every group's mean and standard deviation are free.
    link : {"logit", "probit"}
        The curve of Rasch, 2PL and graded items: logistic, or the normal ogive.
    check_forms : bool
        Whether to stop, as by default, if persons who got different forms differ in ability and
        their answers to the common items do not explain who got which.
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
    return build(responses, _one_factor, "two_pl", options)


def three_pl(responses: Any, guessing: Any = None, **options: Unpack[Options]) -> pm.Model:
    """Build the three-parameter logistic model.

    A person knows the answer with the probability of `two_pl`, and otherwise guesses it with the
    probability ``guessing[item]``.

    Parameters
    ----------
    responses : DataFrame, array_like or Series
        As in `two_pl`, with 1 for a right answer.
    guessing : float, "common" or mapping, optional
        By default each item's is free. A number fixes it, and 0 gives the 2PL. ``"common"`` makes
        it one parameter for all items. A mapping or Series fixes it for the items that it names.
    **options
        As in `two_pl`. ``priors["guessing"]`` is by default Beta(5, 17), which fiducial sampling
        ignores.

    Returns
    -------
    pymc.Model
    """
    return build(responses, _one_factor, "three_pl", options, guessing=guessing)


def graded(responses: Any, **options: Unpack[Options]) -> pm.Model:
    """Build the graded response model.

    The logit of category ``k`` or higher is ``intercept[item, k] + slope[item] * ability[person]``.

    Parameters
    ----------
    responses : DataFrame, array_like or Series
        Persons in rows and items in columns: consecutive integers or ordered categoricals. Items
        may differ in their number of categories. NaN is a missing response.
    **options
        As in `two_pl`. ``categories`` is the scale, lowest first, such as ``range(1, 6)``, or such
        scales by item; any other code is then refused. Each item's intercepts are kept in
        descending order, whatever their prior.

    Returns
    -------
    pymc.Model
    """
    return build(responses, _one_factor, "graded", options)


def partial_credit(
    responses: Any, common_slope: bool = False, **options: Unpack[Options]
) -> pm.Model:
    """Build the generalized partial credit model.

    The log odds of category ``k`` against the one below are
    ``intercept[item, k] + slope[item] * ability[person]``. Intercepts may come in any order.

    Parameters
    ----------
    responses : DataFrame, array_like or Series
        As in `graded`.
    common_slope : bool, default False
        Whether all items have one slope, which gives Masters' model.
    **options
        As in `two_pl` and `graded`.

    Returns
    -------
    pymc.Model
    """
    return build(responses, _one_factor, "partial_credit", options, common_slope=common_slope)


def rating_scale(responses: Any, **options: Unpack[Options]) -> pm.Model:
    """Build Andrich's rating scale model: partial credit with one slope and shared steps.

    ``intercept[item, k]`` is ``location[item] + step[k]``, and the steps add up to zero.

    Parameters
    ----------
    responses : DataFrame, array_like or Series
        As in `graded`, with one scale for all items.
    **options
        As in `two_pl` and `graded`. A bank in ``fixed`` also fixes the slope and the steps.

    Returns
    -------
    pymc.Model
    """
    return build(responses, _one_factor, "rating_scale", options)


def nominal(responses: Any, **options: Unpack[Options]) -> pm.Model:
    """Build Bock's nominal response model.

    The log odds of category ``k`` against the first that anyone chose on the item are
    ``intercept[item, k] + category_slope[item, k] * ability[person]``.

    Parameters
    ----------
    responses : DataFrame, array_like or Series
        Persons in rows and items in columns: numbers or text, such as the options a to e. NaN is a
        missing response, and every other value is a category.
    **options
        As in `two_pl`. ``categories`` lists the labels, which are otherwise sorted.

    Returns
    -------
    pymc.Model
    """
    return build(responses, _one_factor, "nominal", options)


def rasch(responses: Any, **options: Unpack[Options]) -> pm.Model:
    """Build the Rasch model, with one common slope.

    The logit of a 1 is ``intercept[item] + slope * ability[person]``. Where the slope is fixed at
    1 instead, the abilities' standard deviation equals this slope.

    Parameters
    ----------
    responses : DataFrame, array_like or Series
        As in `two_pl`.
    **options
        As in `two_pl`. A bank in ``fixed`` also fixes the common slope: at 1, if it has no slopes.

    Returns
    -------
    pymc.Model
    """
    return build(responses, _one_factor, "rasch", options)


def bifactor(
    responses: Any, groups: ItemLists, *, ordinal: bool = False, **options: Unpack[Options]
) -> pm.Model:
    """Build a bifactor model: a factor ``"general"`` and uncorrelated specific factors.

    Parameters
    ----------
    responses : DataFrame, array_like or Series
        As in `two_pl` or, if `ordinal`, in `graded`.
    groups : mapping
        Each specific factor's items, by column label. An item is in one group or in none.
    ordinal : bool, default False
        Whether responses are graded.
    **options
        As in `two_pl` and `graded`.

    Returns
    -------
    pymc.Model
    """
    pattern = partial(bifactor_pattern, groups=groups)
    return build(responses, pattern, "graded" if ordinal else "two_pl", options, named=True)


def confirmatory(
    responses: Any,
    factors: ItemLists,
    *,
    correlated: bool = True,
    ordinal: bool = False,
    **options: Unpack[Options],
) -> pm.Model:
    """Build a confirmatory factor model.

    Parameters
    ----------
    responses : DataFrame, array_like or Series
        As in `two_pl` or, if `ordinal`, in `graded`.
    factors : mapping
        Each factor's items, by column label. Every item is on one factor or on several.
    correlated : bool, default True
        Whether the factors correlate. Correlations are not fiducial: they keep their LKJ law.
    ordinal : bool, default False
        Whether responses are graded.
    **options
        As in `two_pl` and `graded`. ``priors["correlation"]`` is the LKJ shape, by default 1,
        which is uniform over correlation matrices.

    Returns
    -------
    pymc.Model
    """
    pattern = partial(confirmatory_pattern, factors=factors)
    family = "graded" if ordinal else "two_pl"
    return build(responses, pattern, family, options, correlated=correlated, named=True)


def exploratory(
    responses: Any, n_factors: int, *, ordinal: bool = False, **options: Unpack[Options]
) -> pm.Model:
    """Build an exploratory factor model: every slope is free, and `rotate` turns the draws.

    Parameters
    ----------
    responses : DataFrame, array_like or Series
        As in `two_pl` or, if `ordinal`, in `graded`.
    n_factors : int
        The number of uncorrelated factors, which are named ``"F1"``, ``"F2"`` and so on.
    ordinal : bool, default False
        Whether responses are graded.
    **options
        As in `two_pl` and `graded`.

    Returns
    -------
    pymc.Model
    """
    pattern = partial(exploratory_pattern, n_factors=n_factors)
    return build(responses, pattern, "graded" if ordinal else "two_pl", options)


def item_model(
    responses: Any,
    family: str | ItemLists,
    factors: int | ItemLists | None = None,
    *,
    correlated: bool = True,
    guessing: Any = None,
    common_slope: bool = False,
    **options: Unpack[Options],
) -> pm.Model:
    """Build a model with any families of items, on any factors.

    Parameters
    ----------
    responses : DataFrame, array_like or Series
        Each item coded as its family's builder takes it.
    family : str or mapping
        One of ``"rasch"``, ``"two_pl"``, ``"three_pl"``, ``"graded"``, ``"partial_credit"``,
        ``"rating_scale"`` and ``"nominal"``, or each such name's items. Rasch and rating scale
        items share one slope on each factor.
    factors : int or mapping, optional
        A number as in `exploratory`, or each factor's items as in `confirmatory`. By default, one.
    correlated : bool, default True
        Whether named factors correlate. A bifactor model's do not.
    guessing : float, "common" or mapping, optional
        As in `three_pl`.
    common_slope : bool, default False
        Whether all items share one slope on each factor.
    **options
        As in `two_pl` and `graded`.

    Returns
    -------
    pymc.Model

    Examples
    --------
    >>> pf.item_model(responses, {"three_pl": ["q1", "q2", "q3"], "partial_credit": ["essay"]})
    """
    named = isinstance(factors, Mapping)
    pattern = partial(exploratory_pattern, n_factors=1 if factors is None else factors)
    return build(
        responses,
        partial(confirmatory_pattern, factors=factors) if named else pattern,
        family,
        options,
        guessing=guessing,
        common_slope=common_slope,
        correlated=correlated and named,
        named=named,
    )
