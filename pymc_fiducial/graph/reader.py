"""Reading a PyMC model by what its graph computes.

The graph is run three ways, never compiled. On positions, to find the logit behind each
probability (`link`). On polynomials, to express the logits in the free variables (`tracing`),
from which follow the persons and items (`layout`), the parameters (`items`, `regression`), the
way back to the variables (`equations`) and their supports (`bounds`). And on random numbers, to
check all this against the model's own probabilities (`check`).
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Any

import numpy as np
import pymc as pm
from pytensor.compile import SharedVariable
from pytensor.graph.basic import Variable
from pytensor.graph.traversal import graph_inputs
from pytensor.tensor import TensorType

from pymc_fiducial.array_types import Ints
from pymc_fiducial.data.saved import is_built_rasch
from pymc_fiducial.graph.abilities import Abilities, read_abilities
from pymc_fiducial.graph.bounds import read_bounds
from pymc_fiducial.graph.coords import element_label
from pymc_fiducial.graph.correlation import held_correlations
from pymc_fiducial.graph.crossing import Layout, find_layout
from pymc_fiducial.graph.description import describe
from pymc_fiducial.graph.equations import Equations, Sums
from pymc_fiducial.graph.errors import UnsupportedModelError, quoted
from pymc_fiducial.graph.evaluate import sources
from pymc_fiducial.graph.hyperparameters import Hyperparameters
from pymc_fiducial.graph.items import ItemModel, read_items
from pymc_fiducial.graph.outcomes import (
    Likelihood,
    read_outcomes,
    response_variables,
    trace_likelihood,
)
from pymc_fiducial.graph.polynomial import unknowns_in
from pymc_fiducial.graph.regression import MOST_LEVELS, Regression, read_regression
from pymc_fiducial.graph.tracing import Tracer
from pymc_fiducial.graph.translation import Imputed, Placement, Reading
from pymc_fiducial.graph.variables import FreeVariable, ancestry, free_variables, random_point
from pymc_fiducial.graph.verification import check_reading
from pymc_fiducial.model.identification import check_design
from pymc_fiducial.model.stand_ins import with_stand_ins


@dataclass(frozen=True)
class TracedModel:
    """A model's logits as polynomials, and the persons and items in them."""

    model: pm.Model
    variables: dict[Variable, FreeVariable]
    in_logits: list[FreeVariable]
    tracer: Tracer
    likelihood: Likelihood
    layout: Layout | None

    @property
    def matrices(self) -> list[FreeVariable]:
        """The model's LKJ variables."""
        return [variable for variable in self.variables.values() if variable.is_lkj]

    def no_structure(self) -> UnsupportedModelError:
        """Make the error for logits of no known form."""
        return UnsupportedModelError(
            f"The logits, in {quoted(variable.name for variable in self.in_logits)}, are neither a "
            "logistic regression nor intercept + slope * ability with one person's abilities and "
            "one item's parameters. Not covered are slopes or intercepts that vary by person, "
            "covariates, items without their own intercept, ordinal regression, and abilities "
            "that are centred or pass through a function."
        )


