"""Which factors the data support: a Monte Carlo test of each against the model without it.

A factor fitted to noise still has a shape, since it settles on the largest chance pattern in the
data. So the item correlations that the other factors leave unexplained are compared with those of
responses simulated from the other factors alone.
"""

import numpy as np

from pymc_fiducial.array_types import Bools, Floats
from pymc_fiducial.factors.pairs import Pairs, leading_axes
from pymc_fiducial.factors.reference import standard_scores
from pymc_fiducial.factors.symmetry import on_principal_axes, symmetric_groups
from pymc_fiducial.model.design import Design
from pymc_fiducial.model.parameters import Parameters
from pymc_fiducial.model.simulate import simulate_responses
from pymc_fiducial.model.spec import ModelSpec

_ENOUGH_DRAWS = 1000
_LEVEL = 0.05
#: Draws that agree this well need no test. Noise reaches about 0.5, and 0.9 is three standard
#: errors even for a single correlation.
_CLEAR_AGREEMENT = 0.9
#: Where the test may stop: after so many simulated data sets, it rejects if at most the second
#: number exceed the observed one, and gives up if more than the third do.
_LOOKS = ((10, -1, 3), (40, 0, 5), (99, 4, 4))
_OVERWHELMING = 6.0  #: standard deviations of the simulated statistics
_ATTENUATION = 0.8  #: roughly how much smaller loadings are on the scale of the responses
_SWEEPS = 8
_BATCH = 2**20  #: correlations held at once


def unsupported_factors(design: Design, draws: Parameters) -> Bools:
    """(factor,): which factors cannot be told from noise at the 5% level."""
    return factor_p_values(design, draws) > _LEVEL


def factor_p_values(design: Design, draws: Parameters) -> Floats:
    """(factor,): how often data without each factor would show it as strongly.

    `draws` has the axes (chain, draw). Among factors that can rotate into each other only the
    number is known. They are tested on principal axes from the weakest up, until one is supported.
    """
    spec = design.spec
    p_values = np.zeros(spec.n_factors)
    if not spec.map.free.any():
        return p_values
    groups = [list(group) for group in symmetric_groups(spec) if len(group) > 1]
    draws = on_principal_axes(spec, _thinned(draws))
    loadings = spec.loadings(draws)
    structure = loadings @ draws.correlation
    alone = set(np.flatnonzero(spec.map.free.any(axis=0))).difference(*groups)
    for group in groups + [[factor] for factor in alone]:
        for rank, factor in reversed(list(enumerate(group))):
            if _agreement(loadings[..., factor], structure[..., factor]) > _CLEAR_AGREEMENT:
                break
            null = _without(spec, draws, group[rank:])
            p_values[factor] = _p_value(design, null, spec.map.loads[:, factor], leading=rank == 0)
            if p_values[factor] <= _LEVEL:
                break
    return p_values


