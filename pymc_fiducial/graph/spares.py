"""The variables of which the responses say nothing.

The spread of free item parameters has no fiducial law: their noise would count as spread. So a
centred hyperparameter is NaN, and a non-centred one is held constant. But a spare variable can
also decide what the author means by ability and difficulty, as a mean beside free difficulties
does. Such a **gauge** is drawn from the author's priors, given each draw of the parameters.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.basic import Variable
from pytensor.graph.replace import vectorize_graph

from pymc_fiducial.array_types import Floats
from pymc_fiducial.graph.errors import UnsupportedModelError, quoted
from pymc_fiducial.graph.evaluate import evaluate, sources
from pymc_fiducial.graph.polynomial import unknowns_in
from pymc_fiducial.graph.tracing import Tracer
from pymc_fiducial.graph.variables import FreeVariable, Point, ancestry

if TYPE_CHECKING:
    from pymc_fiducial.graph.translation import Reading

_MOST_VALUES = 16
_LEAST_CHAINS = 64
_STEPS, _FIRST_STEPS = 15, 80  # of Metropolis, for each value


@dataclass(frozen=True, eq=False)
class Gauge:
    """The priors' law of some spare unknowns, and of the hyperparameters that bear on them."""

    variables: list[FreeVariable]
    moved: list[FreeVariable]  #: these, and the variables that make up for them
    drawn: list[int]  #: positions in `Equations.spares`, of the gauge's own and then of others
    n_own: int
    hyperparameters: list[FreeVariable]
    inputs: dict[FreeVariable, pt.TensorVariable]
    density: Variable  #: (draw,)

    def draw(
        self, reading: "Reading", packed: Floats, rng: np.random.Generator, states: list[Floats]
    ) -> Floats:
        """Return (spare, draw) values for (parameter, draw) ones, each from a Metropolis chain.

        The chains propose differences between each other, which fits any scale. They start from
        the last call's `states`, and leave their own there.
        """
        n_draws, held = packed.shape[1], np.array([*reading.equations.spares.values()])
        packed = packed[:, np.arange(max(n_draws, _LEAST_CHAINS)) % n_draws]
        spares = np.repeat(held[:, None], packed.shape[1], axis=1)
        size = len(self.drawn) + sum(
            int(np.prod(v.unconstrained_shape)) for v in self.hyperparameters
        )
        n_steps = size * (_STEPS if states else _FIRST_STEPS)
        if states:
            last = states.pop()
            state = last[:, rng.integers(last.shape[1], size=packed.shape[1])]
        else:
            state = rng.normal(0, 0.3, (size, packed.shape[1]))
            state[: len(self.drawn)] += spares[self.drawn]
        current = self._log_density(reading, packed, spares.copy(), state)
        for _ in range(n_steps):
            first, second = (rng.permutation(state, axis=1) for _ in range(2))
            reach = np.exp(rng.uniform(-1.5, 0.8, len(current))) / np.sqrt(size)
            proposal = state + reach * (first - second) + rng.normal(0, 1e-4, state.shape)
            density = self._log_density(reading, packed, spares.copy(), proposal)
            moves = density >= current - rng.exponential(size=len(current))
            state[:, moves], current[moves] = proposal[:, moves], density[moves]
        states.append(state)
        spares[self.drawn[: self.n_own]] = state[: self.n_own]
        return spares[:, :n_draws]

    def _log_density(
        self, reading: "Reading", packed: Floats, spares: Floats, state: Floats
    ) -> Floats:
        spares[self.drawn], start = state[: len(self.drawn)], len(self.drawn)
        table = reading.equations.solve(packed, spares)
        values = {v: reading.values[v].fill(table) for v in self.inputs if v in reading.values}
        for variable in self.hyperparameters:
            shape = variable.unconstrained_shape
            values[variable] = state[start : (start := start + int(np.prod(shape)))].T.reshape(
                -1, *shape
            )
        given = {x: values[v].astype(x.dtype, copy=False) for v, x in self.inputs.items()}
        with np.errstate(all="ignore"):
            density = evaluate([self.density], given)[0] + reading.equations.log_jacobian(table)
        return np.where(np.isfinite(density), density, -np.inf)


