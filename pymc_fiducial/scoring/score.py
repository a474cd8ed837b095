"""Persons' scores and plausible values, with the uncertainty of the item parameters in them."""

from collections.abc import Sequence
from typing import Any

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
from pymc_fiducial.model.design import Design
from pymc_fiducial.model.spec import ModelSpec
from pymc_fiducial.progress import progress_bar
from pymc_fiducial.scoring.new_persons import scored_persons
from pymc_fiducial.scoring.pooling import pooled_draws
from pymc_fiducial.scoring.posteriors import draw_abilities, summaries

COLUMNS = ("mean", "sd", "lower", "upper")
DRAWS = 192


def score(
    idata: xr.DataTree,
    responses: Any = None,
    *,
    by: Any = None,
    covariates: Any = None,
    prob: float = 0.95,
    draws: int = DRAWS,
    model: pm.Model | None = None,
    progressbar: bool = True,
) -> pd.DataFrame:
    """Estimate persons' abilities from their responses.

    Each person's posterior, given any group and covariates, is averaged over draws of the
    parameters. The slopes of a fiducial fit are pooled first, since their errors would pass for
    information about abilities. Nothing is random: the same input always gets the same score.

    Parameters
    ----------
    idata : DataTree
        A fiducial or Bayesian fit, or the result of `rotate`. It need not store abilities.
    responses : DataFrame, Series or array_like, optional
        A row for each person, by default the calibration sample. Columns are matched to the items
        by name, or an array's by position. NaN is a missing response. Long data are a Series
        indexed by person and item.
    by, covariates : optional
        The groups and covariates of the persons in `responses`, if the model has any, in any form
        that its builder takes. `by` may also be the one group of them all.
    prob : float
        The probability of each equal-tailed interval.
    draws : int
        How many of the fit's draws to average over, at most.
    model : pymc.Model, optional
        The model that was sampled, if it is not from one of this package's builders.
    progressbar : bool
        Whether long work shows a bar.

    Returns
    -------
    DataFrame
        The columns ``mean``, ``sd``, ``lower`` and ``upper``, on the scale of the reference
        population or of the bank. With several factors, each holds one column a factor.
    """
    check_prob(prob)
    check_at_least("draws", draws, 1)
    fit = read_item_fit(idata, model)
    mention_toss_up(fit)
    design, index = scored_persons(fit.design, responses, by, covariates)
    values = fit_scores(fit, design, prob, draws, progressbar)
    return labelled(values.mT, index, COLUMNS, fit.design.spec)


def fit_scores(
    fit: Fit, persons: Design, prob: float, draws: int = DRAWS, progressbar: bool = False
) -> Floats:
    """Return the (person, factor, column) values of `score` for a fit that has been read."""
    values = np.empty((persons.n_persons, persons.n_factors, 4))
    levels = np.array(interval_levels(prob))
    with progress_bar("Scoring", persons.n_persons, show=progressbar) as advance:
        for rows, block in summaries(persons, pooled_draws(fit, draws), levels):
            values[rows] = block
            advance(len(block))
    return values


def plausible_values(
    idata: xr.DataTree,
    responses: Any = None,
    *,
    by: Any = None,
    covariates: Any = None,
    n: int = 10,
    random_seed: int | np.random.Generator | None = None,
    model: pm.Model | None = None,
    progressbar: bool = True,
) -> pd.DataFrame:
    """Draw sets of abilities for analyses by multiple imputation.

    Each set takes one draw of the item parameters for all persons, so the variation between sets
    includes the error of the calibration. The sets keep the differences between the model's groups
    and the regression on its covariates, and understate any others.

    Parameters
    ----------
    idata, responses, by, covariates, model, progressbar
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
    fit = read_item_fit(idata, model)
    mention_toss_up(fit)
    design, index = scored_persons(fit.design, responses, by, covariates)
    values = draw_abilities(design, pooled_draws(fit, n), n, rng, progressbar)
    return labelled(values, index, [f"pv{k + 1}" for k in range(n)], fit.design.spec)


def labelled(
    values: Floats, index: pd.Index, names: Sequence[str], spec: ModelSpec
) -> pd.DataFrame:
    """Label (person, name, factor) values."""
    columns = pd.Index(names)
    if spec.n_factors > 1:
        columns = pd.MultiIndex.from_product([names, spec.labels.factors], names=[None, "factor"])
    return pd.DataFrame(values.reshape(len(index), -1), index=index, columns=columns)
