"""Drawing an origin or unit that the responses leave open, from the author's priors."""

from dataclasses import dataclass
from math import prod

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Variable

from pymc_fiducial.array_types import Floats
from pymc_fiducial.graph.equations import Equations, Placement
from pymc_fiducial.graph.evaluate import evaluate
from pymc_fiducial.graph.variables import FreeVariable
from pymc_fiducial.model.design import Design

_LEAST_CHAINS = 64
_STEPS, _FIRST_STEPS = 15, 80  # of Metropolis, for each value


@dataclass(frozen=True, eq=False)
class Gauge:
    """The priors' law of some spare unknowns, and of the hyperparameters that bear on them."""

    design: Design
    equations: Equations
    values: dict[FreeVariable, Placement]  #: of the model's value variables
    variables: list[FreeVariable]
    moved: list[FreeVariable]  #: these, and the variables that make up for them
    drawn: list[int]  #: positions in `Equations.spares`, of the gauge's own and then of others
    n_own: int
    hyperparameters: list[FreeVariable]
    inputs: dict[FreeVariable, pt.TensorVariable]
    density: Variable  #: (draw,)

    def draw(self, packed: Floats, rng: np.random.Generator, states: list[Floats]) -> Floats:
        """Return (spare, draw) values for (parameter, draw) ones, each from a Metropolis chain.

        The chains propose differences between each other, which fits any scale. They start from
        the last call's `states`, and leave their own there.
        """
        n_draws, held = packed.shape[1], np.array([*self.equations.spares.values()])
        packed = self._tamed(packed)[:, np.arange(max(n_draws, _LEAST_CHAINS)) % n_draws]
        spares = np.repeat(held[:, None], packed.shape[1], axis=1)
        size = len(self.drawn) + sum(prod(v.unconstrained_shape) for v in self.hyperparameters)
        n_steps = size * (_STEPS if states else _FIRST_STEPS)
        if states:
            last = states.pop()
            state = last[:, rng.integers(last.shape[1], size=packed.shape[1])]
        else:
            state = rng.normal(0, 0.3, (size, packed.shape[1]))
            state[: len(self.drawn)] += spares[self.drawn]
        current = self._log_density(packed, spares.copy(), state)
        for _ in range(n_steps):
            first, second = (rng.permutation(state, axis=1) for _ in range(2))
            reach = np.exp(rng.uniform(-1.5, 0.8, len(current))) / np.sqrt(size)
            proposal = state + reach * (first - second) + rng.normal(0, 1e-4, state.shape)
            density = self._log_density(packed, spares.copy(), proposal)
            moves = density >= current - rng.exponential(size=len(current))
            state[:, moves], current[moves] = proposal[:, moves], density[moves]
        states.append(state)
        spares[self.drawn[: self.n_own]] = state[: self.n_own]
        return spares[:, :n_draws]

    def _log_density(self, packed: Floats, spares: Floats, state: Floats) -> Floats:
        spares[self.drawn], start = state[: len(self.drawn)], len(self.drawn)
        table = self.equations.solve(packed, spares)
        values = {v: self.values[v].fill(table) for v in self.inputs if v in self.values}
        for variable in self.hyperparameters:
            shape = variable.unconstrained_shape
            own = state[start : (start := start + prod(shape))]
            values[variable] = own.T.reshape(-1, *shape)
        given = {x: values[v].astype(x.dtype, copy=False) for v, x in self.inputs.items()}
        with np.errstate(all="ignore"):
            density = evaluate([self.density], given)[0] + self.equations.log_jacobian(table)
        return np.where(np.isfinite(density), density, -np.inf)

    def _tamed(self, packed: Floats) -> Floats:
        """Put the others' nearest intercept, or their typical slope, in place of each stand-in."""
        rows, packed = self.design.spec.map, packed.copy()
        far = self.design.unbounded[rows.owners] & ~rows.shared
        ends = np.cumsum([x.size for x in rows.fixed])
        kinds = np.searchsorted(ends, rows.first_entries, "right")
        for kind in np.unique(kinds[far]):
            own, others = (np.flatnonzero((kinds == kind) & x) for x in (far, ~far))
            shares = [0.5, 0.5] if kind else [0.0, 1.0]
            packed[own] = packed[own].clip(*np.quantile(packed[others], shares, axis=0))
        return packed
