"""Persons' scores and plausible values, with the uncertainty of the item parameters in them."""

from collections.abc import Sequence
from typing import Any, Literal, Unpack

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from pymc_fiducial.arguments import check_at_least, check_prob
from pymc_fiducial.array_types import Floats
from pymc_fiducial.fits.bands import interval_levels
from pymc_fiducial.fits.fit import Fit
from pymc_fiducial.fits.item_draws import read_item_fit
from pymc_fiducial.fits.keying import mention_toss_up
from pymc_fiducial.messages import listing
from pymc_fiducial.model.design import Design
from pymc_fiducial.model.spec import ModelSpec
from pymc_fiducial.progress import progress_bar
from pymc_fiducial.scoring.banks import BankOptions, bank_fit
from pymc_fiducial.scoring.forms import Items, form_draws
from pymc_fiducial.scoring.mixtures import typical_moments
from pymc_fiducial.scoring.new_persons import scored_persons
from pymc_fiducial.scoring.pooling import pooled_draws
from pymc_fiducial.scoring.posteriors import draw_abilities, summaries
from pymc_fiducial.scoring.weighted import weighted_summaries

COLUMNS = ("mean", "sd", "lower", "upper")
DRAWS = 192
_WEIGHTED_DRAWS = 48  # each costs more, as its grid is wider


def score(
    idata: xr.DataTree | pd.DataFrame,
    responses: Any = None,
    *,
    items: Items = None,
    by: Any = None,
    covariates: Any = None,
    method: Literal["eap", "wle"] = "eap",
    prob: float = 0.95,
    draws: int | None = None,
    model: pm.Model | None = None,
    progressbar: bool = True,
    **options: Unpack[BankOptions],
) -> pd.DataFrame:
    """Estimate persons' abilities from their responses.

    Each person's posterior, given any group and covariates, is averaged over draws of the
    parameters. The slopes of a fiducial fit are pooled first, since their errors would pass for
    information about abilities. Nothing is random: the same input always gets the same score.

    Parameters
    ----------
    idata : DataTree or DataFrame
        A fiducial or Bayesian fit, or the result of `rotate` or `link`. It need not store
        abilities. Or else a bank of items on one factor, as the builders take in ``fixed=``. Its
        parameters count as exact, and for ``"eap"`` abilities as standard normal on its scale.
    responses : DataFrame, Series or array_like, optional
        A row for each person, by default the calibration sample. Columns are matched to the items
        by name, or an array's by position. NaN is a missing response. Long data are a Series
        indexed by person and item.
    items : list, optional
        The items to score on, by default all. The responses need no others.
    by, covariates : optional
        The groups and covariates of the persons in `responses`, if the model has any, in any form
        that its builder takes. `by` may also be the one group of them all.
    method : {"eap", "wle"}
        The posterior mean, or for one factor Warm's weighted likelihood estimate, which is not
        pulled toward any population. ``mean`` and ``sd`` then hold it and its standard error.
    prob : float
        The probability of each equal-tailed interval.
    draws : int, optional
        How many of the fit's draws to average over, at most: 192, or 48 for ``"wle"``.
    model : pymc.Model, optional
        The model that was sampled, if it is not from one of this package's builders.
    progressbar : bool
        Whether long work shows a bar.
    **options
        For a bank only: ``family``, ``link``, ``categories`` and ``reverse``, as in `item_model`.
        Items with over two categories need a family, here or in the bank's column ``family``.

    Returns
    -------
    DataFrame
        The columns ``mean``, ``sd``, ``lower`` and ``upper``, on the scale of the reference
        population or of the bank. With several factors, each holds one column a factor.
    """
    check_prob(prob)
    if str(method).lower() not in ("eap", "wle"):
        raise ValueError(f"`method` must be 'eap' or 'wle'; got {method!r}.")
    if draws is not None:
        check_at_least("draws", draws, 1)
    weighted = method.lower() == "wle"
    fit, design, index = _read(idata, model, responses, items, by, covariates, options, weighted)
    values = fit_scores(fit, design, prob, draws, progressbar, weighted)
    return labelled(values.mT, index, COLUMNS, fit.design.spec)


