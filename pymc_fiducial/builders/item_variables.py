"""The item parameters of a builder's model.

A variable is random itself where all of its entries are free. Otherwise it picks them from a
shorter random one, a bank's values and constants, by an index that is data.
"""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from pymc_fiducial.array_types import Bools, Ints
from pymc_fiducial.builders.descending import descending
from pymc_fiducial.builders.priors import Priors, item_prior, prior_limits
from pymc_fiducial.data import saved
from pymc_fiducial.data.labels import as_text, distinct
from pymc_fiducial.model.spec import ModelSpec

type Dims = tuple[str, ...]


def register(arrays: saved.Arrays) -> None:
    """Add arrays to the current model's data."""
    for name, (value, dims) in arrays.items():
        pm.Data(name, value, dims=dims or None)


def intercepts(spec: ModelSpec, priors: Priors, ordinal: bool) -> TensorVariable:
    """Add the (item,) or, if `ordinal`, (item, threshold) ``intercept``; return it with no NaN.

    In their place, a cumulative item has values that give the category no probability.
    """
    if not ordinal:
        return _variable(priors, "intercept", ("item",), spec.map.intercepts, _fixed("intercept"))
    pm.modelcontext(None).add_coord("threshold", spec.labels.categories[1:])
    dims, falling = ("item", "threshold"), spec.items_with("descending")[:, None]
    rated = spec.thresholds & spec.located[:, None]
    free, parts = spec.map.free_intercepts & ~rated, []
    ranks = (np.cumsum(free, axis=1) - 1) * falling
    if free.all():
        return _unrestricted(priors, "intercept", dims, ranks)
    if free.any():
        entries = _entries(free, dims, "item_threshold")
        parts.append(_unrestricted(priors, "free_intercept", entries, ranks[free]))
    places = free.sum() + rated.sum() + np.arange(free.size).reshape(free.shape)
    places[free], places[rated] = np.arange(free.sum()), free.sum() + np.arange(rated.sum())
    if rated.any():
        parts.append(_rated_intercepts(spec, priors).ravel())
    parts += _fixed("intercept")
    places = np.where(spec.thresholds, places, -1)
    index = pm.Data("intercept_index", places, dims=dims)
    pm.Deterministic("intercept", pt.concatenate([*parts, [np.nan]])[index], dims=dims)
    cumulative = falling | spec.items_with("guessed")[:, None]
    filled = np.where(cumulative, spec.cutpoints(places), np.where(spec.thresholds, places, -3))
    index = pm.Data("cutpoint_index", filled, dims=dims)
    return pt.concatenate([*parts, [0.0, np.inf, -np.inf]])[index]


def _rated_intercepts(spec: ModelSpec, priors: Priors) -> TensorVariable:
    """Add each ``location``, and the ``step`` values around it, which add up to zero."""
    first = int(spec.located.argmax())
    steps = spec.thresholds[first]
    location = _unrestricted(priors, "location", _entries(spec.located, ("item",), "rated_item"))
    dims = _entries(steps, ("threshold",), "step_threshold")
    if not spec.map.ties.intercepts[first].any():
        step = pm.Data("fixed_step", spec.map.fixed_intercepts[first, steps], dims=dims)
    else:
        inner = steps & (steps.cumsum() < steps.sum())
        free = _unrestricted(priors, "free_step", _entries(inner, ("threshold",), "free_threshold"))
        step = pm.Deterministic("step", pt.concatenate([free, -free.sum()[None]]), dims=dims)
    return location[:, None] + step


def slopes(spec: ModelSpec, priors: Priors) -> TensorVariable | None:
    """Add ``slope``, which is NaN for nominal items, unless there are no others."""
    dims, nominal = ("item", "factor")[: 1 + (spec.n_factors > 1)], spec.items_with("nominal")
    if nominal.all():
        return None
    if spec.map.common_slope:
        return _random(priors, "slope", "slope", (), spec.map.slopes * 0)
    numbers = np.where(nominal[:, None], -2, spec.map.slopes)
    return _variable(priors, "slope", dims, numbers, _fixed("slope"))


def category_slopes(spec: ModelSpec, priors: Priors) -> TensorVariable | None:
    """Add ``category_slope`` if any item is nominal. It is NaN for the other items."""
    if not spec.map.fixed.category_slopes.size:
        return None
    dims = ("item", "threshold", "factor")[: 2 + (spec.n_factors > 1)]
    absent = np.isnan(spec.map.fixed.category_slopes)
    numbers = np.where(absent, -2, spec.map.leading.category_slopes)
    return _variable(priors, "category_slope", dims, numbers, _fixed("category_slope"))


