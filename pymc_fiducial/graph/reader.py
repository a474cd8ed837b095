"""Reading a PyMC model by what its graph computes.

The graph is run three ways, never compiled. On positions, to find the logit behind each
probability (`link`). On polynomials, to express the logits in the free variables (`tracing`), from
which follow the persons and items (`crossing`, `persons`), the parameters (`items`, `ties`,
`regression`), the way back to the variables (`equations`, `spares`) and their supports (`bounds`).
And on random numbers, to check all this against the model's own probabilities (`verification`).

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
from pymc_fiducial.graph.bambi import inner_model
from pymc_fiducial.graph.bounds import read_bounds
from pymc_fiducial.graph.coords import element_label
from pymc_fiducial.graph.correlation import held_correlations
from pymc_fiducial.graph.declared import read_declared
from pymc_fiducial.graph.description import describe
from pymc_fiducial.graph.equations import Placement, Sums
from pymc_fiducial.graph.errors import UnsupportedModelError, quoted
from pymc_fiducial.graph.evaluate import sources
from pymc_fiducial.graph.items import ItemModel
from pymc_fiducial.graph.outcomes import LIKELIHOODS
from pymc_fiducial.graph.polynomial import unknowns_in
from pymc_fiducial.graph.pymc_internals import view_of
from pymc_fiducial.graph.recognition import recognise
from pymc_fiducial.graph.regression import Regression
from pymc_fiducial.graph.spares import find_gauge
from pymc_fiducial.graph.tracing import Tracer
from pymc_fiducial.graph.translation import Reading
from pymc_fiducial.graph.variables import FreeVariable, ancestry, random_point
from pymc_fiducial.graph.verification import check_reading
from pymc_fiducial.model.design import Design
from pymc_fiducial.model.families import PartialCredit
from pymc_fiducial.model.identification import check_design


def check_one_population(model: pm.Model, design: Design) -> None:
    """Check the forms of a user's own model before fitting it. A builder has checked its own."""
    switch = model.named_vars.get("check_forms")
    if design.spec.labels.terms:  # its items are rows of predictors, or a sample
        return
    if not declared_abilities(model.named_vars) and (switch is None or np.all(switch.get_value())):
        check_forms(
            design,
            "This model gives all persons one law. To give each form's persons their own, use a "
            "builder: pf.two_pl(responses, by=pf.find_forms(responses)), with a table of persons "
            "by items such as pf.from_long makes. If chance and earlier answers alone chose the "
            'forms, add pm.Data("check_forms", False) to the model.',
        )


def read_model(
    model: pm.Model, *, ability: str | Sequence[str] | None = None, part: Sequence[Variable] = ()
) -> Reading:
    """Read a model's design from its graph, or refuse the model.

    Parameters
    ----------
    model : pymc.Model or bambi.Model
        An item response model or a logistic regression. It is left unchanged.
    ability : str or sequence of str, optional
        The variable that holds the abilities, where the model leaves this open.
    part : sequence of variables
        Random variables in the part of the model to read, if it has unrelated parts.

    Returns
    -------
    Reading
        The design, and the way between its parameters and the model's variables.

    Raises
    ------
    ValueError
        If the method does not cover the model or its data. The message names the obstacle.
    """
    whole, rng = inner_model(model), np.random.default_rng(0)
    if not isinstance(whole, pm.Model):
        raise TypeError(f"Expected a PyMC or Bambi model, not {type(model).__name__}.")
    names = [ability] if isinstance(ability, str) else list(ability or ())
    names = names or [str(rv.name) for rv in whole.free_RVs if hasattr(rv.tag, "ability")]
    model = _connected_part(whole, [*part, *(whole[x] for x in names if x in whole.named_vars)])
    if (name := declared_abilities(model.named_vars)) and names in ([], [name]):
        found = read_declared(model, name, rng)
    else:
        found = recognise(model, names, rng)
    structure, abilities, equations, tracer, variables, outcomes, matrices = found
    design = structure.design
    if abilities is not None:
        _refuse_single_responses(design, abilities)
        check_design(design)
    spec = replace(design.spec, bounds=read_bounds(design.spec, equations, tracer, rng))
    design = replace(design, spec=spec)
    if abilities is None:
        check_design(design)  # bounds can undo a separation
    elements = {v: equations.locate(tracer.numbers[v]) for v in tracer.unconstrained}
    values = elements | {
        v: equations.locate(x) for v, x in tracer.unconstrained.items() if v.transformed
    }
    _refuse_unused(model, tracer, structure, values)
    claimed = {*elements, *matrices, *((*abilities.axes, *abilities.law) if abilities else ())}
    imputed, rvs = [x for x in outcomes if x.values is None], set(model.basic_RVs)
    chosen = next(iter(abilities.axes)) if abilities and not spec.map.random.any() else None
    reading = Reading(
        model=whole,
        structure=replace(structure, design=design),
        equations=equations,
        elements=elements,
        values=values,
        abilities=abilities,
        moments=Sums.of(abilities.means + abilities.scales if abilities else [], equations.slots),
        matrices=matrices,
        hyperparameters=_hyperparameters(variables, claimed),
        imputed=imputed,
        data=_shared_data(model),
        ability_names=_ability_names(model, abilities, [x.rv for x in imputed]),
        ability_index=whole.free_RVs.index(chosen.rv) if chosen else -1,
        left_out=[rv for rv in whole.basic_RVs if rv not in rvs],
    )
    check_reading(model, reading, outcomes, variables, rng)
    if equations.spares:
        point = random_point(variables, rng, 0.1) | held_correlations(matrices)
        reading = replace(reading, gauge=find_gauge(model, reading, variables, tracer, point))
    return replace(reading, description=describe(reading))


