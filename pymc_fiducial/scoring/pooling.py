"""Draws of the items for quantities that sum over them: scores, reliability and test curves.

A fit's draws suit each item alone. Side by side their slopes differ too much, by the error of the
estimates and again by the scatter of the draws, and a curved function of many slopes adds that
excess up. Here each draw gets the spread of slopes that would explain the estimates.
"""

from collections.abc import Callable
from functools import partial
from weakref import WeakKeyDictionary

import numpy as np
from scipy import special

from pymc_fiducial.array_types import Floats
from pymc_fiducial.factors.evidence import factor_p_values
from pymc_fiducial.factors.symmetry import symmetric_groups
from pymc_fiducial.fits.bands import bands
from pymc_fiducial.fits.fit import Fit
from pymc_fiducial.fits.item_draws import item_draws
from pymc_fiducial.model.design import Design
from pymc_fiducial.model.parameters import LOGISTIC_SCALE, Parameters
from pymc_fiducial.scoring.mixtures import mixtures, sample_moments

_DRAWS_FOR_MOMENTS = 1000
_VARIANCES = np.geomspace(1e-10, 1e4, 200)
_P_VALUES: WeakKeyDictionary[Fit, Floats] = WeakKeyDictionary()


def pooled_draws(fit: Fit, most: int, *, steep: bool = False) -> Parameters:
    """Return `item_draws` with their slopes pooled, unless the fit is Bayesian.

    Chance turns a weak factor away from the true one, so pooled slopes can be too flat, while the
    estimates are too steep. With `steep`, each factor is stretched halfway to its estimated length.
    """
    spec, draws = fit.design.spec, item_draws(fit, most)
    if fit.max_slope is None:
        return draws
    many, count = item_draws(fit, _DRAWS_FOR_MOMENTS), len(draws.slopes)
    levels = (np.random.default_rng(0).permutation(count) + 0.5) / count
    # As angles, slopes have errors that are nearly normal, and alike for weak and steep items.
    # The unit is the whole sample's spread, so that no one group's error enters it.
    units = [LOGISTIC_SCALE / sample_moments(fit.design, x)[1][:, None] for x in (draws, many)]
    angles, sample = np.arctan(draws.slopes / units[0]), np.arctan(many.slopes / units[1])
    for factor, own in enumerate(spec.map.own_slopes.T):
        if own.sum() > 1:
            angles[:, own, factor] = _shrink(angles[:, own, factor], sample[:, own, factor], levels)
    squares = np.sum(angles**2, axis=1)
    if steep:
        ratios = np.sum(sample.mean(axis=0) ** 2, axis=0) / (squares.mean(axis=0) + 1e-12)
        angles *= np.maximum(ratios, 1) ** 0.25
    steepest = np.arctan(fit.max_slope / LOGISTIC_SCALE)
    slopes = units[0] * np.tan(angles.clip(-steepest, steepest))
    if not steep:
        # A factor vanishes from the weakest draws, by its p-value, and fades in the others.
        ranks = (squares.argsort(axis=0).argsort(axis=0) + 0.5) / count
        slopes *= np.maximum(1 - _p_values(fit, many) / ranks, 0)[:, None]
    return _with_slopes(fit.design, draws, slopes)


def pooled_bands(
    fit: Fit, most: int, evaluate: Callable[[Parameters], Floats], prob: float, steep: bool = False
) -> Floats:
    """Return (curve, band, point) `bands` of sums over items, given as (curve, draw, point).

    They come from pooled draws. Pooling understates an item that is far steeper than the rest,
    which few persons cannot rule out, so the limits also enclose those of the fit's own draws,
    and if asked those of `steep` ones.
    """
    laws: list[Callable[[Fit, int], Parameters]] = [pooled_draws]
    if fit.max_slope is not None:
        laws += [item_draws, *[partial(pooled_draws, steep=True)] * steep]
    found = np.array([[bands(curve, prob) for curve in evaluate(law(fit, most))] for law in laws])
    result = found[0]
    result[:, 1::2], result[:, 2::2] = found[:, :, 1::2].min(axis=0), found[:, :, 2::2].max(axis=0)
    return result


def _shrink(draws: Floats, sample: Floats, levels: Floats) -> Floats:
    """Move (draw, item) values toward each draw's mean, given a larger `sample` of them.

    The items' estimates scatter by their errors and by a true variance. Inverting their
    chi-square statistic at each draw's level gives that variance, and the draw is made into one
    from the items' normal law given it.
    """
    n_items, centre, spread = draws.shape[1], sample.mean(axis=0), sample.std(axis=0)
    # Reversed items are turned to join the others, unless the signs are mostly noise.
    signs = np.where((centre < -spread) & (np.median(np.abs(centre) - 2 * spread) > 0), -1, 1)
    draws, sample = signs * draws, signs * sample
    contrasts = sample - sample.mean(axis=1, keepdims=True)
    estimates, errors = contrasts.mean(axis=0), contrasts.var(axis=0) * n_items / (n_items - 1)
    statistics = np.sum(estimates**2 / (_VARIANCES[:, None] + errors), axis=1)
    variances = np.interp(-special.chdtri(n_items - 1, levels), -statistics, _VARIANCES)[:, None]
    kept = variances / (variances + errors)
    means = draws.mean(axis=1, keepdims=True)
    shrunk = kept * estimates + np.sqrt(kept) * (draws - means - estimates)
    return signs * (means + shrunk - shrunk.mean(axis=1, keepdims=True))


def _p_values(fit: Fit, draws: Parameters) -> Floats:
    """Return `factor_p_values` in the order of the fit's factors, which may be rotated."""
    if fit not in _P_VALUES:
        found = _P_VALUES[fit] = factor_p_values(fit.design, fit.draws)
        strengths = np.sum(draws.loadings().mean(axis=0) ** 2, axis=0)
        for group in symmetric_groups(fit.design.spec):
            found[group[np.argsort(-strengths[group])]] = found[group]
    return _P_VALUES[fit]


def _with_slopes(design: Design, draws: Parameters, slopes: Floats) -> Parameters:
    """Replace the free slopes, and keep the share of an item's respondents in each category."""
    rows, cells = design.spec.map, design.responses
    slopes = np.where(rows.free, slopes, draws.slopes)
    means, covariances = mixtures(design, draws, cells.person, cells.item, design.n_items)

    def logits(some: Floats) -> tuple[Floats, Floats]:
        variances = np.einsum("njd,njde,nje->nj", some, covariances, some)
        return np.vecdot(some, means)[..., None], LOGISTIC_SCALE**2 + variances[..., None]

    (old_shift, old), (new_shift, new) = logits(draws.slopes), logits(slopes)
    moved = (draws.intercepts + old_shift) * np.sqrt(new / old) - new_shift
    intercepts = np.where(rows.free_intercepts, moved, draws.intercepts)
    return draws._replace(intercepts=intercepts, slopes=slopes)
