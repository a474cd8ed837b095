"""The marginal reliability of scores, with an interval."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from pymc_fiducial.arguments import check_at_least, check_prob
from pymc_fiducial.array_types import Floats
from pymc_fiducial.fits.fit import Fit
from pymc_fiducial.fits.item_draws import read_item_fit, refuse_populations
from pymc_fiducial.marginal.importance import proposal_points
from pymc_fiducial.model.design import Design
from pymc_fiducial.model.parameters import Parameters
from pymc_fiducial.model.simulate import simulate_responses
from pymc_fiducial.progress import track
from pymc_fiducial.scoring.pooling import pooled_bands
from pymc_fiducial.scoring.posteriors import mean_variance

_DRAWS = 200


def reliability(
    idata: xr.DataTree,
    *,
    prob: float = 0.95,
    draws: int = _DRAWS,
    model: pm.Model | None = None,
    progressbar: bool = True,
) -> pd.DataFrame:
    """Estimate the share of each factor's variance that the scores capture.

    Under each draw of the item parameters this is one less the mean posterior variance in the
    population, which is the squared correlation of scores with abilities. Responses are taken to
    be missing as they are in the calibration sample. The slopes of a fiducial fit are pooled first,
    and the interval starts at 0 if the factor cannot be told from chance.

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
    refuse_populations(fit.design.spec, "This function")
    return pd.DataFrame(
        fit_reliability(fit, prob, draws, progressbar),
        index=pd.Index(fit.design.spec.labels.factors, name="factor"),
        columns=["median", "lower", "upper"],
    )


def fit_reliability(
    fit: Fit, prob: float, draws: int = _DRAWS, progressbar: bool = False
) -> Floats:
    """Return the (factor, column) values of `reliability` for a fit that has been read."""
    # Enough persons for the error of simulation to be small beside that of the calibration.
    power = round(np.interp(np.log2(fit.design.n_persons), [5, 13], [6, 13]))
    population = like_sample(fit.design, 2**power)
    found = pooled_bands(
        fit, draws, lambda some: reliabilities(population, some, progressbar).T[..., None], prob
    )
    return found[:, :3, 0]


def reliabilities(population: Design, draws: Parameters, progressbar: bool = False) -> Floats:
    """Return (draw, factor) reliabilities, by simulating a power of two of persons' responses."""
    rng, count = np.random.default_rng(0), len(draws.slopes)
    normals = proposal_points(1, population.n_persons, population.n_factors, rng)[0]
    variance, variances = mean_variance(population, draws, rng), []
    for draw in track(draws.each(), "Reliability", total=count, show=progressbar):
        abilities = normals @ population.spec.population.root(draw)
        response = simulate_responses(population, draw._replace(abilities=abilities), rng)
        variances.append(variance(population.with_categories(response), draw))
    # Responses that do not depend on a factor say nothing of it, whatever the integration's error.
    related = (draws.slopes @ draws.correlation).any(axis=1)
    return np.where(related, np.maximum(1 - np.array(variances), 0), 0.0)


def like_sample(design: Design, n_persons: int) -> Design:
    """Return persons who are given the items that the design's respondents answered."""
    answered = design.responses.answered
    ranked = np.argsort(answered, kind="stable")[np.sum(answered == 0) :]
    chosen = ranked[(2 * np.arange(n_persons) + 1) * len(ranked) // (2 * n_persons)]
    return replace(design, responses=design.responses.select(chosen))