def guessing(spec: ModelSpec, priors: Priors) -> TensorVariable | None:
    """Add ``guessing`` if any item has it. It is 0 for the other items."""
    numbers, logits = spec.map.leading.guesses, _fixed("guessing_logit")
    if not numbers.size:
        return None
    if spec.map.ties.guesses.all():
        return _random(priors, "guessing", "guessing", (), numbers * 0)
    fixed = [pt.where(pt.isinf(x), 0.0, pt.sigmoid(x)) for x in logits]
    return _variable(priors, "guessing", ("item",), numbers, fixed)


def _fixed(name: str) -> list[TensorVariable]:
    """List the vector of a variable's fixed values, if the model's data have one."""
    model = pm.modelcontext(None)
    if (fixed := model.named_vars.get(f"fixed_{name}")) is None:
        return []
    by_category = "category" in model.named_vars_to_dims[fixed.name]
    return [(fixed[:, 1:] if by_category else fixed).ravel()]


def _variable(
    priors: Priors, name: str, dims: Dims, numbers: Ints, fixed: list[TensorVariable]
) -> TensorVariable:
    """Add a variable from its entries' parameter `numbers`: -1 is `fixed` or 0, and -2 is NaN."""
    role, free = name.removeprefix("category_"), numbers >= 0
    _, firsts, own = np.unique(numbers[free], return_index=True, return_inverse=True)
    places = np.where(numbers == -2, -2, -1)
    places[free] = own
    if len(firsts) == free.size:
        return _random(priors, role, name, dims, places)
    parts, shape = [], free.shape[: len(dims)]
    if free.any():
        marks = np.isin(np.arange(free.size), np.flatnonzero(free)[firsts]).reshape(shape)
        label = "item_factor" if dims[1:] == ("factor",) else f"{name}_entry"
        parts = [_random(priors, role, f"free_{name}", _entries(marks, dims, label), places)]
    if fixed:
        places = np.where(
            places == -1, len(firsts) + np.arange(free.size).reshape(free.shape), places
        )
    index = pm.Data(f"{name}_index", places.reshape(shape), dims=dims)
    return pm.Deterministic(name, pt.concatenate([*parts, *fixed, [np.nan, 0.0]])[index], dims=dims)


def _random(priors: Priors, role: str, name: str, dims: Dims, places: Ints) -> TensorVariable:
    """Add a random variable whose elements go to these `places`, and save its prior's limits."""
    model, prior = pm.modelcontext(None), item_prior(priors, role, dims)
    limits = prior_limits(prior)
    if role == "guessing":
        if limits is None or (limits != [0, 1]).any():
            raise ValueError(
                "priors['guessing'] must range from 0 to 1, as pm.Beta.dist(5, 17) does."
            )
    elif limits is not None:
        if places.ndim > 2:
            raise ValueError(_whole_line("slopes of nominal items"))
        shape = [len(model.coords[dim]) for dim in dims]
        ends = np.broadcast_to(limits, (*shape, 2)).reshape(-1, 2)
        register(saved.bounds(role, np.vstack([ends, [[-np.inf, np.inf]] * 2])[places]))
    return model.register_rv(prior, name, dims=dims or None)


def _unrestricted(
    priors: Priors, name: str, dims: Dims, ranks: Ints | None = None
) -> TensorVariable:
    """Add intercepts or parts of them. Those with `ranks` above zero lie below the one before."""
    prior = item_prior(priors, "intercept", dims)
    if prior_limits(prior) is not None:
        raise ValueError(_whole_line("intercepts of graded items and the like"))
    if ranks is not None:
        prior = descending(prior, pm.Data("intercept_rank", ranks, dims=dims))
    return pm.modelcontext(None).register_rv(prior, name, dims=dims)


def _whole_line(subject: str) -> str:
    return (
        f"The {subject} need a prior on the whole real line, such as pm.Normal.dist(0, 3) or "
        "pm.StudentT.dist(4, sigma=3)."
    )


def _entries(mask: Bools, dims: Dims, name: str) -> tuple[str]:
    """Add a dimension that lists the marked entries of an array, and return it."""
    model = pm.modelcontext(None)
    axes = (
        [model.coords[dim][k] for k in at] for dim, at in zip(dims, mask.nonzero(), strict=True)
    )
    model.add_coord(name, distinct(list(map(as_text, zip(*axes, strict=True)))))
    return (name,)
