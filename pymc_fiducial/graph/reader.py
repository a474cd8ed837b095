"""Reading a PyMC model by what its graph computes.

The graph is run three ways, never compiled. On positions, to find the logit behind each
probability (`link`). On polynomials, to express the logits in the free variables (`tracing`), from
which follow the persons and items (`crossing`), the parameters (`items`, `regression`), the way
back to the variables (`equations`) and their supports (`bounds`). And on random numbers, to check
all this against the model's own probabilities (`verification`).

A builder's model declares its design (`declared`), and needs only the last three steps.
"""

from collections.abc import Sequence
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np
import pymc as pm
from pytensor.compile import SharedVariable
from pytensor.graph.basic import Variable
from pytensor.graph.traversal import graph_inputs
from pytensor.tensor import TensorType

from pymc_fiducial.data.saved import declared_abilities
from pymc_fiducial.factors.form_gaps import check_forms
from pymc_fiducial.graph.abilities import Abilities
from pymc_fiducial.graph.bounds import read_bounds
from pymc_fiducial.graph.coords import element_label
from pymc_fiducial.graph.declared import read_declared
from pymc_fiducial.graph.description import describe
from pymc_fiducial.graph.equations import Sums
from pymc_fiducial.graph.errors import UnsupportedModelError, quoted
from pymc_fiducial.graph.evaluate import sources
from pymc_fiducial.graph.items import ItemModel
from pymc_fiducial.graph.polynomial import unknowns_in
from pymc_fiducial.graph.recognition import (
    check_model,
    recognise,
    trace_model,
)
from pymc_fiducial.graph.regression import Regression
from pymc_fiducial.graph.tracing import Tracer
from pymc_fiducial.graph.translation import Imputed, Placement, Reading
from pymc_fiducial.graph.variables import FreeVariable, ancestry
from pymc_fiducial.graph.verification import check_reading
from pymc_fiducial.model.design import Design
from pymc_fiducial.model.identification import check_design


def check_one_population(model: pm.Model, design: Design) -> None:
    """Check the forms of a user's own model before fitting it. A builder has checked its own."""
    switch = model.named_vars.get("check_forms")
    if not declared_abilities(model.named_vars) and (switch is None or np.all(switch.get_value())):
        check_forms(
            design,
            "This model gives all persons one law. To give each form's persons their own, use a "
            "builder: pf.two_pl(responses, by=pf.find_forms(responses)), with a table of persons "
            "by items such as pf.from_long makes. If chance and earlier answers alone chose the "
            'forms, add pm.Data("check_forms", False) to the model.',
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
    check_model(model)
    if (name := declared_abilities(model.named_vars)) and ability in (None, name):
        found = read_declared(model, name, rng)
    else:
        found = recognise(trace_model(model, ability, rng), named=ability is not None)
    structure, abilities, equations, tracer, variables, outcomes = found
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
    _refuse_unused(model, tracer, structure, values)
    hyperparameters = _hyperparameters(variables, abilities, elements)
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
        data=_shared_data(model),
    )
    check_reading(model, reading, outcomes, variables, rng)
    return reading


def _refuse_unused(
    model: pm.Model,
    tracer: Tracer,
    structure: ItemModel | Regression,
    values: dict[FreeVariable, Placement],
) -> None:
    """Refuse elements that no response depends on, unless a mask removes them from the slopes."""
    n_intercepts = int(structure.design.spec.map.free_intercepts.sum())
    slopes = unknowns_in(*structure.parameters[n_intercepts:])
    maskable = [] if structure.design.spec.map.free.all() else tracer.owners(slopes)
    for variable, (shape, positions, _) in values.items():
        if len(positions) < prod(shape) and variable not in maskable:
            unused = np.setdiff1d(np.arange(prod(shape)), positions)
            names = quoted(element_label(model, variable, k) for k in unused)
            raise ValueError(
                f"No response depends on {names}, as with an item that nobody answered or a "
                "rank-deficient design with a column of zeros. Remove these from the model."
            )


def _hyperparameters(
    variables: dict[Variable, FreeVariable],
    abilities: Abilities | None,
    elements: dict[FreeVariable, Placement],
) -> list[FreeVariable]:
    """List the variables above the item variables, and refuse any that have no part at all."""
    claimed = {*elements, *((*abilities.axes, *abilities.law) if abilities else ())}
    above = ancestry(elements, variables)
    others = [variable for variable in variables.values() if variable not in claimed]
    if further := [variable.name for variable in others if variable not in above]:
        raise UnsupportedModelError(
            f"The responses do not depend on the free variable {quoted(further)}, so the method "
            "has no draw for it. Remove it, or add it afterwards for predictive sampling."
        )
    return others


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