def _connected_part(model: pm.Model, seeds: list[Variable]) -> pm.Model:
    """View all that is linked to the `seeds`, or by default to any categorical responses."""
    rvs = set(model.basic_RVs)
    families = {
        x: {x, *sources(x.owner.inputs if x.owner else [], rvs)} for x in (*rvs, *model.potentials)
    }
    kept = set(sources(seeds, rvs))
    kept = kept or {rv for rv in model.observed_RVs if type(rv.owner.op) in LIKELIHOODS}
    while more := set().union(*(x for x in families.values() if x & kept)) - kept:
        kept |= more
    if not kept or len(kept) == len(families):
        return model
    parts = {
        name: [x for x in getattr(model, name) if x in kept]
        for name in ("free_RVs", "observed_RVs", "potentials")
    }
    derived = [x for x in model.deterministics if set(sources([x], rvs)) <= kept]
    return view_of(model, deterministics=derived, **parts)


def _refuse_single_responses(design: Design, abilities: Abilities) -> None:
    if (
        design.spec.labels.terms
        and design.spec.map.free.any()
        and design.responses.answered.max() < 2
    ):
        raise ValueError(
            f"Each level of {quoted(v.name for v in abilities.axes)} has one response, so the data "
            "say nothing of its scale. Remove this effect."
        )


def _refuse_unused(
    model: pm.Model,
    tracer: Tracer,
    structure: ItemModel | Regression,
    values: dict[FreeVariable, Placement],
) -> None:
    """Refuse elements that no response depends on, unless a mask or a softmax removes them."""
    spec = structure.design.spec
    in_slopes = np.unique(spec.map.weights[spec.map.entries.slopes.ravel()].indices)
    slopes = unknowns_in(*(structure.parameters[k] for k in in_slopes))
    maskable = [] if spec.map.free.all() else tracer.owners(slopes)
    for variable, placement in values.items():
        if placement.has_gaps and variable not in maskable:
            shape, positions, _ = placement
            unused = np.setdiff1d(np.arange(prod(shape)), positions)
            first_steps = np.array_equal(unused, np.arange(0, prod(shape), (1, *shape)[-1]))
            if first_steps and len(positions) and PartialCredit() in spec.families:
                continue
            names = quoted(element_label(model, variable, k) for k in unused)
            raise ValueError(
                f"No response depends on {names}, as with an item that nobody answered or a "
                "rank-deficient design with a column of zeros. Remove these from the model."
            )


def _hyperparameters(
    variables: dict[Variable, FreeVariable], claimed: set[FreeVariable]
) -> list[FreeVariable]:
    """List the variables above the claimed ones, and refuse any that hang below them."""
    above = ancestry(claimed, variables)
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
