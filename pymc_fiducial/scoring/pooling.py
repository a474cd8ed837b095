"""Draws of the items for quantities that sum over them: scores, reliability and test curves.

A fit's draws suit each item alone. Side by side their slopes differ too much, by the error of the
estimates and again by the scatter of the draws, and a curved function of many slopes adds that
excess up. Here each draw gets the spread of slopes that would explain the estimates.
"""

from collections.abc import Callable
from functools import partial
from itertools import product
from weakref import WeakKeyDictionary

import numpy as np

from pymc_fiducial.array_types import Bools, Floats, Ints
from pymc_fiducial.factors.evidence import factor_p_values
from pymc_fiducial.factors.symmetry import symmetric_groups
from pymc_fiducial.fits.bands import bands
from pymc_fiducial.fits.fit import Fit
from pymc_fiducial.fits.item_draws import item_draws
from pymc_fiducial.marginal.importance import proposal_points
from pymc_fiducial.model.design import Design
from pymc_fiducial.model.families import MultinomialLogit
from pymc_fiducial.model.parameters import LOGISTIC_SCALE, Parameters
from pymc_fiducial.model.population import symmetric_root
from pymc_fiducial.scoring.mixtures import mixtures, sample_moments
from pymc_fiducial.scoring.shrinkage import shrink

_DRAWS_FOR_MOMENTS = 1000
_POINTS, _ROUNDS = 16, 10  # of the proportional fitting of multinomial items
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
    (item, slopes), (_, sample) = (_slopes(fit.design, x) for x in (draws, many))
    units = [
        spec.link_scales[item] / sample_moments(fit.design, x)[1][:, None] for x in (draws, many)
    ]
    angles, sample = np.arctan(slopes / units[0]), np.arctan(sample / units[1])
    for family, factor in product(set(spec.families), range(spec.n_factors)):
        own = (spec.map.own_slopes[:, factor] & [x == family for x in spec.families])[item]
        if own.sum() > 1:
            angles[:, own, factor] = shrink(angles[:, own, factor], sample[:, own, factor], levels)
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
    return _with_same_shares(fit.design, draws, _with_slopes(fit.design, draws, slopes))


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


def _p_values(fit: Fit, draws: Parameters) -> Floats:
    """Return `factor_p_values` in the order of the fit's factors, which may be rotated."""
    if fit not in _P_VALUES:
        found = _P_VALUES[fit] = factor_p_values(fit.design, fit.draws)
        strengths = np.sum(fit.design.spec.loadings(draws).mean(axis=0) ** 2, axis=0)
        for group in symmetric_groups(fit.design.spec):
            found[group[np.argsort(-strengths[group])]] = found[group]
    return _P_VALUES[fit]


def _slopes(design: Design, draws: Parameters) -> tuple[Ints, Floats]:
    """Return the item of each slope that is pooled, and their (draw, slope, factor) values.

    A nominal item has one for each of its categories against its most chosen.
    """
    nominal, modes, others = _nominal_categories(design)
    plain = np.flatnonzero(~nominal)
    if draws.category_slopes is None:
        return plain, draws.slopes
    item, category = np.nonzero(others)
    each = np.insert(np.nan_to_num(draws.category_slopes), 0, 0.0, axis=2)
    contrasts = each[:, item, modes[item]] - each[:, item, category]
    return np.r_[plain, item], np.concatenate([draws.slopes[:, plain], contrasts], axis=1)


def _with_slopes(design: Design, draws: Parameters, values: Floats) -> Parameters:
    """Invert `_slopes`, for those that are free."""
    spec, (nominal, _, others) = design.spec, _nominal_categories(design)
    slopes, free = draws.slopes.copy(), spec.map.free
    slopes[:, ~nominal], contrasts = np.split(values, [np.sum(~nominal)], axis=1)
    if draws.category_slopes is not None:
        each, items = np.zeros((len(slopes), *others.shape, spec.n_factors)), np.arange(len(free))
        each[:, others] = -contrasts
        each -= each[:, items, spec.possible.argmax(axis=1), None]
        slopes[:, nominal] = each[:, items, spec.possible.cumsum(axis=1).argmax(axis=1)][:, nominal]
        kept = ~free[:, None] | np.isnan(draws.category_slopes)
        draws = draws._replace(
            category_slopes=np.where(kept, draws.category_slopes, each[:, :, 1:])
        )
    return draws._replace(slopes=np.where(free, slopes, draws.slopes))


def _nominal_categories(design: Design) -> tuple[Bools, Ints, Bools]:
    """Return (item,) which are nominal and the most chosen category, and their other categories."""
    spec = design.spec
    nominal = spec.items_with("nominal")
    modes = np.where(spec.possible, design.responses.counts, -1).argmax(axis=1)
    others = np.arange(spec.possible.shape[1]) != modes[:, None]
    return nominal, modes, spec.possible & others & nominal[:, None]


def _with_same_shares(design: Design, old: Parameters, new: Parameters) -> Parameters:
    """Move the free intercepts, so that each category keeps its share of an item's respondents."""
    spec, cells, item = design.spec, design.responses, design.spec.logit_item
    means, covariances = mixtures(design, old, cells.person, cells.item, design.n_items)
    sets = item if means.shape[1] > 1 else [0]
    (before, old_slopes), (_, new_slopes) = spec.logit_rows(old), spec.logit_rows(new)
    slopes = np.stack([old_slopes, new_slopes])
    shifts = np.vecdot(slopes, means[:, sets])
    spreads = np.vecdot(slopes[..., None, :], symmetric_root(covariances)[:, sets])
    # A cumulative item keeps its standardized thresholds. For the others that is a first guess.
    variances = spec.link_scales[item, 0] ** 2 + np.vecdot(spreads, spreads)
    before = before + shifts[0]
    after = before * np.sqrt(variances[1] / variances[0])
    for family, _, categories, own in spec.formats:
        if isinstance(family, MultinomialLogit):
            points = proposal_points(1, _POINTS, spec.n_factors)[0]
            effects = np.einsum("pf,snlif->slpni", points, spreads[:, :, own], order="C")
            centres = [np.moveaxis(x[:, own], 1, 0)[:, None].copy() for x in (before, after)]
            wanted = family.probabilities(centres[0] + effects[0]).mean(axis=1) + 1e-12
            to_logits = np.linalg.inv(family.log_odds(len(categories))[1:])
            for _ in range(_ROUNDS):
                found = family.probabilities(centres[1] + effects[1]).mean(axis=1) + 1e-12
                gaps = np.log(wanted / found)
                centres[1][:, 0] += np.tensordot(to_logits, gaps[1:] - gaps[0], 1)
            after[:, own] = np.moveaxis(centres[1][:, 0], 0, 1)
    moved = (after - shifts[1])[:, spec.threshold_logits]
    return new._replace(intercepts=np.where(spec.map.free_intercepts, moved, old.intercepts))
