"""Fits that were never sampled, for any builder's model and any mixture of families."""

import numpy as np

from helpers.designs import design_from_table
from helpers.populations import some_draws, written_fit
from pymc_fiducial.fits.fit import Fit
from pymc_fiducial.graph.reader import read_model
from pymc_fiducial.model import families

KINDS = [
    (families.CumulativeLogit(), 3),
    (families.CumulativeProbit(), 2),
    (families.Guessing(), 2),
    (families.PartialCredit(), 4),
    (families.Nominal(), 3),
]


def made_up(model, n_draws=1):
    reading = read_model(model)
    draws = some_draws(reading.design, n_draws, np.random.default_rng(0))
    if draws.regression is not None:
        draws.regression[:, 1:2] /= 20  # of age in years
    return written_fit(model, reading, draws)


def known(kinds, seed=0, n_draws=1, free=None):
    """A Bayesian fit, of items with these families and numbers of categories."""
    rng, lengths = np.random.default_rng(seed), [k for _, k in kinds]
    table = rng.permuted(np.arange(60)[:, None] % lengths, axis=0)
    design = design_from_table(table, free, family=[family for family, _ in kinds])
    draws = some_draws(design, n_draws, rng)._replace(abilities=None)
    draws = draws._replace(slopes=3 * draws.slopes)
    if draws.guesses is not None:
        draws = draws._replace(guesses=draws.guesses - 1.5)
    if draws.category_slopes is not None:
        draws.category_slopes[:] = draws.category_slopes.cumsum(axis=2)
        for j in np.flatnonzero(design.spec.items_with("nominal")):
            draws.slopes[:, j] = draws.category_slopes[:, j, lengths[j] - 2]
    return Fit(design, draws.apply(lambda x: x[None]), "bayesian", False, None)
