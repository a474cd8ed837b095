"""The abilities of a builder's model, and the variables of their groups and covariates."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from pymc_fiducial.data.labels import distinct
from pymc_fiducial.graph.lkj import LKJRatios, root_from_ratios
from pymc_fiducial.model.design import Design
from pymc_fiducial.model.population import Population

#: The priors' scales, for a mean, a log standard deviation and a standardized coefficient.
_MEAN, _LOG_SD, _COEFFICIENT = 3.0, 1.0, 2.5


def add_abilities(design: Design, eta: float) -> TensorVariable:
    """Add ``ability`` to the current model. Correlations have the LKJ shape `eta`."""
    model, population = pm.modelcontext(None), design.spec.population
    factors, n = design.spec.labels.factors, design.n_factors
    factor = ("factor",) if n > 1 else ()
    if population.is_standard and not population.correlated:
        return pm.Normal("ability", dims=("person", *factor))
    grouped, root = population.free_groups.any(), None
    if population.correlated or (grouped and population.full_covariance):
        model.add_coord("factor_bis", factors)
        pairs = [f"{factors[d]}, {factors[e]}" for d, e in np.argwhere(np.tri(n, k=-1))]
        model.add_coord("factor_pair", distinct(pairs))
    if population.correlated:
        ratios = LKJRatios("correlation_ratio", n, population.lkj_eta, dims="factor_pair")
        root = _root("correlation", ratios, n, ())
    mean = scale = None
    if grouped:
        mean, scale, root = _groups(population, eta, factor, root)
    # With few items to a factor, NUTS mixes many times faster on independent abilities.
    ability = pm.Normal("whitened_ability", dims=("person", *factor))
    if root is not None:
        ability = (ability[:, None] * root).sum(axis=-1)
    if mean is not None:
        ability = mean + scale * ability
    if (covariates := design.responses.covariates) is not None:
        dims, axes = ("covariate", *factor), (..., *[None] * len(factor))
        spread = pm.Data("covariate_sd", covariates.std(axis=0), dims="covariate")
        effect = pm.Normal("standardized_coefficient", 0.0, _COEFFICIENT, dims=dims)
        coefficient = pm.Deterministic("coefficient", effect / spread[axes], dims=dims)
        ability += (model["person_covariate"][axes] * coefficient).sum(axis=1)
    return pm.Deterministic("ability", ability, dims=("person", *factor))


def _groups(
    population: Population, eta: float, factor: tuple[str, ...], root: TensorVariable | None
) -> tuple[TensorVariable, TensorVariable, TensorVariable | None]:
    """Return each person's means, scales and Cholesky factor; `root` is the reference's."""
    model, free, n = pm.modelcontext(None), population.free_groups, population.n_factors
    model.add_coord("free_group", [model.coords["group"][g] for g in np.flatnonzero(free)])
    index = pm.Data("group_index", np.where(free, free.cumsum() - 1, -1), dims="group")
    group = model["person_group"] if "person_group" in model else np.zeros(1, int)

    def of_all(others: TensorVariable, reference: TensorVariable) -> TensorVariable:
        return pt.concatenate([others, reference[None]])[index]

    dims, one = ("group", *factor), pt.ones((n,) * len(factor))
    mean = pm.Normal("free_group_mean", 0.0, _MEAN, dims=("free_group", *factor))
    mean = pm.Deterministic("group_mean", of_all(mean, 0 * one), dims=dims)
    scale = pm.LogNormal("free_group_sd", 0.0, _LOG_SD, dims=("free_group", *factor))
    scale = pm.Deterministic("group_sd", of_all(scale, one), dims=dims)
    if population.full_covariance:
        ratios = LKJRatios("group_correlation_ratio", n, eta, dims=("free_group", "factor_pair"))
        own = pt.zeros(n * (n - 1) // 2) if root is None else model["correlation_ratio"]
        root = _root("group_correlation", of_all(ratios, own), n, ("group",))[group]
    return mean[group], scale[group], root


def _root(name: str, ratios: TensorVariable, n: int, dims: tuple[str, ...]) -> TensorVariable:
    """Add the correlation matrices that `ratios` stand for, and return their Cholesky factors."""
    root = root_from_ratios(ratios, n)
    # Matrix products would have PyTensor look for a BLAS library, and warn without one.
    product = (root[..., None, :] * root[..., None, :, :]).sum(axis=-1)
    matrices = pt.where(np.eye(n, dtype=bool), 1.0, product)
    pm.Deterministic(name, matrices, dims=(*dims, "factor", "factor_bis"))
    return root
