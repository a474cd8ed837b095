"""The vertex sampler with one factor's abilities integrated out: Hamiltonian moves of the rest.

The normal approximation's part of a trajectory is a rotation, followed exactly, so that a few steps
make a quarter turn.
"""

import math
from typing import NamedTuple

from numpy import ndarray

from pymc_fiducial.compiled.lanes import WIDTH, as_lanes, broadcast
from pymc_fiducial.compiled.matrices import (
    add_multiple,
    clear,
    copy,
    lane_inner,
    multiply_triangular,
)
from pymc_fiducial.compiled.options import inline, kernel
from pymc_fiducial.compiled.random import chance_of, normal, uniform
from pymc_fiducial.samplers.explicit.arrays import (
    ITEM_RATE,
    Draws,
    Layout,
    State,
    Work,
    tally,
)
from pymc_fiducial.samplers.explicit.record import record
from pymc_fiducial.samplers.explicit.support import within_bound, within_limits
from pymc_fiducial.samplers.integrated.basis_persons import (
    BasisPersons,
    add_persons,
    carry_persons,
    exchange_persons,
    gather_persons,
)
from pymc_fiducial.samplers.integrated.coordinates import Roles, chain_rule, place_values
from pymc_fiducial.samplers.integrated.grid import CONCAVE, EVERYWHERE, Grid, lay_grid
from pymc_fiducial.samplers.integrated.grid_draws import draw_ability
from pymc_fiducial.samplers.integrated.pattern_sums import add_patterns
from pymc_fiducial.samplers.integrated.population import (
    collect_population,
    place_population,
)
from pymc_fiducial.samplers.integrated.ridges import bend, unbend_gradient

_LOOK_AROUND = 64  # sweeps between looks at all nodes, where a second mode may come to matter
_JITTER = 0.15  # of a trajectory's angle, over pi


class HMCState(NamedTuple):
    """The Hamiltonian move's settings and state. A point is (coordinates, gradient, density)."""

    sweeps: ndarray  # (1,): for each draw
    age: ndarray  # (1,): sweeps since a change from outside; a call goes on as if it were the last
    steps: ndarray  # (1,): in a trajectory; 0 leaves the items where they are
    turn: ndarray  # (1,): the least angle of a trajectory, over pi
    random: ndarray  # (1,): a stream for the recorded abilities, so that they change nothing else
    centre: ndarray  # (slot,) of the normal approximation
    root: ndarray  # lanes (2, pack, slot): its covariance's Cholesky factor, and the transpose
    point: ndarray  # (2 * slot + 1,): where the chain is
    trial: ndarray  # like point
    phase: ndarray  # lanes (5, pack): as listed below
    probes: ndarray  # (probe, 2 * slot + 1): points for the next call to complete first


#: The chain's whitened position; a trajectory's, and its momentum; a factor and a product.
KEPT, POSITION, MOMENTUM, FACTOR, PRODUCT = range(5)


