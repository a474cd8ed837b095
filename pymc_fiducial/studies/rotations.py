"""Rotated loadings and factor correlations, as quantities of a coverage study."""

from functools import lru_cache

import numpy as np

from pymc_fiducial.factors.rotation import Criterion, best_rotation, relabel, rotate_parameters
from pymc_fiducial.fits.bands import interval_levels
from pymc_fiducial.fits.table_rows import row_labels
from pymc_fiducial.model.design import Design
from pymc_fiducial.model.parameters import Parameters
from pymc_fiducial.studies.trial import Labelled, Trial
from pymc_fiducial.studies.truth import TrueModel
from pymc_fiducial.tables.criteria import read_criterion
from pymc_fiducial.tables.rotate import check_rotatable, rotated_draws

ROTATIONS = ("quartimin", "varimax", "cf_varimax", "geomin", "target")


def true_rotation(method: str, truth: TrueModel, missing: float) -> Labelled:
    """Return the loadings and correlations of the true model, rotated by `method`."""
    return _rows(method, truth.design, _rotated_truth(method, truth)[1])


def rotation_limits(method: str, trial: Trial) -> Labelled:
    """Rotate a fit as `rotate` does. The truth only gives one order and sign for all draws."""
    fit, truth = trial.fit, trial.truth
    criterion, true = _rotated_truth(method, truth)
    listed, true = truth.design.spec.labels.items, true.select(~fit.design.whole.unbounded)
    criterion, _ = read_criterion(
        fit.design.spec.labels, method, None, listed, target=criterion.target
    )
    draws = rotated_draws(fit, criterion)[0]
    medians = np.median(fit.design.spec.loadings(draws), axis=(0, 1))
    order = relabel(
        medians[None], np.eye(fit.design.n_factors)[None], fit.design.spec.loadings(true), criterion
    )
    labels, values = _rows(method, fit.design, rotate_parameters(draws, order[0]))
    return labels, np.quantile(values, interval_levels(trial.prob), axis=(0, 1))


@lru_cache(maxsize=len(ROTATIONS))
def _rotated_truth(method: str, truth: TrueModel) -> tuple[Criterion, Parameters]:
    """Take a method's defaults. A target aims all but each item's largest loading at zero."""
    spec, target = truth.design.spec, None
    check_rotatable(spec)
    if method == "target":
        sizes = np.abs(spec.loadings(_rotated_truth("quartimin", truth)[1]))
        target = np.where(sizes == sizes.max(axis=1, keepdims=True), np.nan, 0.0)
    criterion, _ = read_criterion(spec.labels, method, None, target=target)
    root = np.linalg.cholesky(truth.parameters.correlation)
    matrix = best_rotation(spec.loadings(truth.parameters) @ root, criterion)
    return criterion, rotate_parameters(truth.parameters, np.linalg.inv(root).T @ matrix)


def _rows(method: str, design: Design, rotated: Parameters) -> Labelled:
    items, factors = design.spec.labels[:2]
    first, second = np.triu_indices(0 if method == "varimax" else len(factors), 1)
    item, factor = np.indices(design.spec.map.free.shape).reshape(2, -1)
    labels = row_labels(f"{method}_loading", (items, item), (factors, factor))
    labels += row_labels(f"{method}_correlation", (factors, first), (factors, second))
    loadings = design.spec.loadings(rotated).reshape(*rotated.slopes.shape[:-2], -1)
    return labels, np.concatenate([loadings, rotated.correlation[..., first, second]], axis=-1)