def fit_scores(
    fit: Fit,
    persons: Design,
    prob: float,
    draws: int | None = None,
    progressbar: bool = False,
    weighted: bool = False,
) -> Floats:
    """Return the (person, factor, column) values of `score` for a fit that has been read."""
    values = np.empty((persons.n_persons, persons.n_factors, 4))
    levels = np.array(interval_levels(prob))
    if weighted and persons.n_factors > 1:
        raise ValueError(
            "Weighted likelihood scores need a model with one factor. Use method='eap'."
        )
    some = pooled_draws(fit, draws or (_WEIGHTED_DRAWS if weighted else DRAWS))
    some = form_draws(fit.design, persons, some)
    if weighted:
        centre, scale = typical_moments(fit.design, some)[:, 0]
        blocks = weighted_summaries(persons, some, centre, scale, levels)
    else:
        blocks = summaries(persons, some, levels)
    with progress_bar("Scoring", persons.n_persons, show=progressbar) as advance:
        for rows, block in blocks:
            values[rows] = block
            advance(len(block))
    return values


def plausible_values(
    idata: xr.DataTree | pd.DataFrame,
    responses: Any = None,
    *,
    items: Items = None,
    by: Any = None,
    covariates: Any = None,
    n: int = 10,
    random_seed: int | np.random.Generator | None = None,
    model: pm.Model | None = None,
    progressbar: bool = True,
    **options: Unpack[BankOptions],
) -> pd.DataFrame:
    """Draw sets of abilities for analyses by multiple imputation.

    Each set takes one draw of the item parameters for all persons, so the variation between sets
    includes the error of the calibration. The sets keep the differences between the model's groups
    and the regression on its covariates, and understate any others.

    Parameters
    ----------
    idata, responses, items, by, covariates, model, progressbar, **options
        As in `score`.
    n : int
        The number of sets.
    random_seed : int or Generator, optional
        Makes the values reproducible.

    Returns
    -------
    DataFrame
        The columns ``pv1``, ``pv2`` and so on. With several factors, each holds a column a factor.
    """
    check_at_least("n", n, 1)
    rng = np.random.default_rng(random_seed)
    fit, design, index = _read(idata, model, responses, items, by, covariates, options)
    draws = form_draws(fit.design, design, pooled_draws(fit, n))
    values = draw_abilities(design, draws, n, rng, progressbar)
    return labelled(values, index, [f"pv{k + 1}" for k in range(n)], fit.design.spec)


def _read(
    idata: xr.DataTree | pd.DataFrame,
    model: pm.Model | None,
    responses: Any,
    items: Items,
    by: Any,
    covariates: Any,
    options: BankOptions,
    weighted: bool = False,
) -> tuple[Fit, Design, pd.Index]:
    """Return the fit, the persons to score, and their index."""
    if unknown := sorted(options.keys() - BankOptions.__optional_keys__):
        raise TypeError(f"Got the unexpected keyword {listing(unknown, noun='argument')}.")
    if isinstance(idata, pd.DataFrame):
        if by is not None or covariates is not None:
            raise ValueError(
                "A bank does not know the groups' means or the covariates' effects. Estimate them "
                "with a builder's fixed=, by= and covariates=, and score from that fit."
            )
        fit, index = bank_fit(idata, responses, items, options, weighted)
        return fit, fit.design, index
    if options:
        raise ValueError(f"A fit knows its own items, so leave out {listing(options)}.")
    fit = read_item_fit(idata, model)
    mention_toss_up(fit)
    return fit, *scored_persons(fit.design, responses, by, covariates, items)


def labelled(
    values: Floats, index: pd.Index, names: Sequence[str], spec: ModelSpec
) -> pd.DataFrame:
    """Label (person, name, factor) values."""
    columns = pd.Index(names)
    if spec.n_factors > 1:
        columns = pd.MultiIndex.from_product([names, spec.labels.factors], names=[None, "factor"])
    return pd.DataFrame(values.reshape(len(index), -1), index=index, columns=columns)
