"""Rough loadings from the data alone, which orient every chain and centre its start."""

import numpy as np
from scipy import linalg, sparse, special

from pymc_fiducial.array_types import Floats
from pymc_fiducial.factors.routing import mend_signs
from pymc_fiducial.factors.symmetry import symmetric_groups
from pymc_fiducial.model.design import Design
from pymc_fiducial.model.responses import Responses

_SWEEPS = 30
_LONGEST, _TYPICAL = 0.95, 0.5


def standard_scores(responses: Responses, points: Floats | None = None) -> Floats:
    """Return (cell,) `Design.points` or else positions, standardized for each item that varies."""
    shares = responses.counts / np.maximum(responses.counts.sum(axis=1, keepdims=True), 1)
    values = np.arange(shares.shape[1]) if points is None else points
    deviation = values - np.sum(shares * values, axis=1, keepdims=True)
    spread = np.sqrt(np.sum(shares * deviation**2, axis=1, keepdims=True))
    return (deviation / np.where(spread > 0, spread, 1)).take(responses.codes)


def cross_products(responses: Responses, values: Floats) -> Floats:
    """Return (item, item) sums over persons of the products of (cell,) values."""
    shape = (len(responses.persons), len(responses.items))
    if 8 * len(values) <= shape[0] * shape[1]:
        table = sparse.csr_array((values, (responses.person, responses.item)), shape=shape)
        return (table.T @ table).toarray()
    dense = np.zeros(shape, values.dtype)
    places = responses.person.astype(np.intp, copy=False) * shape[1] + responses.item
    np.add.at(dense.ravel(), places, values)
    return dense.T @ dense


def item_correlations(design: Design) -> Floats:
    """Return (item, item) correlations of the responses, each over the persons who gave both.

    Pairs that few persons share shrink toward zero.
    """
    responses = design.responses
    together = cross_products(responses, np.ones(len(responses), np.float32))
    scores = standard_scores(responses, design.points)
    correlations = cross_products(responses, scores) / (together + 5)
    np.fill_diagonal(correlations, 1.0)
    return correlations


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
    correlations = item_correlations(design)
    np.fill_diagonal(correlations, 0.0)
    # Broad factors go first, so that narrow ones fit what those leave. Ties go by label.
    order = sorted(
        range(design.n_factors),
        key=lambda d: (-spec.map.loads[:, d].sum(), str(spec.labels.factors[d])),
    )
    for factor in order:
        rows = np.flatnonzero(spec.map.loads[:, factor])
        residual = correlations[np.ix_(rows, rows)] - loadings[rows] @ loadings[rows].T
        np.fill_diagonal(residual, 0.0)
        value, vector = linalg.eigh(residual, subset_by_index=[len(rows) - 1] * 2)
        loadings[rows, factor] = vector[:, 0] * np.sqrt(max(value[0], 0.01))
    if not spec.population.correlated:
        for _ in range(_SWEEPS):
            for factor in order:
                _refit_factor(correlations, loadings, factor, spec.map.loads[:, factor])
    if design.n_factors == 1 and mend:
        scores = standard_scores(design.responses, design.points)
        loadings[:, 0] = mend_signs(design.responses, scores, loadings[:, 0]) * spec.map.loads[:, 0]
    loadings *= _attenuation(design.responses)[:, None]
    loadings /= np.maximum(1.0, np.linalg.norm(loadings, axis=1, keepdims=True) / _LONGEST)
    for group in symmetric_groups(spec):
        axes = np.linalg.eigh(loadings[:, group].T @ loadings[:, group]).eigenvectors
        loadings[:, group] = loadings[:, group] @ axes[:, ::-1]
    loadings *= np.where(loadings.sum(axis=0) < 0, -1.0, 1.0)
    tied = spec.map.tied
    return np.where(tied, np.sum(np.abs(loadings) * tied, 0) / tied.sum(axis=0).clip(1), loadings)


def _refit_factor(correlations: Floats, loadings: Floats, factor: int, loads: np.ndarray) -> None:
    """Move one column of `loadings` halfway to its ridge fit of the off-diagonal residuals."""
    column = loadings[:, factor]
    own = np.sum(loadings**2, axis=1) * column
    residual = correlations @ column - loadings @ (loadings.T @ column) + own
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