def find_gauge(
    model: pm.Model,
    reading: "Reading",
    variables: dict[Variable, FreeVariable],
    tracer: Tracer,
    point: Point,
) -> Gauge | None:
    """Find the spare variables that move a quantity which the author has named.

    `point` has any values of the variables.
    """
    spares = np.array([*reading.equations.spares])
    places = {v: np.flatnonzero(np.isin(spares, x)) for v, x in tracer.unconstrained.items()}
    places = {v: x for v, x in places.items() if len(x)}
    if not places:
        return None
    whole = {v for v, x in places.items() if len(x) == len(reading.values[v].slots)}
    raw, persons = _stretched(reading, whole, tracer), {v.rv for v in reading.persons}
    lower = {v.rv for v in reading.elements if v not in whole} | persons
    inputs_of = {x: set(sources([x], set(model.basic_RVs))) for x in model.deterministics}
    derived = [x for x, own in inputs_of.items() if own & lower and own <= point.keys()]
    packed = reading.table_at({rv: x[None] for rv, x in point.items()})[1].T

    def state(shifted: np.ndarray) -> tuple[dict[FreeVariable, Floats], list[Floats]]:
        values = np.array([*reading.equations.spares.values()])
        values[shifted] += np.linspace(0.1, 0.2, len(shifted))
        table = reading.equations.solve(packed, values[:, None])
        own = {v: placement.fill(table)[0] for v, placement in reading.elements.items()}
        named = evaluate(derived, point | {v.rv: x for v, x in own.items()})
        return own, [reading.moments(table), *named]

    def differ(first: Floats, second: Floats) -> bool:
        return not np.allclose(first, second, rtol=1e-7, atol=1e-9, equal_nan=True)

    before, moved, gauge = state(spares[:0]), {}, []
    for variable, shifted in places.items():
        own, named = state(shifted)
        moved[variable] = {v for v in own if differ(own[v], before[0][v])}
        # A Deterministic of this variable and another is the quantity that the author means.
        wrappers = (x for x in inputs_of.values() if variable.rv in x and not x & persons)
        inside = {variables[rv] for own in wrappers for rv in own if rv in variables}
        if moved[variable] - raw - whole - inside or any(map(differ, named, before[1])):
            gauge.append(variable)
    if not gauge:
        return None
    touched = set().union(*(moved[v] for v in gauge))
    drawn = gauge + [v for v in places if v not in gauge and moved[v] & touched]
    below = [v for v in variables.values() if any(v in moved[x] for x in drawn)]
    above = ancestry(below, variables)
    hyperparameters = [v for v in above if v not in reading.values]
    involved = list(dict.fromkeys(below + above))
    size = sum(len(places[v]) for v in drawn) + sum(v.size for v in hyperparameters)
    flat = all(v.distribution in ("Flat", "HalfFlat") for v in touched)
    if flat or size > _MOST_VALUES or any(v.transform and not v.transformed for v in involved):
        raise UnsupportedModelError(
            f"The design is rank-deficient: the responses do not determine "
            f"{quoted(v.name for v in below)} separately. Priors can settle this for up to "
            f"{_MOST_VALUES} values, if they are proper and keep their transforms. Fix or remove "
            f"{quoted(v.name for v in gauge)}."
        )
    inputs = {
        v: pt.tensor(dtype=v.value.dtype, shape=(None, *v.unconstrained_shape)) for v in involved
    }
    density = model.logp([v.rv for v in dict.fromkeys(below + hyperparameters)])
    density = vectorize_graph(density, {v.value: x for v, x in inputs.items()})
    positions = np.concatenate([places[v] for v in drawn]).tolist()
    n_own = sum(len(places[v]) for v in gauge)
    return Gauge(
        gauge,
        [v for v in below if v in touched],
        positions,
        n_own,
        hyperparameters,
        inputs,
        density,
    )


def _stretched(reading: "Reading", spare: set[FreeVariable], tracer: Tracer) -> set[FreeVariable]:
    """Find the unbounded variables that a spare one, or a held matrix, multiplies."""
    unbounded = {v for v in reading.elements if v.transform is None or v.transform.ndim_supp}
    if reading.matrices:
        return unbounded
    numbers = {n for variable in spare for n in tracer.numbers[variable].ravel().tolist()}
    sums = [*reading.structure.parameters, *(x.argument for x in tracer.definitions.values())]
    products = {product for total in sums for product in total if len(product) > 1}
    stretched = {product: 1.0 for product in products if numbers & tracer.elements(product)}
    return unbounded & set(tracer.owners(unknowns_in(stretched)))
