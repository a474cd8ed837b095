"""Writing a design as a PyMC model.

Sizes and indices are data, never constants, so that PyTensor's disk cache serves every data set.
"""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from pymc_fiducial.array_types import Bools, Ints
from pymc_fiducial.builders.descending import descending
from pymc_fiducial.builders.priors import Priors, item_prior, prior_limits
from pymc_fiducial.data import saved
from pymc_fiducial.data.labels import distinct
from pymc_fiducial.graph.items import cutpoint_index
from pymc_fiducial.graph.lkj import LKJRatios, symbolic_root
from pymc_fiducial.model.design import Design
from pymc_fiducial.model.spec import ModelSpec


def assemble(design: Design, ordinal: bool, priors: Priors) -> pm.Model:
    """Return the model of a checked design, with all that a saved fit needs among its data."""
    spec = design.spec
    with pm.Model(coords=saved.coordinates(design), model=None) as model:
        _register(saved.constants(design))
        if ordinal:
            model.add_coord("threshold", spec.labels.categories[1:])
            intercept = _ordered_intercepts(spec, priors)
        else:
            intercept = _item_variable(priors, "intercept", ("item",), spec.thresholds)
        slope, ability = _slopes(spec, priors), _abilities(spec)

        observed = design.responses.category.astype(np.int16)
        if saved.is_complete(design):
            dims: tuple[str, ...] = ("person", "item")
            observed = observed.reshape(design.n_persons, design.n_items)
            effect = ability[:, None] * slope if design.n_factors == 1 else ability @ slope.T
        else:
            dims = ("cell",)
            person, item = model["response_person"], model["response_item"]
            intercept = intercept[item]
            effect = ability[person] * (slope if spec.map.common_slope else slope[item])
            effect = effect if design.n_factors == 1 else effect.sum(axis=-1)
        data = pm.Data("observed_response", observed, dims=dims)
        if ordinal:
            pm.OrderedLogistic(
                "response", effect, -intercept, compute_p=False, observed=data, dims=dims
            )
        else:
            pm.Bernoulli("response", logit_p=intercept + effect, observed=data, dims=dims)
    return model


def _item_variable(
    priors: Priors, role: str, dims: tuple[str, ...], free: Bools, name: str | None = None
) -> TensorVariable:
    """Add the variable for the `free` intercepts or slopes, and save any limits of its prior."""
    model = pm.modelcontext(None)
    prior = item_prior(priors, role, dims)
    limits = prior_limits(prior)
    if limits is not None:
        shape = [len(model.coords[dim]) for dim in dims]
        bounds = np.tile([-np.inf, np.inf], (*free.shape, 1))
        bounds[free] = np.broadcast_to(limits, (*shape, 2)).reshape(-1, 2)
        _register(saved.bounds(role, bounds))
    return model.register_rv(prior, name or role, dims=dims or None)


def _register(arrays: saved.Arrays) -> None:
    for name, (value, dims) in arrays.items():
        pm.Data(name, value, dims=dims or None)


def _slopes(spec: ModelSpec, priors: Priors) -> TensorVariable:
    if spec.n_factors == 1:
        return _item_variable(
            priors, "slope", () if spec.map.common_slope else ("item",), spec.map.free
        )
    dims = ("item", "factor")
    if spec.map.free.all():
        return _item_variable(priors, "slope", dims, spec.map.free)
    free = _item_variable(
        priors,
        "slope",
        _entries(spec.map.free, dims, "item_factor"),
        spec.map.free,
        "free_slope",
    )
    index = pm.Data("slope_index", _numbered(spec.map.free), dims=dims)
    return pm.Deterministic("slope", pt.concatenate([free, [0.0]])[index], dims=dims)


def _abilities(spec: ModelSpec) -> TensorVariable:
    if not spec.population.correlated:
        return pm.Normal("ability", dims=("person", "factor") if spec.n_factors > 1 else "person")
    n, dims = spec.n_factors, ("factor", "factor_bis")
    pm.modelcontext(None).add_coord("factor_bis", spec.labels.factors)
    pairs = _entries(np.tri(n, k=-1, dtype=bool), dims, "factor_pair")
    root = symbolic_root(LKJRatios("correlation_ratio", n, spec.population.lkj_eta, dims=pairs), n)
    # Matrix products would have PyTensor look for a BLAS library, and warn without one.
    product = (root[:, None] * root).sum(axis=-1)
    pm.Deterministic("correlation", pt.where(np.eye(n, dtype=bool), 1.0, product), dims=dims)
    # With few items to a factor, NUTS mixes many times faster on independent abilities.
    whitened = pm.Normal("whitened_ability", dims=("person", "factor"))
    ability = (whitened[:, None] * root).sum(axis=-1)
    return pm.Deterministic("ability", ability, dims=("person", "factor"))


def _ordered_intercepts(spec: ModelSpec, priors: Priors) -> TensorVariable:
    """Return (item, threshold) intercepts that give unchosen categories no probability."""
    dims, exists = ("item", "threshold"), spec.thresholds
    ranks = np.cumsum(exists, axis=1) - 1
    if exists.all():
        return _descending_variable(priors, "intercept", dims, ranks)
    free = _descending_variable(
        priors, "free_intercept", _entries(exists, dims, "item_threshold"), ranks[exists]
    )
    index = _numbered(exists)
    padded = pt.concatenate([free, [np.nan]])[pm.Data("intercept_index", index, dims=dims)]
    pm.Deterministic("intercept", padded, dims=dims)
    filled = pm.Data("cutpoint_index", cutpoint_index(spec), dims=dims)
    return pt.concatenate([free, [np.inf, -np.inf]])[filled]


def _descending_variable(
    priors: Priors, name: str, dims: tuple[str, ...], ranks: Ints
) -> TensorVariable:
    prior = item_prior(priors, "intercept", dims)
    if prior_limits(prior) is not None:
        raise ValueError(
            "The intercepts of graded items need a prior on the whole real line, such as "
            "pm.Normal.dist(0, 3) or pm.StudentT.dist(4, sigma=3)."
        )
    variable = descending(prior, pm.Data("intercept_rank", ranks, dims=dims))
    return pm.modelcontext(None).register_rv(variable, name, dims=dims)


def _numbered(mask: Bools) -> Ints:
    """Count the marked entries row by row, and give all others the next number."""
    return np.where(mask, mask.cumsum().reshape(mask.shape) - 1, mask.sum())


def _entries(mask: Bools, dims: tuple[str, str], name: str) -> tuple[str]:
    """Add a dimension that lists the marked entries of a matrix, and return it."""
    model = pm.modelcontext(None)
    rows, columns = (model.coords[dim] for dim in dims)
    model.add_coord(name, distinct([f"{rows[j]}, {columns[k]}" for j, k in np.argwhere(mask)]))
    return (name,)
