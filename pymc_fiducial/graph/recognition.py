"""Recognising a model that a user wrote, from its logits as polynomials."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pymc as pm
from pytensor.graph.basic import Variable

from pymc_fiducial.graph.abilities import Abilities, Law, read_abilities
from pymc_fiducial.graph.correlation import held_correlations
from pymc_fiducial.graph.crossing import without_persons
from pymc_fiducial.graph.equations import Equations
from pymc_fiducial.graph.errors import UnsupportedModelError, quoted
from pymc_fiducial.graph.evaluate import sources
from pymc_fiducial.graph.items import ItemModel, read_items
from pymc_fiducial.graph.outcomes import (
    Outcome,
    read_outcomes,
    response_variables,
    trace_likelihood,
)
from pymc_fiducial.graph.persons import MOST_LEVELS, find_persons
from pymc_fiducial.graph.polynomial import MOST_TERMS, unknowns_in
from pymc_fiducial.graph.population import PopulationVariables
from pymc_fiducial.graph.pymc_internals import LKJCholeskyCovRV
from pymc_fiducial.graph.regression import Regression, read_regression, regression_columns
from pymc_fiducial.graph.tracing import Tracer
from pymc_fiducial.graph.variables import FreeVariable, free_variables, random_point
from pymc_fiducial.model.families import CumulativeLogit


class Recognised(NamedTuple):
    """What a model is, in terms of its variables' unknowns."""

    structure: ItemModel | Regression
    abilities: Abilities | None
    equations: Equations
    tracer: Tracer
    variables: dict[Variable, FreeVariable]
    outcomes: list[Outcome]  #: those that were traced
    matrices: list[FreeVariable]  #: LKJ variables in the logits that are no abilities' correlations


def recognise(model: pm.Model, ability: Sequence[str], rng: np.random.Generator) -> Recognised:
    """Read an item response model if there are abilities, and otherwise a regression."""
    found = _recognise(model, ability, rng, [])
    # A Cholesky factor above non-centred items can be traced too, so that any fit can be read.
    if roots := [v.rv for v in found.matrices if isinstance(v.rv.owner.op, LKJCholeskyCovRV)]:
        with suppress(UnsupportedModelError):
            return _recognise(model, ability, rng, roots)
    return found


def _recognise(
    model: pm.Model, ability: Sequence[str], rng: np.random.Generator, traced: Sequence[Variable]
) -> Recognised:
    responses = response_variables(model)
    variables = free_variables(model, rng)
    outcomes = read_outcomes(model, responses, random_point(variables, rng))
    reached = set(sources([outcome.link.probabilities for outcome in outcomes], variables))
    in_logits = [variable for variable in variables.values() if variable.rv in reached]
    lkj = [
        variable for variable in variables.values() if variable.is_lkj and variable.rv not in traced
    ]
    tracer = Tracer(variables.values(), held_correlations(lkj), rng)
    likelihood = trace_likelihood(outcomes, tracer)
    plain = [variable for variable in in_logits if variable not in lkj]
    layout, effects = find_persons(model, likelihood, plain, tracer, ability)

    def finish(structure: ItemModel | Regression, abilities: Abilities | None) -> Recognised:
        own = [*abilities.axes, *abilities.law] if abilities else []
        present = tracer.owners(unknowns_in(*structure.parameters))
        trace_transforms([v for v in tracer.numbers if v in {*plain, *present} - {*own}], tracer)
        equations = Equations(structure.parameters, tracer)
        matrices = [v for v in in_logits if v in lkj and v not in own]
        return Recognised(structure, abilities, equations, tracer, variables, outcomes, matrices)

    refusal = UnsupportedModelError(
        f"The logits, in {quoted(variable.name for variable in in_logits)}, are neither a "
        f"regression with at most {MOST_TERMS:,} coefficients, nor intercept + slope * ability "
        "with one person's abilities in each. Not covered are slopes that vary by person, and "
        "abilities that are centred or pass through a function."
    )
    if layout is not None:
        try:
            law = read_abilities(model, layout, in_logits, lkj, tracer)
            items, abilities = read_items(model, layout, law, effects, tracer), law.abilities
            if layout.non_centred:
                abilities = replace(abilities, population=PopulationVariables(items.design, {}))
            return finish(items, abilities)
        except UnsupportedModelError as error:
            # Two crossed predictors with few levels only look like persons and items.
            if ability or layout.n_persons > MOST_LEVELS or layout.has_learned_scale:
                raise
            refusal = error
    if ability or not (columns := regression_columns(likelihood, tracer)):
        raise refusal
    logistic = all(outcome.link.family == CumulativeLogit() for outcome in outcomes)
    if logistic and likelihood.positions.shape[1] == 1:
        return finish(read_regression(model, likelihood, columns, tracer), None)
    rows, nobody = without_persons(likelihood, tracer), Law(Abilities({}, [], []), [], [])
    return finish(read_items(model, rows, nobody, None, tracer), None)


def trace_transforms(variables: list[FreeVariable], tracer: Tracer) -> None:
    """Express the item variables in their unconstrained forms, or refuse their supports."""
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
