"""A copy of a model with flat item parameters."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.transforms import ChainedTransform, Interval, ZeroSumTransform, log
from pymc.model.fgraph import fgraph_from_model, model_free_rv, model_from_fgraph
from pymc.pytensorf import toposort_replace
from pytensor.graph.basic import Variable

from pymc_fiducial.graph.abilities import meets_abilities, read_abilities
from pymc_fiducial.graph.errors import UnsupportedModelError
from pymc_fiducial.graph.evaluate import sources
from pymc_fiducial.graph.items import read_items
from pymc_fiducial.graph.polynomial import Sum, unknowns_in
from pymc_fiducial.graph.pymc_internals import without_initial_values
from pymc_fiducial.graph.recognition import TracedModel, trace_model
from pymc_fiducial.graph.regression import MOST_LEVELS, read_regression
from pymc_fiducial.graph.variables import FreeVariable, Point, ancestry, random_point, support


def without_item_priors(model: pm.Model, *, ability: str | Sequence[str] | None = None) -> pm.Model:
    """Copy a model, with flat item parameters and no hyperparameters above them.

    Names, dimensions and supports stay. A hyperparameter that enters the logits, as in
    ``b = mu + sigma * z``, is held at 0 (a location) or 1 (a scale), so that ``b`` equals ``z``.
    So is a learned mean or scale of the abilities that free item parameters make redundant.

    Parameters
    ----------
    model : pymc.Model
        An item response model or a logistic regression. It is left unchanged.
    ability : str, optional
        The free variable that holds the abilities, where the model leaves this open.

    Returns
    -------
    pymc.Model

    Examples
    --------
    >>> with pf.without_item_priors(model):
    ...     fit = pm.sample(step=pf.FiducialStep())
    """
    rng = np.random.default_rng(0)
    traced = trace_model(model, ability, rng)
    flat, held = _sort_variables(traced)
    above = ancestry([*flat, *held], traced.variables)
    dropped = {v.rv for v in above if v not in flat and v not in traced.in_logits} | {
        v.rv for v in held
    }
    start: Point = {}
    for rv, variable in traced.variables.items():
        start[rv] = variable.constrain(np.zeros(variable.unconstrained_shape), start)
    points = [random_point(traced.variables, rng) for _ in range(2)]

    fgraph, copies = fgraph_from_model(without_initial_values(model))
    removed = {copies[rv] for rv in dropped}
    for derived in model.deterministics:
        inputs = set(sources([derived], set(model.basic_RVs)))
        if inputs and (inputs <= dropped or inputs & dropped - {v.rv for v in held}):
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


def _sort_variables(traced: TracedModel) -> tuple[list[FreeVariable], list[FreeVariable]]:
    """Return the variables to make flat, and those to hold constant."""
    layout, tracer = traced.layout, traced.tracer
    regression = None
    if layout is None:
        regression = read_regression(traced.model, traced.likelihood, tracer)
    elif layout.n_persons <= MOST_LEVELS:
        with suppress(UnsupportedModelError):  # a few persons are a random effect in a regression
            regression = read_regression(traced.model, traced.likelihood, tracer)
    lkj = [variable for variable in traced.in_logits if variable.is_lkj]
    if layout is None or (regression and _has_full_rank(regression.design.responses.predictors)):
        if regression is None:
            raise traced.no_structure()
        groups, held = [[total] for total in regression.parameters], lkj
    else:
        held = [matrix for matrix in lkj if not meets_abilities(matrix, layout)]
        in_logits = [variable for variable in traced.in_logits if variable not in held]
        abilities = read_abilities(layout, in_logits, traced.matrices, tracer)
        groups = read_items(traced.model, layout, abilities, tracer).by_item
    needed = _needed(groups, traced)
    present = tracer.owners(unknowns_in(*(total for group in groups for total in group)))
    return [v for v in present if v in needed], held + [v for v in present if v not in needed]


def _has_full_rank(predictors: np.ndarray | None) -> bool:
    return predictors is not None and np.linalg.matrix_rank(predictors) == predictors.shape[1]


def _needed(groups: list[list[Sum]], traced: TracedModel) -> set[FreeVariable]:
    """Find the variables that are no hyperparameters, given each item's parameters.

    These have an element that one item has to itself, or they make up a parameter that has no
    such element, as a common slope does.
    """
    tracer = traced.tracer
    uses = Counter(n for group in groups for n in tracer.elements(unknowns_in(*group)))
    own = {number for number, count in uses.items() if count == 1}
    needed = set(tracer.owners(own))
    zero_sum = [tracer.numbers[v] for v in needed if isinstance(v.transform, ZeroSumTransform)]
    deviations = {number for numbers in zero_sum for number in numbers.ravel().tolist()}
    shared: set[int] = set()
    for total in (total for group in groups for total in group):
        elements = tracer.elements(unknowns_in(total))
        if not elements & own:
            shared |= elements
        elif elements & deviations:  # deviations that sum to zero need their mean
            shared.update(*(p for p in total if not tracer.elements(p) & deviations))
    return needed | set(tracer.owners(shared))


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