def read_model(model: pm.Model, *, ability: str | Sequence[str] | None = None) -> Reading:
    """Read a model's design from its graph, or refuse the model.

    Parameters
    ----------
    model : pymc.Model
        An item response model or a logistic regression. It is left unchanged.
    ability : str or sequence of str, optional
        The free variable that holds the abilities, where the model leaves this open.

    Returns
    -------
    Reading
        The design, and the way between its parameters and the model's variables.

    Raises
    ------
    ValueError
        If the method does not cover the model or its data. The message names the obstacle.
    """
    rng = np.random.default_rng(0)
    traced = trace_model(model, ability, rng)
    structure, abilities, equations = _recognise(traced, named=ability is not None)
    tracer, outcomes = traced.tracer, traced.likelihood.outcomes
    design = structure.design
    if isinstance(structure, ItemModel):
        check_design(design)
        structure.check_thresholds()
    spec = replace(design.spec, bounds=read_bounds(design.spec, equations, tracer, rng))
    design = replace(design, spec=spec)
    structure = replace(structure, design=design)
    if isinstance(structure, Regression):
        check_design(design)  # bounds can undo a separation

    def place(numbers: Any) -> Placement:
        return Placement(numbers.shape, *equations.locate(numbers))

    elements = {variable: place(tracer.numbers[variable]) for variable in tracer.unconstrained}
    values = {
        v: place(x) if v.transformed else elements[v] for v, x in tracer.unconstrained.items()
    }
    _refuse_unused(traced, structure, values)
    hyperparameters = _hyperparameters(traced, abilities, elements)
    imputed = [x for x in outcomes if x.values is None]
    reading = Reading(
        design=design,
        description=describe(design, abilities, list(elements), hyperparameters),
        ability_names=_ability_names(model, abilities, [x.rv for x in imputed]),
        ability_index=model.free_RVs.index(next(iter(abilities.axes)).rv) if abilities else -1,
        structure=structure,
        equations=equations,
        elements=elements,
        values=values,
        abilities=abilities,
        moments=Sums(abilities.means + abilities.scales if abilities else [], equations.slots),
        imputed=[
            Imputed(model.rvs_to_values[x.rv].name, x.link.shape, x.rv.type.dtype, x.rows, x.trials)
            for x in imputed
        ],
        hyperparameters=None,
        data=_shared_data(model),
    )
    check_reading(reading, outcomes, traced.variables, rng)
    if hyperparameters:
        used = _informed(reading, traced, rng)
        reading = replace(reading, hyperparameters=Hyperparameters(model, hyperparameters, used))
    return reading


def trace_model(
    model: pm.Model, ability: str | Sequence[str] | None, rng: np.random.Generator
) -> TracedModel:
    """Trace a model's logits, and find its abilities."""
    if not isinstance(model, pm.Model):
        raise TypeError(
            f"Expected a pymc.Model, not {type(model).__name__}. For a Bambi model, call "
            "`model.build()` and pass `model.backend.model`."
        )
    responses = response_variables(model)
    variables = free_variables(model, rng)
    outcomes = read_outcomes(model, responses, random_point(variables, rng))
    reached = set(sources([x for outcome in outcomes for x in outcome.link.arguments], variables))
    in_logits = [variable for variable in variables.values() if variable.rv in reached]
    tracer = Tracer(variables.values(), held_correlations(variables.values()), rng)
    likelihood = trace_likelihood(outcomes, tracer)
    names = [ability] if isinstance(ability, str) else list(ability or ())
    if not names and is_built_rasch(model.named_vars):
        names = ["ability"]
    layout = find_layout(likelihood, [v for v in in_logits if not v.is_lkj], tracer, names)
    return TracedModel(model, variables, in_logits, tracer, likelihood, layout)


def _recognise(
    traced: TracedModel, named: bool
) -> tuple[ItemModel | Regression, Abilities | None, Equations]:
    """Read an item response model if there are abilities, and otherwise a regression."""
    model, layout, tracer = traced.model, traced.layout, traced.tracer
    refusal = None
    if layout is not None:
        try:
            abilities = read_abilities(layout, traced.in_logits, traced.matrices, tracer)
            items = read_items(model, layout, abilities, tracer)
            parents = {rv for variable in layout.axes for rv in variable.parents}
            variables = [v for v in tracer.numbers if v in traced.in_logits or v.rv in parents]
            _trace_transforms([v for v in variables if v not in layout.axes], tracer)
            return items, abilities, Equations(items.parameters, tracer)
        except UnsupportedModelError as error:
            # Two crossed predictors with few levels only look like persons and items.
            if named or layout.n_persons > MOST_LEVELS:
                raise
            refusal = error
    regression = None if named else read_regression(model, traced.likelihood, tracer)
    if regression is None:
        raise refusal or traced.no_structure()
    _trace_transforms([v for v in traced.in_logits if not v.is_lkj], tracer)
    return regression, None, Equations(regression.parameters, tracer)


