"""Giving draws of many like parameters the spread that would explain their estimates.

Each true value is taken to be a sign times a normal variable, whose mean and variance are unknown.
"""

import numpy as np
from scipy import special

from pymc_fiducial.array_types import Floats

_VARIANCES = np.geomspace(1e-10, 1e4, 200)
_SWEEPS = 12


def shrink(draws: Floats, sample: Floats, levels: Floats) -> Floats:
    """Move (draw, item) values toward each draw's mean, given a larger `sample` of them.

    The items' estimates scatter by their errors and by a true variance. Inverting their
    chi-square statistic at each draw's level gives that variance, and the draw is made into one
    from the items' normal law given it. Reversed items are turned to join the others.
    """
    n_items, centre = draws.shape[1], sample.mean(axis=0)
    likely = np.where(centre < -sample.std(axis=0), -1, 1)
    errors = _contrasts(likely * sample).var(axis=0) * n_items / (n_items - 1)
    signs = _signs(np.tile(likely, (len(draws), 1)), centre, errors)
    draws, estimates = signs * draws, _contrasts(signs * centre)
    variances = _true_variances(estimates, errors, levels)
    kept = variances / (variances + errors)
    shrunk = kept * estimates + np.sqrt(kept) * (_contrasts(draws) - estimates)
    return signs * (draws.mean(axis=1, keepdims=True) + _contrasts(shrunk))


def _signs(signs: Floats, estimates: Floats, errors: Floats) -> Floats:
    """Draw each item's sign, by a short Gibbs chain from each row of `signs`.

    Turning items by their estimates alone would leave a weak reversed item among the others, to
    inflate their variance, or else would turn noise into a factor.
    """
    rng, (count, n_items) = np.random.default_rng(1), signs.shape
    for _ in range(_SWEEPS):
        turned, n_reversed = signs * estimates, np.sum(signs < 0, axis=1, keepdims=True)
        variances = _true_variances(_contrasts(turned), errors, rng.random((count,)))
        weights = np.reciprocal(np.add(errors, variances))
        precision = weights.sum(axis=1, keepdims=True)
        mean = rng.normal(np.vecdot(weights, turned)[:, None] / precision, precision**-0.5)
        share = rng.beta(n_reversed + 0.5, n_items - n_reversed + 0.5)
        log_odds = special.logit(share) - 2 * mean * estimates * weights
        signs = np.where(rng.logistic(size=signs.shape) < log_odds, -1, 1)
    return signs


def _true_variances(contrasts: Floats, errors: Floats, levels: Floats) -> Floats:
    """Return the (draw, 1) variances that put the chi-square statistics at their levels."""
    statistics = contrasts**2 @ (1 / (errors[:, None] + _VARIANCES))
    wanted = special.chdtri(len(errors) - 1, levels)[:, None]
    right = np.sum(statistics > wanted, axis=1, keepdims=True).clip(1, len(_VARIANCES) - 1)
    high, low = (np.take_along_axis(statistics, k, axis=1) for k in (right - 1, right))
    fraction = np.clip((high - wanted) / np.maximum(high - low, 1e-100), 0, 1)
    return _VARIANCES[right - 1] + fraction * np.diff(_VARIANCES)[right - 1]


def _contrasts(values: Floats) -> Floats:
    return values - values.mean(axis=1, keepdims=True)
