"""A copy of a model with flat item parameters."""

from collections.abc import Sequence

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.transforms import ChainedTransform, Interval, log
from pymc.model.fgraph import fgraph_from_model, model_free_rv, model_from_fgraph
from pymc.pytensorf import toposort_replace
from pytensor.graph.basic import Variable

from pymc_fiducial.graph.bambi import inner_model
from pymc_fiducial.graph.correlation import held_correlations
from pymc_fiducial.graph.evaluate import sources
from pymc_fiducial.graph.pymc_internals import view_of
from pymc_fiducial.graph.reader import read_model
from pymc_fiducial.graph.variables import (
    FreeVariable,
    Point,
    ancestry,
    free_variables,
    random_point,
    support,
)


def without_item_priors(model: pm.Model, *, ability: str | Sequence[str] | None = None) -> pm.Model:
    """Copy a model, with flat item parameters and no hyperparameters above them.

    The step needs this only where a hyperparameter sets a support. Names, dimensions and supports
    stay. In ``b = mu + sigma * z``, ``mu`` and ``sigma`` become constants. Random effects keep
    their law, and so do priors that set the origin or unit of the abilities.

    Parameters
    ----------
    model : pymc.Model
        An item response model or a logistic regression. It is left unchanged.
    ability : str, optional
        The variable that holds the abilities, where the model leaves this open. The copy
        remembers it.

    Returns
    -------
    pymc.Model

    Examples
    --------
    >>> with pf.without_item_priors(model):
    ...     fit = pm.sample(step=pf.FiducialStep())
    """
    model = inner_model(model)
    variables = free_variables(model, np.random.default_rng(0)).values()
    if limited := [v for v in variables if sources([v.backward[1]], v.parents)]:
        model = _flattened(model, limited, {})
    reading = read_model(model, ability=ability)
    kept = {*(reading.gauge.inputs if reading.gauge else ()), *reading.effects}
    table = reading.equations.solve(np.ones((len(reading.structure.parameters), 1)))
    values = {v.rv: placement.fill(table)[0] for v, placement in reading.elements.items()}
    values |= held_correlations(reading.matrices)
    held = {v: values[v.rv] for v in reading.held if v not in kept}
    copy = _flattened(model, [v for v in reading.elements if v not in {*kept, *held}], held)
    if reading.ability_index >= 0:
        copy[model.free_RVs[reading.ability_index].name].tag.ability = True
    return copy


def _flattened(model: pm.Model, flat: list[FreeVariable], held: Point) -> pm.Model:
    """Copy a model, making some variables flat and some constant, and dropping those above them."""
    rng = np.random.default_rng(0)
    variables = free_variables(model, rng)
    constant, gone = {v.rv for v in held}, {v.rv for v in (*flat, *held)}
    above = {v.rv for v in ancestry([*flat, *held], variables)} - gone
    others = [rv for rv in model.basic_RVs if rv not in above | gone]
    needed = sources([x for rv in others for x in rv.owner.inputs], set(model.basic_RVs))
    needed += [v.rv for v in ancestry([variables[rv] for rv in needed if rv in above], variables)]
    dropped = above - set(needed) | constant
    start: Point = {}
    for rv, variable in variables.items():
        start[rv] = variable.constrain(np.zeros(variable.unconstrained_shape), start)
    start |= {variable.rv: value for variable, value in held.items()}
    points = [random_point(variables, rng) for _ in range(2)]

    fgraph, copies = fgraph_from_model(view_of(model, rvs_to_initial_values={}))
    removed = {copies[rv] for rv in dropped}
    for derived in model.deterministics:
        inputs = set(sources([derived], set(model.basic_RVs)))
        if inputs and (inputs <= dropped or inputs & dropped - constant):
            removed.add(copies[derived])
    for position in reversed(range(len(fgraph.outputs))):
        if fgraph.outputs[position] in removed:
            fgraph.remove_output(position)
    replacements = [(copies[v.rv], _flat(v, copies[v.rv], points)) for v in flat]
    # A dropped variable can still lend its shape to another.
    replacements += [(copies[rv], pt.constant(start[rv], dtype=rv.dtype)) for rv in dropped]
    toposort_replace(fgraph, [x for x in replacements if x[0] in fgraph.variables], reverse=True)

    copy = model_from_fgraph(fgraph, mutate_fgraph=True)
    order = {name: position for position, name in enumerate(model.named_vars)}
    for rvs in (copy.free_RVs, copy.observed_RVs):  # items and factors are listed in this order
        rvs.sort(key=lambda rv: order[rv.name])
    for variable in flat:
        if variable.transform is not None and variable.transform.ndim_supp:
            copy.set_initval(copy[variable.name], start[variable.rv])
    return copy


def _flat(variable: FreeVariable, old: Variable, points: list[Point]) -> Variable:
    """Make a model variable like `old` that is flat on the same support."""
    (lower, upper), (other_lower, other_upper) = (support(variable.rv, x) for x in points)
    lower = np.where(lower == other_lower, lower, -np.inf)  # a learned limit is part of the prior
    upper = np.where(upper == other_upper, upper, np.inf)
    transforms = [variable.transform] if variable.transform else []
    if isinstance(variable.transform, ChainedTransform):
        transforms = list(variable.transform.transform_list)
    default = variable.default_transform
    if default is not None and default.ndim_supp == 0:
        transforms = [x for x in transforms if type(x) is not type(default)]

    if np.isinf(upper).all() and not lower.any():
        rv, transforms = pm.HalfFlat.dist(shape=variable.shape), [log, *transforms]
    else:
        rv = pm.Flat.dist(shape=variable.shape)
        limits = tuple(None if np.isinf(x).all() else pt.constant(x) for x in (lower, upper))
        if any(limit is not None for limit in limits):
            transforms.insert(0, Interval(bounds_fn=lambda *inputs: limits))
    transform = (
        ChainedTransform(transforms) if len(transforms) > 1 else next(iter(transforms), None)
    )
    name = variable.name if transform is None else f"{variable.name}_{transform.name}__"
    value = pt.TensorType(rv.dtype, variable.unconstrained_shape)(name)
    return model_free_rv(rv, value, transform, variable.name, *old.owner.op.dims)