def _trace_transforms(variables: list[FreeVariable], tracer: Tracer) -> None:
    tracer.unconstrained.clear()
    for variable in variables:
        if variable.hides_support:
            raise UnsupportedModelError(
                f"The support of `{variable.name}` ({variable.distribution}) cannot be read. Its "
                "prior is ignored anyway: use pm.Flat, pm.HalfFlat or pm.Uniform."
            )
        if learned := sources([variable.backward[1]], variable.parents):
            raise UnsupportedModelError(
                f"The support of `{variable.name}` depends on {quoted(x.name for x in learned)}, "
                "which would feed back into the items. Remove such hyperparameters with "
                "`model = pf.without_item_priors(model)`."
            )
        tracer.trace_transform(variable)


def _refuse_unused(
    traced: TracedModel, structure: ItemModel | Regression, values: dict[FreeVariable, Placement]
) -> None:
    """Refuse elements that no response depends on, unless a mask removes them from the slopes."""
    n_intercepts = int(structure.design.spec.map.free_intercepts.sum())
    slopes = unknowns_in(*structure.parameters[n_intercepts:])
    maskable = [] if structure.design.spec.map.free.all() else traced.tracer.owners(slopes)
    for variable, (shape, positions, _) in values.items():
        if len(positions) < prod(shape) and variable not in maskable:
            unused = np.setdiff1d(np.arange(prod(shape)), positions)
            names = quoted(element_label(traced.model, variable, k) for k in unused)
            raise ValueError(
                f"No response depends on {names}, as with an item that nobody answered or a "
                "rank-deficient design with a column of zeros. Remove these from the model."
            )


def _hyperparameters(
    traced: TracedModel, abilities: Abilities | None, elements: dict[FreeVariable, Placement]
) -> list[FreeVariable]:
    """List the variables above the item variables, and refuse any that have no part at all."""
    claimed = {*elements, *(abilities.axes if abilities else ())}
    if abilities and abilities.correlation:
        claimed.add(abilities.correlation.variable)
    above = ancestry(elements, traced.variables)
    others = [variable for variable in traced.variables.values() if variable not in claimed]
    if further := [variable.name for variable in others if variable not in above]:
        raise UnsupportedModelError(
            f"The responses do not depend on the free variable {quoted(further)}, so the method "
            "has no draw for it. Remove it, or add it afterwards for predictive sampling."
        )
    return others


def _informed(
    reading: Reading, traced: TracedModel, rng: np.random.Generator
) -> dict[FreeVariable, Ints]:
    """List the flat positions in each item variable, less those that only stand-ins fill."""
    design, point = reading.design, random_point(traced.variables, rng)
    twice = reading.parameters_at({rv: np.stack([x, x]) for rv, x in point.items()})
    packed = design.spec.pack(with_stand_ins(design, twice.select(~design.unbounded), rng))
    first, second = reading.equations.solve(packed[:, : len(reading.structure.parameters)].T).T
    steady = np.isclose(first, second, rtol=1e-9, atol=1e-9)
    return {v: positions[steady[slots]] for v, (_, positions, slots) in reading.elements.items()}


def _ability_names(
    model: pm.Model, abilities: Abilities | None, imputed: list[Variable]
) -> list[str]:
    rvs = [*(variable.rv for variable in abilities.axes), *imputed] if abilities else []
    leaves = set(model.basic_RVs)
    derived = [x for x in model.deterministics if set(sources([x], leaves)) & set(rvs)]
    return [str(x.name) for x in (*rvs, *derived)]


def _shared_data(model: pm.Model) -> dict[SharedVariable, Any]:
    observations = [model.rvs_to_values[rv] for rv in model.observed_RVs]
    return {
        x: np.array(x.get_value(borrow=True))
        for x in graph_inputs([*model.basic_RVs, *observations])
        if isinstance(x, SharedVariable) and isinstance(x.type, TensorType)
    }
