"""Sums of squared loadings, without the noise that squaring adds to fiducial draws.

The noise enters twice: in the estimate, and again in each draw. The part of a draw that lies
across the mean of the draws measures one such share, so it is taken off twice.
"""

from collections.abc import Iterator

import numpy as np

from pymc_fiducial.array_types import Floats
from pymc_fiducial.factors.symmetry import on_principal_axes
from pymc_fiducial.fits.fit import Fit
from pymc_fiducial.fits.item_draws import item_draws
from pymc_fiducial.fits.metrics import communalities, general_factor, metric_rows, metric_values
from pymc_fiducial.fits.table_rows import TableRows, stacked

_TINY = 1e-12


def fit_rows(fit: Fit, metric: str) -> list[TableRows]:
    """Return the draws that a fit's table summarizes in `metric`."""
    return [
        rows._replace(values=_values(fit, rows))
        for rows in metric_rows(fit.reported.spec, fit.draws, metric)
    ]


def fit_columns(fit: Fit, metric: str) -> Iterator[Floats]:
    """Yield the (chain, draw, row) values of `fit_rows`, some rows at a time."""
    if metric == "loadings" and fit.design.n_factors > 1:  # debiasing takes all draws at once
        return iter([stacked(fit_rows(fit, metric))[1]])
    return fit.by_column(lambda draws: metric_values(fit.reported.spec, draws, metric)[1])


def fit_communalities(fit: Fit) -> Floats:
    """Return (chain, draw, item) communalities, debiased where a factor may be only noise."""
    spec, shares = fit.design.spec, communalities(fit.design.spec, fit.draws)
    several = spec.map.loads.sum(axis=1) > 1
    if fit.kind != "fiducial" or not several.any() or not fit.unsupported.any():
        return shares
    draws = on_principal_axes(spec, item_draws(fit))
    squares = _squared_lengths(spec.loadings(draws) @ np.linalg.cholesky(draws.correlation))
    doubtful = several & spec.map.loads[:, fit.unsupported].any(axis=1)
    return np.where(doubtful, np.maximum(squares, 0).reshape(shares.shape), shares)


def _values(fit: Fit, rows: TableRows) -> Floats:
    if rows.name == "communality" and fit.design.n_factors > 1:
        shares = fit_communalities(fit) if fit.communalities is None else fit.communalities
        return shares[..., rows.item]
    if rows.name == "explained_common_variance" and fit.kind == "fiducial":
        spec = fit.design.spec
        loadings = np.concatenate(spec.loadings(fit.draws))[:, spec.items_of(spec.first_group)]
        squares = _squared_lengths(loadings.mT)
        general = squares[:, general_factor(spec)]
        # The specific factors are pooled before the cut at zero, or all would have to reach it.
        general, specific = np.maximum(general, _TINY), np.maximum(squares.sum(1) - general, 0)
        return (general / (general + specific)).reshape(rows.values.shape)
    return rows.values


def _squared_lengths(vectors: Floats) -> Floats:
    """Debias the squared lengths of (draw, vector, coordinate) draws; some may turn negative."""
    mean = vectors.mean(axis=0)
    along = np.vecdot(vectors, mean) ** 2 / np.maximum(np.vecdot(mean, mean), _TINY)
    return 2 * along - np.vecdot(vectors, vectors)