@kernel
def run_integrated(
    layout: Layout, state: State, work: Work, grid: Grid, roles: Roles, basis: BasisPersons,
    hmc: HMCState, draws: Draws,
) -> None:  # fmt: skip
    """Complete ``hmc.probes``, then fill `draws`, with ``hmc.sweeps`` sweeps before each."""
    if hmc.age[0] == 0:
        gather_persons(layout, state, work, basis)
        for probe in range(len(hmc.probes)):
            _visit(layout, state, work, grid, roles, basis, hmc.probes[probe], grid.sums[1])
        if len(draws.values):
            _visit(layout, state, work, grid, roles, basis, hmc.point, grid.sums[0])

    for draw in range(len(draws.values)):
        for _ in range(hmc.sweeps[0]):
            hmc.age[0] += 1
            if hmc.age[0] % _LOOK_AROUND == 0 and not grid.limits[CONCAVE]:
                for tile in range(len(grid.spans)):
                    grid.spans[tile, 0], grid.spans[tile, 1] = EVERYWHERE
                _visit(layout, state, work, grid, roles, basis, hmc.point, grid.sums[0])
            basis.rounds[1] += basis.rounds[0]
            if basis.rounds[1] >= 1.0:
                basis.rounds[1] -= 1.0
                # Only the patterns whose persons enter or leave the bases are integrated again.
                for tile in range(grid.counts.shape[1] // WIDTH):
                    as_lanes(grid.counts)[1, tile] = broadcast(0.0)
                exchange_persons(layout, state, grid, basis)
                gather_persons(layout, state, work, basis)
                _complete(
                    layout, state, work, grid, roles, basis, hmc.point, grid.counts[1], grid.sums[0]
                )
            if hmc.steps[0]:
                _follow_trajectory(layout, state, work, grid, roles, basis, hmc)
        for person in range(len(basis.held) if len(draws.abilities) else 0):
            if basis.held[person] == 0:
                state.features[1, person] = draw_ability(grid, person, hmc.random)
        record(layout, state, draws, draw)


@inline
def _follow_trajectory(
    layout: Layout, state: State, work: Work, grid: Grid, roles: Roles, basis: BasisPersons,
    hmc: HMCState,
) -> None:  # fmt: skip
    """Follow one trajectory, and keep its end or go back."""
    phase, trial, size = as_lanes(hmc.phase), hmc.trial, len(hmc.centre)
    position, momentum = phase[POSITION], phase[MOMENTUM]
    copy(hmc.phase[KEPT], hmc.phase[POSITION])
    for a in range(size):
        hmc.phase[MOMENTUM, a] = normal(state.random)
    start = hmc.point[-1] - 0.5 * lane_inner(momentum, momentum)
    steps = hmc.steps[0]
    angle = math.pi * (hmc.turn[0] + _JITTER * uniform(state.random)) / steps
    cos, sin = math.cos(angle), math.sin(angle)
    outer, between = _kick_times(angle, steps)

    _kick(hmc, hmc.point, outer)
    for step in range(1, steps + 1):
        for pack in range(len(position)):
            x, p = position[pack], momentum[pack]
            position[pack], momentum[pack] = cos * x + sin * p, cos * p - sin * x
        multiply_triangular(as_lanes(hmc.root)[0], True, hmc.phase[POSITION], phase[PRODUCT])
        for a in range(size):
            trial[a] = hmc.centre[a] + hmc.phase[PRODUCT, a]
        _visit(layout, state, work, grid, roles, basis, trial, grid.sums[1])
        if trial[-1] == -math.inf:
            break
        _kick(hmc, trial, between if step < steps else outer)

    chance = chance_of(trial[-1] - 0.5 * lane_inner(momentum, momentum) - start)
    tally(state, ITEM_RATE, chance, 1)
    if uniform(state.random) < chance:
        copy(trial, hmc.point)
        copy(hmc.phase[POSITION], hmc.phase[KEPT])
        copy(grid.sums[1], grid.sums[0])
    else:
        _place(layout, state, grid, roles, hmc.point)
        lay_grid(layout, state, grid)
        carry_persons(state, grid, basis)


@inline
def _kick_times(angle: float, steps: int) -> tuple[float, float]:
    """Return how long to push at a trajectory's two ends, and between its steps of this angle.

    Along the rotation, a cubic term of the log density is a sum of waves of frequency 1 and 3.
    These weights integrate the first exactly, and with two or more steps the second too.
    """
    if steps == 1:
        return math.tan(angle / 2), 0.0
    (a, b, x), (c, d, y) = _wave(angle, steps, 1), _wave(angle, steps, 3)
    return (x * d - b * y) / (a * d - b * c), (a * y - x * c) / (a * d - b * c)


@kernel
def _wave(angle: float, steps: int, frequency: int) -> tuple[float, float, float]:
    """Return a centred cosine's sum over the ends, its sum between the steps, and its integral."""
    half = 0.5 * frequency * angle
    between = math.sin((steps - 1) * half) / math.sin(half)
    return 2.0 * math.cos(steps * half), between, 2.0 * math.sin(steps * half) / frequency


@kernel
def _kick(hmc: HMCState, point: ndarray, time: float) -> None:
    """Push the momentum by the force that the normal approximation leaves unexplained."""
    phase, size = as_lanes(hmc.phase), len(hmc.centre)
    for a in range(size):
        hmc.phase[FACTOR, a] = point[size + a]
    multiply_triangular(as_lanes(hmc.root)[1], False, hmc.phase[FACTOR], phase[PRODUCT])
    for pack in range(phase.shape[1]):
        phase[MOMENTUM, pack] += time * (phase[POSITION, pack] + phase[PRODUCT, pack])


@kernel
def _place(layout: Layout, state: State, grid: Grid, roles: Roles, point: ndarray) -> bool:
    """Set the values and the population from a point; say whether they are in the support."""
    widest, end = (
        place_population(layout, state, grid, point) if len(grid.groups) else 0,
        len(layout.kind),
    )
    copy(point[: len(grid.bent)], grid.bent)
    if not bend(roles, grid.bent):
        return False
    place_values(layout, state, grid, roles, grid.bent)
    return within_limits(layout, state, 0, end) and within_bound(layout, state, 0, end, widest)


@kernel
def _visit(
    layout: Layout, state: State, work: Work, grid: Grid, roles: Roles, basis: BasisPersons,
    point: ndarray, sums: ndarray,
) -> None:  # fmt: skip
    """Move to a point's coordinates, and `_complete` it from all patterns."""
    point[-1] = -math.inf
    if _place(layout, state, grid, roles, point) and lay_grid(layout, state, grid):
        clear(sums)
        _complete(layout, state, work, grid, roles, basis, point, grid.counts[0], sums)


@kernel
def _complete(
    layout: Layout, state: State, work: Work, grid: Grid, roles: Roles, basis: BasisPersons,
    point: ndarray, counts: ndarray, sums: ndarray,
) -> None:  # fmt: skip
    """Add patterns so counted to `sums`; with the bases, that is a point's gradient and density."""
    by_value, values = grid.sums[2], state.values
    add_patterns(layout, grid, counts, sums)
    collect_population(layout, grid, sums[len(values) :])
    carry_persons(state, grid, basis)
    density = sums[-1] + add_persons(layout, state, work, grid, roles, basis, by_value)
    add_multiple(by_value, 1.0, sums)
    gradient = point[len(state.slot_person) : -1]
    density += chain_rule(layout, state, grid, roles, grid.bent, by_value, gradient)
    point[-1] = density + unbend_gradient(roles, point, grid.bent, gradient)
