"""The marginal reliability of scores, with an interval."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from pymc_fiducial.arguments import check_at_least, check_prob
from pymc_fiducial.array_types import Floats, Ints
from pymc_fiducial.fits.fit import Fit
from pymc_fiducial.fits.item_draws import read_item_fit
from pymc_fiducial.marginal.importance import proposal_points
from pymc_fiducial.model.design import Design
from pymc_fiducial.model.parameters import Parameters
from pymc_fiducial.model.simulate import simulate_responses
from pymc_fiducial.progress import track
from pymc_fiducial.scoring.forms import Items, form_draws, given_to_all, short_form
from pymc_fiducial.scoring.mixtures import mixtures
from pymc_fiducial.scoring.pooling import pooled_bands
from pymc_fiducial.scoring.posteriors import posterior_variances
from pymc_fiducial.subsets import evenly_spaced

_DRAWS = 200


def reliability(
    idata: xr.DataTree,
    *,
    items: Items = None,
    prob: float = 0.95,
    draws: int = _DRAWS,
    model: pm.Model | None = None,
    progressbar: bool = True,
) -> pd.DataFrame:
    """Estimate the share of each factor's variance that the scores capture.

    Under each draw of the parameters this is one less the mean posterior variance over the
    abilities' variance, which is the squared correlation of scores with abilities. Each group has
    its own. Scores use any covariates, so what those explain counts as captured. Responses are
    taken to be missing as they are in the calibration sample. The slopes of a fiducial fit are
    pooled first, and the interval allows for a factor that cannot be told from chance.

    Parameters
    ----------
    idata, prob, model, progressbar
        As in `score`.
    items : list, optional
        The items of a form, to get its reliability for persons who answer all of them.
    draws : int
        How many of the fit's draws the interval rests on, at most.

    Returns
    -------
    DataFrame
        A row for each factor, or with ``by=`` for each group and factor, and the columns
        ``median``, ``lower`` and ``upper``.
    """
    check_prob(prob)
    check_at_least("draws", draws, 1)
    fit = read_item_fit(idata, model)
    labels = fit.design.spec.labels
    index = pd.Index(labels.factors, name="factor")
    if labels.groups:
        index = pd.MultiIndex.from_product([labels.groups, index], names=["group", "factor"])
    values = fit_reliability(fit, prob, draws, progressbar, items)
    return pd.DataFrame(values, index, ["median", "lower", "upper"])


def fit_reliability(
    fit: Fit, prob: float, draws: int = _DRAWS, progressbar: bool = False, items: Items = None
) -> Floats:
    """Return the (row, column) values of `reliability` for a fit that has been read."""
    # Enough persons for the error of simulation to be small beside that of the calibration.
    powers = np.interp(np.log2(np.bincount(fit.design.responses.groups)), [5, 13], [6, 13])
    population = like_sample(fit.design, 2 ** powers.round().astype(int))
    if items is not None:
        population = given_to_all(short_form(fit.design, items).spec, population.responses)

    def evaluate(some: Parameters) -> Floats:
        some = form_draws(fit.design, population, some)
        return reliabilities(population, some, progressbar, fit.design).T[..., None]

    return pooled_bands(fit, draws, evaluate, prob)[:, :3, 0]


def reliabilities(
    population: Design, draws: Parameters, progressbar: bool = False, sample: Design | None = None
) -> Floats:
    """Return (draw, group and factor) reliabilities, by simulating the persons of `like_sample`.

    The spread of the covariates is that of the `sample` that they stand for, or else their own.
    """
    rng, count = np.random.default_rng(0), len(draws.slopes)
    law, persons = population.spec.population, population.responses
    sizes = np.bincount(persons.groups)
    normals = np.vstack([proposal_points(1, n, law.n_factors, rng)[0] for n in sizes.tolist()])
    variances, sums = posterior_variances(population, draws, rng), []
    for draw in track(draws.each(), "Reliability", total=count, show=progressbar):
        placed = draw._replace(abilities=law.place(normals, persons, draw))
        simulated = population.with_categories(simulate_responses(population, placed, rng))
        sums.append(np.add.reduceat(variances(simulated, draw), sizes.cumsum() - sizes))
    sample, before = sample or population, law.moments(draws)[1]
    totals = mixtures(
        sample, draws, np.arange(sample.n_persons), sample.responses.groups, len(sizes)
    )
    prior, total = (np.diagonal(x, axis1=2, axis2=3) for x in (before, totals[1]))
    # Responses that do not depend on a factor say nothing of it, whatever the integration's error.
    related = (draws.slopes[:, None] @ before).any(axis=2)
    left = np.where(related, np.minimum(np.array(sums) / sizes[:, None], prior), prior)
    return (1 - left / total).reshape(count, -1)


def like_sample(design: Design, n_persons: int | Ints) -> Design:
    """Return, group by group, a power of two of persons who are like the design's respondents."""
    responses, chosen = design.responses, []
    ranked = np.argsort(responses.answered, kind="stable")[np.sum(responses.answered == 0) :]
    for group, count in enumerate(np.broadcast_to(n_persons, design.spec.population.n_groups)):
        own = ranked[responses.groups[ranked] == group]
        chosen.append(own[evenly_spaced(count, len(own))])
    return replace(design, responses=responses.select(np.concatenate(chosen)))
