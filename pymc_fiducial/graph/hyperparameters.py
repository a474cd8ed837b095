"""Drawing the hyperparameters of item priors given the items, which they never affect."""

from collections.abc import Mapping, Sequence
from math import prod
from typing import cast

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.continuous import FlatRV, HalfFlatRV
from pymc.logprob.utils import local_check_parameter_to_ninf_switch
from pytensor.graph.basic import Variable
from pytensor.graph.replace import vectorize_graph
from pytensor.graph.rewriting.basic import in2out
from pytensor.graph.rewriting.utils import rewrite_graph
from pytensor.graph.traversal import toposort

from pymc_fiducial.array_types import Floats, Ints
from pymc_fiducial.graph.errors import UnsupportedModelError, quoted
from pymc_fiducial.graph.evaluate import Program, evaluate, sources, value_inputs
from pymc_fiducial.graph.variables import FreeVariable, Point

_MOST_VALUES = 16
#: With fewer item parameters, an improper hyperprior can give an improper law.
_FEWEST_BELOW_IMPROPER = 4
_CLIMBING_SWEEPS, _MOST_CLIMBS, _SAMPLING_SWEEPS = 5, 60, 15


class Hyperparameters:
    """Runs one short Metropolis chain for each draw of the items, all chains at once.

    `used` lists the flat positions, in each item variable, that the responses inform.
    """

    def __init__(
        self, model: pm.Model, variables: Sequence[FreeVariable], used: Mapping[FreeVariable, Ints]
    ) -> None:
        self.variables = list(variables)
        above = {variable.rv for variable in variables}
        children = {child: x for child, x in used.items() if above & set(child.parents)}
        _check(variables, children)
        terms = _log_densities(model, variables, children)
        self._inputs = {
            value: pt.tensor(dtype=value.dtype, shape=(None, *value.type.shape))
            for value in [*(v.value for v in variables), *sources(terms, set(model.value_vars))]
        }
        self._terms = vectorize_graph(terms, dict(self._inputs))
        # Whatever depends on the items alone is computed once for all sweeps.
        moving: set[Variable] = {self._inputs[variable.value] for variable in variables}
        for node in toposort(self._terms):
            if moving.intersection(value_inputs(node)):
                moving.update(node.outputs)
        inputs = (x for variable in moving if variable.owner for x in variable.owner.inputs)
        self._still = list(set(inputs) - moving)
        self._affected = {
            v: [x for x in self._terms if sources([x], {self._inputs[v.value]})] for v in variables
        }
        self._programs = {v: Program(terms, self._still) for v, terms in self._affected.items()}

    def draw(
        self, items: Mapping[FreeVariable, Floats], rng: np.random.Generator
    ) -> dict[FreeVariable, Floats]:
        """Draw the hyperparameters' value variables, given (draw, ...) values of the items'."""
        n_draws = len(next(iter(items.values())))
        state = {v: np.repeat(x[None], n_draws, axis=0) for v, x in self._start().items()}
        values = {**items, **state}
        given = {self._inputs[v.value]: x for v, x in values.items() if v.value in self._inputs}
        given |= zip(self._still, evaluate(self._still, given), strict=True)
        terms = dict(zip(self._terms, _finite(evaluate(self._terms, given)), strict=True))
        elements = [(v, column) for v, x in state.items() for column in x.reshape(n_draws, -1).T]

        def move(variable: FreeVariable, element: Floats, step: Floats) -> np.ndarray:
            previous = element.copy()
            element += step
            affected = self._affected[variable]
            proposed = dict(zip(affected, _finite(self._programs[variable](given)), strict=True))
            gain = sum(proposed[x] - terms[x] for x in affected)
            accepted = gain > -rng.standard_exponential(n_draws)
            np.copyto(element, previous, where=~accepted)
            terms.update({x: np.where(accepted, proposed[x], terms[x]) for x in affected})
            return accepted

        # Steps double while they succeed, and halve and turn when they fail. So they reach a mode
        # at any distance, and then settle at its width.
        steps = rng.uniform(-1.0, 1.0, (len(elements), n_draws))
        for _ in range(_MOST_CLIMBS):
            before, widths = sum(terms.values()), np.zeros(steps.shape)
            for _ in range(_CLIMBING_SWEEPS):
                for element, step in zip(elements, steps, strict=True):
                    step *= np.where(move(*element, step), 2.0, -0.5)
                widths += np.abs(steps) / _CLIMBING_SWEEPS
            if np.quantile(sum(terms.values()) - before, 0.98) < 3 + len(elements):
                break
        for _ in range(_SAMPLING_SWEEPS):
            for element, width in zip(elements, widths, strict=True):
                move(*element, width * rng.standard_normal(n_draws))
        return state

    def _start(self) -> dict[FreeVariable, Floats]:
        point: Point = {}
        start = {}
        for variable in self.variables:
            zero = np.zeros(variable.unconstrained_shape)
            point[variable.rv] = zero if variable.transformed else variable.constrain(zero, point)
            start[variable] = point[variable.rv]
        return start


def _finite(terms: list[Floats]) -> list[Floats]:
    return [np.where(np.isfinite(term), term, -1e100) for term in terms]


def _log_densities(
    model: pm.Model, variables: Sequence[FreeVariable], children: Mapping[FreeVariable, Ints]
) -> list[Variable]:
    """Return one scalar for each hyperparameter and child, in the model's value variables."""
    members = [*variables, *children]
    terms = []
    for member, term in zip(members, model.logp([x.rv for x in members], sum=False), strict=True):
        masked = member in children and len(children[member]) < member.size
        elementwise = term.ndim == member.rv.ndim
        terms.append((term.ravel()[children[member]] if masked and elementwise else term).sum())
    guards = in2out(local_check_parameter_to_ninf_switch)
    return cast("list[Variable]", rewrite_graph(terms, include=(), custom_rewrite=guards))


def _check(variables: Sequence[FreeVariable], children: Mapping[FreeVariable, Ints]) -> None:
    improper = [v for v in variables if isinstance(v.rv.owner.op, FlatRV | HalfFlatRV)]
    if sum(prod(variable.unconstrained_shape) for variable in variables) > _MOST_VALUES:
        names, reason = variables, f"they have more than {_MOST_VALUES} values"
    elif improper and min(map(len, children.values())) < _FEWEST_BELOW_IMPROPER:
        names, reason = improper, "their priors are improper and the items few"
    else:
        return
    raise UnsupportedModelError(
        f"The hyperparameters {quoted(variable.name for variable in names)} cannot be given a "
        f"draw, since {reason}. Remove them with `model = pf.without_item_priors(model)`."
    )
