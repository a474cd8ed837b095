"""Recognising a model that a user wrote, from its logits as polynomials."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
from pytensor.graph.basic import Variable

from pymc_fiducial.data.saved import declared_abilities
from pymc_fiducial.graph.abilities import Abilities, read_abilities
from pymc_fiducial.graph.correlation import held_correlations
from pymc_fiducial.graph.crossing import Layout, find_layout
from pymc_fiducial.graph.equations import Equations
from pymc_fiducial.graph.errors import UnsupportedModelError, quoted
from pymc_fiducial.graph.evaluate import sources
from pymc_fiducial.graph.items import ItemModel, read_items
from pymc_fiducial.graph.outcomes import (
    Likelihood,
    Outcome,
    read_outcomes,
    response_variables,
    trace_likelihood,
)
from pymc_fiducial.graph.polynomial import MOST_TERMS
from pymc_fiducial.graph.regression import MOST_LEVELS, Regression, read_regression
from pymc_fiducial.graph.tracing import Tracer
from pymc_fiducial.graph.variables import FreeVariable, free_variables, random_point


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
            f"logistic regression with at most {MOST_TERMS:,} coefficients, nor intercept + slope "
            "* ability with one person's abilities and one item's parameters. Not covered are "
            "slopes or intercepts that vary by person, covariates, items without their own "
            "intercept, ordinal regression, and abilities that are centred or pass through a "
            "function."
        )


def check_model(model: Any) -> None:
    """Refuse anything but a PyMC model."""
    if not isinstance(model, pm.Model):
        raise TypeError(
            f"Expected a pymc.Model, not {type(model).__name__}. For a Bambi model, call "
            "`model.build()` and pass `model.backend.model`."
        )


def trace_model(
    model: pm.Model, ability: str | Sequence[str] | None, rng: np.random.Generator
) -> TracedModel:
    """Trace a model's logits, and find its abilities."""
    check_model(model)
    responses = response_variables(model)
    variables = free_variables(model, rng)
    outcomes = read_outcomes(model, responses, random_point(variables, rng))
    reached = set(sources([x for outcome in outcomes for x in outcome.link.arguments], variables))
    in_logits = [variable for variable in variables.values() if variable.rv in reached]
    tracer = Tracer(variables.values(), held_correlations(variables.values()), rng)
    likelihood = trace_likelihood(outcomes, tracer)
    names = [ability] if isinstance(ability, str) else list(ability or ())
    names = names or list(filter(None, [declared_abilities(model.named_vars)]))
    layout = find_layout(likelihood, [v for v in in_logits if not v.is_lkj], tracer, names)
    return TracedModel(model, variables, in_logits, tracer, likelihood, layout)


class Recognised(NamedTuple):
    """What a model is, in terms of its variables' unknowns."""

    structure: ItemModel | Regression
    abilities: Abilities | None
    equations: Equations
    tracer: Tracer
    variables: dict[Variable, FreeVariable]
    outcomes: list[Outcome]  #: those that were traced


def recognise(traced: TracedModel, named: bool) -> Recognised:
    """Read an item response model if there are abilities, and otherwise a regression."""
    model, layout, tracer = traced.model, traced.layout, traced.tracer
    refusal, found = None, (tracer, traced.variables, traced.likelihood.outcomes)
    if layout is not None:
        try:
            abilities = read_abilities(layout, traced.in_logits, traced.matrices, tracer)
            items = read_items(model, layout, abilities, tracer)
            parents = {rv for variable in layout.axes for rv in variable.parents}
            variables = [v for v in tracer.numbers if v in traced.in_logits or v.rv in parents]
            trace_transforms([v for v in variables if v not in layout.axes], tracer)
            return Recognised(items, abilities, Equations(items.parameters, tracer), *found)
        except UnsupportedModelError as error:
            # Two crossed predictors with few levels only look like persons and items.
            if named or layout.n_persons > MOST_LEVELS:
                raise
            refusal = error
    regression = None if named else read_regression(model, traced.likelihood, tracer)
    if regression is None:
        raise refusal or traced.no_structure()
    trace_transforms([v for v in traced.in_logits if not v.is_lkj], tracer)
    return Recognised(regression, None, Equations(regression.parameters, tracer), *found)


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