def _thinned(draws: Parameters) -> Parameters:
    n_chains, n_draws = draws.slopes.shape[:2]
    size = n_chains * n_draws
    kept = np.divmod(np.arange(0, size, max(1, size // _ENOUGH_DRAWS)), n_draws)
    return draws._replace(abilities=None).apply(lambda values: values[kept])


def _agreement(loadings: Floats, structure: Floats) -> float:
    """Measure how far the draws agree on the item correlations that one factor reproduces.

    This is the squared length of their mean over their mean squared length. The arguments are
    (draw, item) loadings, and the items' correlations with the factor.
    """
    if len(loadings) < loadings.shape[1]:  # the same sum, from the smaller of two tables
        whole = np.vdot(loadings @ loadings.T, structure @ structure.T)
    else:
        whole = np.sum((loadings.T @ structure) ** 2)
    apart = (whole - np.sum(np.vecdot(loadings.T, structure.T) ** 2)) / len(loadings) ** 2
    squares, others = loadings**2, structure**2
    total = np.mean(np.sum(squares * (others.sum(axis=1, keepdims=True) - others), axis=1))
    return float(apart / total) if total > 0 else 0.0


def _without(spec: ModelSpec, draws: Parameters, factors: list[int]) -> Parameters:
    """Return the draws' median with some factors' share turned into unique variance."""
    lost = np.sum(spec.item_slopes(draws)[..., factors] ** 2, axis=-1, keepdims=True)
    shrink = spec.link_scales / np.sqrt(spec.link_scales**2 + lost)
    rows, kept = draws.rows, shrink * ~np.isin(np.arange(spec.n_factors), factors)
    reduced = draws.with_rows(
        rows._replace(
            intercepts=rows.intercepts * shrink,
            slopes=rows.slopes * kept,
            category_slopes=rows.category_slopes * kept[..., None, :],
        )
    )
    centre = reduced.apply(lambda values: np.median(values, axis=0))
    return centre._replace(correlation=draws.correlation.mean(axis=0))


def _p_value(design: Design, null: Parameters, items: Bools, leading: bool) -> float:
    """Return the share of data simulated from `null` in which `items` have as much in common.

    The sum of residuals, the better statistic where loadings share a sign, joins the eigenvalue
    for a `leading` factor. A later principal axis is a contrast, and would not show in it.
    """
    rng, loadings = np.random.default_rng(0), design.spec.loadings(null)
    pairs = Pairs(design.responses)
    # A residual varies less in a pair that more persons gave, or that `null` explains better.
    unique = 1 - _ATTENUATION**2 * np.minimum(np.sum(loadings**2, axis=1), 1)
    weights = pairs.together / (unique[pairs.first] * unique[pairs.second])

    def correlations(data: Design) -> Floats:
        return pairs.products(standard_scores(data.responses, data.points)) / pairs.together

    def simulated() -> Floats:
        data = design.with_categories(simulate_responses(design, null, rng))
        return correlations(data.with_contrasts())

    def statistics(tables: list[Floats]) -> Floats:
        residuals = _residuals(pairs, np.array(tables), weights, loadings, null.correlation)
        matrix, support = pairs.matrix(residuals), np.tile(items, (len(tables), 1))
        largest = leading_axes(lambda x: (matrix @ x.ravel()).reshape(x.shape), support)[0]
        total = residuals @ (items[pairs.first] & items[pairs.second])
        return np.column_stack([largest, total] if leading else [largest])

    values = statistics([correlations(design)])
    for size, few, many in _LOOKS:
        while len(values) <= size:
            batch = range(
                min(size + 1 - len(values), 1 + _BATCH // max(len(weights), 64 * design.n_items))
            )
            values = np.vstack([values, statistics([simulated() for _ in batch])])
        scores = np.max((values - values[1:].mean(axis=0)) / (values[1:].std(axis=0) + 1e-9), 1)
        exceeding = np.sum(scores[1:] >= scores[0])
        if scores[0] > _OVERWHELMING:
            return 0.0
        if not few < exceeding <= many:
            break
    return float(exceeding / size)


def _residuals(
    pairs: Pairs, correlations: Floats, weights: Floats, start: Floats, phi: Floats
) -> Floats:
    """Refit factors that correlate by `phi` to (data set, pair) correlations."""
    loadings = np.tile(_ATTENUATION * start[:, None], (1, len(correlations), 1))
    observed, weighing = pairs.matrix(weights * correlations), pairs.matrix(weights)
    for factor in np.tile(np.flatnonzero(start.any(axis=0)), _SWEEPS):
        structures = loadings @ phi  # (item, data set, factor)
        structure = structures[..., factor]
        sums = weighing @ (structures * structure[..., None]).reshape(len(start), -1)
        sums = sums.reshape(loadings.shape)
        gradient = (observed @ structure.T.ravel()).reshape(-1, len(start)).T
        # Both items of a pair move at once, so each goes half of the way.
        step = 0.5 * (gradient - np.vecdot(loadings, sums)) / (sums[..., factor] + 1)
        loadings[..., factor] += step * (start[:, [factor]] != 0)
    for own, structure in zip(loadings.T, (loadings @ phi).T, strict=True):
        if own.any():
            correlations = correlations - own[:, pairs.first] * structure[:, pairs.second]
    return np.sqrt(weights) * correlations
