"""Rough loadings from the data alone, which orient every chain and centre its start."""

from functools import partial

import numpy as np
from scipy import sparse, special

from pymc_fiducial.array_types import Floats, Ints
from pymc_fiducial.factors.pairs import Pairs, leading_axes
from pymc_fiducial.factors.routing import mend_signs
from pymc_fiducial.factors.symmetry import symmetric_groups
from pymc_fiducial.model.design import Design
from pymc_fiducial.model.responses import Responses

_SWEEPS = 30
_LONGEST, _TYPICAL = 0.95, 0.5
PRIOR_PERSONS = 5  #: who shrink the correlation of a pair that few others gave
_UNDERSTATED = 2  # loadings too small by this factor are stretched


def centred_points(
    responses: Responses, points: Floats | Ints | None = None
) -> tuple[Floats, Floats]:
    """Return (item, category) points, by default positions, less their means; and their spreads."""
    shares = responses.counts / np.maximum(responses.counts.sum(axis=1, keepdims=True), 1)
    values = np.arange(shares.shape[1]) if points is None else points
    deviation = values - np.sum(shares * values, axis=1, keepdims=True)
    return deviation, np.sqrt(np.sum(shares * deviation**2, axis=1))


def standard_scores(responses: Responses, points: Floats | Ints | None = None) -> Floats:
    """Return (cell,) `Design.points` or else positions, standardized for each item that varies."""
    deviation, spread = centred_points(responses, points)
    return (deviation / np.where(spread > 0, spread, 1)[:, None]).take(responses.codes)


def reference_loadings(design: Design, mend: bool = True) -> Floats:
    """Return (item, factor) loadings from a least-squares factor analysis of the responses.

    They follow the items and factors under any reordering. Factors that can rotate lie on
    their principal axes, and each factor's loadings sum to a positive number. `mend` corrects
    signs that routing has turned, which takes most of the time.
    """
    spec = design.spec
    loadings = np.zeros(spec.map.free.shape)
    if design.n_factors == 0:
        return loadings
    if spec.labels.terms:  # its items can be as many as the responses, and have no loadings
        slopes = spec.map.rows(np.ones(spec.map.size)).slopes
        return _TYPICAL * slopes / np.abs(slopes).max(axis=0) / np.sqrt(design.n_factors)
    pairs, scores = Pairs(design.responses), standard_scores(design.responses, design.points)
    products = pairs.products(scores)
    correlations = pairs.matrix(products / (pairs.together + PRIOR_PERSONS))
    # Broad factors go first, so that narrow ones fit what those leave. Ties go by label.
    order = sorted(
        range(design.n_factors),
        key=lambda d: (-spec.map.loads[:, d].sum(), str(spec.labels.factors[d])),
    )
    for factor in order:
        residuals = partial(_residuals_times, correlations, loadings)
        (value,), (vector,) = leading_axes(residuals, spec.map.loads[None, :, factor])
        loadings[:, factor] = vector * np.sqrt(max(value, 0.01))
    if not spec.population.correlated:
        for _ in range(_SWEEPS):
            for factor in order:
                _refit_factor(correlations, loadings, factor, spec.map.loads[:, factor])
    # Pairs that nobody gave count as uncorrelated, which shrinks all loadings of a sparse design.
    fitted = np.vdot(loadings**2, pairs.matrix(pairs.together) @ loadings**2)
    ratio = np.vdot(loadings, pairs.matrix(products) @ loadings) / (fitted + PRIOR_PERSONS)
    loadings *= np.sqrt(ratio) if ratio > _UNDERSTATED**2 else 1.0
    if design.n_factors == 1 and mend:
        loadings[:, 0] = mend_signs(design.responses, scores, loadings[:, 0]) * spec.map.loads[:, 0]
    loadings *= _attenuation(design.responses)[:, None]
    loadings /= np.maximum(1.0, np.linalg.norm(loadings, axis=1, keepdims=True) / _LONGEST)
    for group in symmetric_groups(spec):
        axes = np.linalg.eigh(loadings[:, group].T @ loadings[:, group]).eigenvectors
        loadings[:, group] = loadings[:, group] @ axes[:, ::-1]
    loadings *= np.where(loadings.sum(axis=0) < 0, -1.0, 1.0)
    tied = spec.map.tied
    return np.where(tied, np.sum(np.abs(loadings) * tied, 0) / tied.sum(axis=0).clip(1), loadings)


def _residuals_times(correlations: sparse.csr_array, loadings: Floats, vectors: Floats) -> Floats:
    """Multiply (..., item) vectors by the off-diagonal correlations that `loadings` leave."""
    own = np.sum(loadings**2, axis=1) * vectors
    return (correlations @ vectors.T).T - vectors @ loadings @ loadings.T + own


def _refit_factor(
    correlations: sparse.csr_array, loadings: Floats, factor: int, loads: np.ndarray
) -> None:
    """Move one column of `loadings` halfway to its ridge fit of the off-diagonal residuals."""
    column = loadings[:, factor]
    residual = _residuals_times(correlations, loadings, column)
    step = (residual - 0.02 * column) / (column @ column - column**2 + 0.02)
    column[:] = np.clip(column + 0.5 * step * loads, -_LONGEST, _LONGEST)


def normal_thresholds(responses: Responses) -> Floats:
    """Return (item, threshold) normal quantiles of the share of responses above each threshold."""
    above = np.cumsum(responses.counts[:, :0:-1], axis=1)[:, ::-1]
    return special.ndtri((above + 0.5) / (responses.counts.sum(axis=1, keepdims=True) + 1))


def _attenuation(responses: Responses) -> Floats:
    """Return how much cutting a normal variable into categories shrinks its correlations."""
    shares = responses.counts / responses.counts.sum(axis=1, keepdims=True).clip(1)
    codes = np.arange(shares.shape[1])
    spread = np.sqrt(shares @ codes**2 - (shares @ codes) ** 2)
    density = np.exp(-0.5 * normal_thresholds(responses) ** 2) / np.sqrt(2 * np.pi)
    return np.minimum(spread / density.sum(axis=1), 2.0)
