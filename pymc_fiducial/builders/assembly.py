"""Writing a design as a PyMC model.

Sizes and indices are data, never constants, so that PyTensor's disk cache serves every data set.
"""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from pymc_fiducial.array_types import Bools, Ints
from pymc_fiducial.builders.abilities import add_abilities
from pymc_fiducial.builders.descending import descending
from pymc_fiducial.builders.priors import Priors, item_prior, lkj_eta, prior_limits
from pymc_fiducial.data import saved
from pymc_fiducial.data.labels import as_text, distinct
from pymc_fiducial.graph.items import cutpoint_index
from pymc_fiducial.model.design import Design
from pymc_fiducial.model.spec import ModelSpec


def assemble(design: Design, ordinal: bool, priors: Priors) -> pm.Model:
    """Return the model of a checked design, with all that a saved fit needs among its data."""
    spec = design.spec
    with pm.Model(coords=saved.coordinates(design), model=None) as model:
        _register(saved.constants(design))
        if ordinal:
            model.add_coord("threshold", spec.labels.categories[1:])
        intercept = (_ordered_intercepts if ordinal else _intercepts)(spec, priors)
        slope, ability = _slopes(spec, priors), add_abilities(design, lkj_eta(priors))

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


def _intercepts(spec: ModelSpec, priors: Priors) -> TensorVariable:
    return _partly_free(priors, "intercept", ("item",), spec.map.free_intercepts)


def _slopes(spec: ModelSpec, priors: Priors) -> TensorVariable:
    if spec.map.common_slope:
        return _item_variable(priors, "slope", (), spec.map.free)
    dims = ("item", "factor") if spec.n_factors > 1 else ("item",)
    return _partly_free(priors, "slope", dims, spec.map.free)


def _partly_free(priors: Priors, role: str, dims: tuple[str, ...], free: Bools) -> TensorVariable:
    """Add a variable whose entries are `free`, or else the bank's or zero."""
    if free.all():
        return _item_variable(priors, role, dims, free)
    mask, own = free.reshape(free.shape[: len(dims)]), []
    if free.any():
        entries = _entries(mask, dims, "item_factor" if len(dims) > 1 else "free_item")
        own = [_item_variable(priors, role, entries, free, f"free_{role}")]
    parts, places = _with_bank(role, own, mask)
    index = pm.Data(f"{role}_index", places, dims=dims)
    return pm.Deterministic(role, pt.concatenate([*parts, [0.0]])[index], dims=dims)


def _ordered_intercepts(spec: ModelSpec, priors: Priors) -> TensorVariable:
    """Return (item, threshold) intercepts that give unchosen categories no probability."""
    dims, free, own = ("item", "threshold"), spec.map.free_intercepts, []
    ranks = np.cumsum(free, axis=1) - 1
    if free.all():
        return _descending_variable(priors, "intercept", dims, ranks)
    if free.any():
        entries = _entries(free, dims, "item_threshold")
        own = [_descending_variable(priors, "free_intercept", entries, ranks[free])]
    parts, places = _with_bank("intercept", own, free)
    index = pm.Data("intercept_index", np.where(spec.thresholds, places, -1), dims=dims)
    pm.Deterministic("intercept", pt.concatenate([*parts, [np.nan]])[index], dims=dims)
    filled = np.r_[places[spec.thresholds], -2, -1][cutpoint_index(spec)]
    return pt.concatenate([*parts, [np.inf, -np.inf]])[pm.Data("cutpoint_index", filled, dims=dims)]


def _with_bank(
    role: str, own: list[TensorVariable], free: Bools
) -> tuple[list[TensorVariable], Ints]:
    """List the vectors of free and of a bank's values, and each entry's place in them, or -1."""
    places = free.cumsum().reshape(free.shape) - 1
    if (fixed := pm.modelcontext(None).named_vars.get(f"fixed_{role}")) is None:
        return own, np.where(free, places, -1)
    fixed = fixed[:, 1:] if role == "intercept" else fixed
    others = free.sum() + np.arange(free.size).reshape(free.shape)
    return [*own, fixed.ravel()], np.where(free, places, others)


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


def _entries(mask: Bools, dims: tuple[str, ...], name: str) -> tuple[str]:
    """Add a dimension that lists the marked entries of an array, and return it."""
    model = pm.modelcontext(None)
    axes = (
        [model.coords[dim][k] for k in at] for dim, at in zip(dims, mask.nonzero(), strict=True)
    )
    model.add_coord(name, distinct(list(map(as_text, zip(*axes, strict=True)))))
    return (name,)
