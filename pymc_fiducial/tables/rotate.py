"""Rotating every draw of an exploratory fit."""

import logging
from collections.abc import Hashable
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr
from scipy import special

from pymc_fiducial.array_types import Floats
from pymc_fiducial.data.order import DRAW_DIMS
from pymc_fiducial.data.saved_population import population_dims, population_draws
from pymc_fiducial.factors.rotation import Criterion, rotate_draws, rotate_parameters
from pymc_fiducial.fits.debiased import fit_communalities
from pymc_fiducial.fits.fit import Fit, draw_labels, read_fit
from pymc_fiducial.model.parameters import Parameters
from pymc_fiducial.model.spec import ModelSpec
from pymc_fiducial.tables.criteria import read_criterion

_log = logging.getLogger("pymc.fiducial")


def rotate(
    idata: xr.DataTree,
    method: str = "quartimin",
    *,
    oblique: bool | None = None,
    kappa: float | None = None,
    epsilon: float | None = None,
    target: Any = None,
    model: pm.Model | None = None,
) -> xr.DataTree:
    """Rotate every draw of an exploratory fit, so that rotated loadings get intervals.

    The criterion applies to standardized loadings, without Kaiser normalization. The mean of the
    draws is rotated first, from many starts. Each draw starts from that solution, and so a factor
    means the same in all of them.

    Noise makes oblique factors look less correlated than they are. In a fiducial fit, each draw's
    axes are corrected for that, so that intervals keep their level. Every draw still describes
    the same model.

    Parameters
    ----------
    idata : DataTree
        A fiducial or Bayesian fit of an exploratory model. It is left as it is.
    method : {"quartimin", "varimax", "cf_varimax", "crawford_ferguson", "geomin", "target"}
        Quartimin is the default of direct oblimin.
    oblique : bool, optional
        Whether the factors may correlate. By default they may, except under varimax.
    kappa : float
        For ``"crawford_ferguson"``: from 0 (quartimin) to 1 (factor parsimony).
    epsilon : float, default 0.01
        For ``"geomin"``: added to each squared loading.
    target : mapping, DataFrame or array
        For ``"target"``: items by factors, with NaN where a loading is left open. A mapping from
        each factor to its items aims their other loadings at zero. Labels name the new factors.
    model : pymc.Model, optional
        The model that was sampled, if it is not from one of this package's builders.

    Returns
    -------
    DataTree
        Its ``posterior`` has ``loading``, ``correlation`` and ``communality``, beside
        ``intercept`` and the rotated ``slope`` and, if it was stored, ``ability``. The variables of
        groups and covariates turn with them. Unless a target says otherwise, factors are ordered
        by their sums of squared loadings, and the loadings of each have a positive sum.
    """
    fit = read_fit(idata, model)
    check_rotatable(fit.design.spec)
    labels, listed = fit.design.spec.labels, fit.design.whole.spec.labels.items
    criterion, factors = read_criterion(
        labels, method, oblique, listed, kappa=kappa, epsilon=epsilon, target=target
    )
    draws, converged = rotated_draws(fit, criterion)
    if converged < 0.99:
        _log.warning(
            "The rotation did not converge in %.0f%% of the draws, as happens with more factors "
            "than the data support. See the notes of pf.summary, and try fewer factors.",
            100 * (1 - converged),
        )
    posterior = _posterior(fit, draws, factors)
    source = idata["posterior"]
    posterior.coords.update({dim: source[dim] for dim in DRAW_DIMS if dim in source.coords})
    result = idata.copy()
    result["posterior"] = posterior.assign_attrs(source.attrs, rotation=method)
    return result


def check_rotatable(spec: ModelSpec) -> None:
    """Refuse a model whose zeros mean something; a triangle of them only fixes the axes."""
    if spec.n_factors == 0:
        raise ValueError("A logistic regression has no factors to rotate.")
    zeros = np.sort(np.sum(~spec.map.free, axis=0))
    if zeros.any() and spec.population.free_groups.any() and not spec.population.full_covariance:
        raise ValueError(
            "The factors of this model are uncorrelated in every group, which a rotation would "
            "undo. Read it with pf.loading_table, or fit pf.exploratory."
        )
    if spec.map.tied.any() or spec.map.fixed_slopes.any() or (zeros > np.arange(len(zeros))).any():
        raise ValueError(
            "Only an exploratory fit can be rotated: this model fixes or ties slopes, and a "
            "rotation would undo that. Read it with pf.loading_table, or fit pf.exploratory."
        )


def rotated_draws(fit: Fit, criterion: Criterion) -> tuple[Parameters, float]:
    """Return a fit's rotated draws, and the share of them in which the rotation converged."""
    # The factors of a fit that was rotated before correlate, and must be made orthogonal first.
    draws, root = fit.draws, np.linalg.cholesky(fit.draws.correlation)
    loadings = np.concatenate(fit.design.spec.loadings(draws) @ root)
    matrices, converged = rotate_draws(loadings, criterion, debias=fit.kind == "fiducial")
    rotated = rotate_parameters(draws, np.linalg.inv(root).mT @ matrices.reshape(root.shape))
    # Constant entries are made exact, so that rounding errors do not pass for draws.
    identity = np.eye(root.shape[-1])
    free = (identity == 0) & criterion.oblique
    correlation = np.where(free, rotated.correlation, identity)
    return rotated._replace(correlation=correlation), float(converged.mean())


def _posterior(fit: Fit, draws: Parameters, factors: tuple[Hashable, ...]) -> xr.Dataset:
    """Label draws as the model builders do."""
    spec = fit.design.spec
    by_category = spec.ordinal or draws.category_slopes is not None
    slopes = np.where(spec.items_with("nominal")[:, None], np.nan, draws.slopes)
    variables: dict[str, tuple[tuple[str, ...], Floats]] = {
        "intercept": (("item", "threshold"), draws.intercepts)
        if by_category
        else (("item",), draws.intercepts[..., 0]),
        "slope": (("item", "factor"), slopes),
        "loading": (("item", "factor"), spec.loadings(draws)),
        "correlation": (("factor", "factor_bis"), draws.correlation),
        "communality": (("item",), fit_communalities(fit)),
    }
    if draws.guesses is not None:
        variables["guessing"] = ("item",), np.nan_to_num(special.expit(draws.guesses))
    if draws.category_slopes is not None:
        variables["category_slope"] = ("item", "threshold", "factor"), draws.category_slopes
    for name, values in population_draws(spec.population, draws).items():
        variables[name] = population_dims(spec.population)[name], values
    if draws.abilities is not None:
        variables["ability"] = ("person", "factor"), draws.abilities
    posterior = xr.Dataset(
        {name: ((*DRAW_DIMS, *dims), x) for name, (dims, x) in variables.items()}
    )
    labels = draw_labels(fit.design) | {"factor": factors, "factor_bis": factors}
    return posterior.assign_coords(
        {dim: list(labels[dim]) for dim in labels if dim in posterior.dims}
    )
