"""Each person's marginal log likelihood under a fit's draws."""

from collections.abc import Iterator

import numpy as np
import pymc as pm
import xarray as xr

from pymc_fiducial.array_types import Floats, Ints
from pymc_fiducial.data.order import DRAW_DIMS, with_dims
from pymc_fiducial.fits.fit import read_fit
from pymc_fiducial.fits.item_draws import item_draws
from pymc_fiducial.marginal.likelihoods import log_likelihoods
from pymc_fiducial.marginal.patterns import PERSONS_AT_ONCE, distinct_persons, in_batches
from pymc_fiducial.ml.likelihood import RegressionLikelihood
from pymc_fiducial.model.design import Design
from pymc_fiducial.model.parameters import Parameters
from pymc_fiducial.progress import progress_bar
from pymc_fiducial.subsets import in_parts


def log_likelihood(
    idata: xr.DataTree, *, model: pm.Model | None = None, progressbar: bool = True
) -> xr.DataTree:
    """Add each person's log likelihood, with their abilities integrated out.

    `az.loo` and `az.compare` then leave out whole persons. Items that the data cannot bound are
    left out, and so are persons who answered no other.

    Parameters
    ----------
    idata : DataTree
        A fiducial or Bayesian fit, which is left as it is.
    model : pymc.Model, optional
        The model, unless a builder made it.
    progressbar : bool
        Whether long work shows a bar.

    Returns
    -------
    DataTree
        The fit, whose group ``log_likelihood`` has the one variable ``response``, by chain, draw
        and person. The persons of a logistic regression are its rows.
    """
    fit = read_fit(idata, model)
    responses, lead = fit.design.responses, fit.shape
    answered = responses.answered > 0
    values, places = np.empty((*lead, answered.sum())), answered.cumsum() - 1
    for persons, columns, logs in by_pattern(fit.design, item_draws(fit), progressbar):
        values[..., places[persons]] = logs.reshape(*lead, -1)[..., columns]
    posterior = with_dims(idata["posterior"].to_dataset(), *DRAW_DIMS)
    coords = {dim: posterior[dim].values for dim in DRAW_DIMS}
    coords["person"] = np.asarray(responses.persons)[answered]
    result = idata.copy()
    result["log_likelihood"] = xr.Dataset({"response": ((*DRAW_DIMS, "person"), values)}, coords)
    return result


def by_pattern(
    design: Design, draws: Parameters, progressbar: bool = False
) -> Iterator[tuple[Ints, Ints, Floats]]:
    """Yield some persons who have responses, their columns, and (draw, column) log likelihoods."""
    responses = design.responses
    persons = np.flatnonzero(responses.answered)
    if responses.predictors is not None:
        for rows in in_parts(persons, PERSONS_AT_ONCE):
            logs = RegressionLikelihood(responses.select(rows)).by_row(draws.coefficients)
            yield rows, np.arange(len(rows)), logs
        return
    if not design.n_factors:
        raise ValueError("For an ordinal or probit regression, call pm.compute_log_likelihood.")
    # Equal patterns go together, and so do a group's, which share a grid and any items with DIF.
    order = np.lexsort([distinct_persons(responses)[1][persons], responses.groups[persons]])
    with progress_bar("Integrating over abilities", len(persons), show=progressbar) as advance:
        for batch, patterns in in_batches(design, persons[order]):
            yield batch, patterns.of_person, log_likelihoods(patterns, draws)
            advance(len(batch))
