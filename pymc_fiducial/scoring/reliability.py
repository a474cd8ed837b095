"""The marginal reliability of scores, with an interval."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from pymc_fiducial.arguments import check_at_least, check_prob
from pymc_fiducial.fits.bands import interval_levels
from pymc_fiducial.fits.item_draws import item_draws, read_item_fit
from pymc_fiducial.marginal.importance import proposal_points
from pymc_fiducial.marginal.patterns import Patterns
from pymc_fiducial.model.design import Design
from pymc_fiducial.model.simulate import simulate_responses
from pymc_fiducial.progress import track
from pymc_fiducial.scoring.posteriors import mean_variance


def reliability(
    idata: xr.DataTree,
    *,
    prob: float = 0.95,
    draws: int = 200,
    model: pm.Model | None = None,
    progressbar: bool = True,
) -> pd.DataFrame:
    """Estimate the share of each factor's variance that the scores capture.

    Under each draw of the item parameters this is one less the mean posterior variance in the
    population, which is the squared correlation of scores with abilities. Responses are taken to
    be missing as they are in the calibration sample.

    Parameters
    ----------
    idata, prob, model, progressbar
        As in `score`.
    draws : int
        How many of the fit's draws the interval rests on, at most.

    Returns
    -------
    DataFrame
        A row for each factor, with the columns ``median``, ``lower`` and ``upper``.
    """
    check_prob(prob)
    check_at_least("draws", draws, 1)
    fit = read_item_fit(idata, model)
    design, chosen = fit.design, item_draws(fit, draws)
    # Enough persons for the error of simulation to be small beside that of the calibration.
    population = _like_sample(design, 2 ** int(np.clip(np.log2(design.n_persons), 11, 14)))
    rng = np.random.default_rng(0)
    count = len(chosen.slopes)
    values = []
    for draw in track(chosen.each(count), "Reliability", total=count, show=progressbar):
        normals = proposal_points(1, population.n_persons, design.n_factors, rng)[0]
        abilities = normals @ design.spec.population.root(draw)
        response = simulate_responses(population, draw._replace(abilities=abilities), rng)
        patterns = Patterns(population.with_categories(response))
        values.append(1 - mean_variance(patterns, draw, rng))
    return pd.DataFrame(
        np.quantile(values, [0.5, *interval_levels(prob)], axis=0).T,
        index=pd.Index(design.spec.labels.factors, name="factor"),
        columns=["median", "lower", "upper"],
    )


def _like_sample(design: Design, n_persons: int) -> Design:
    """Return persons who are given the items that the design's respondents answered."""
    answered = design.responses.answered
    ranked = np.argsort(answered, kind="stable")[np.sum(answered == 0) :]
    chosen = ranked[(2 * np.arange(n_persons) + 1) * len(ranked) // (2 * n_persons)]
    return replace(design, responses=design.responses.select(chosen))
