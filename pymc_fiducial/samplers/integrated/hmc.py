"""The vertex sampler with one factor's abilities integrated out: Hamiltonian moves of the rest.

The normal approximation's part of a trajectory is a rotation, followed exactly, so that a few steps
make a quarter turn.
"""

import math
from typing import NamedTuple

from numpy import ndarray

from pymc_fiducial.compiled.lanes import WIDTH, as_lanes, broadcast
from pymc_fiducial.compiled.matrices import add_multiple, copy, inner
from pymc_fiducial.compiled.options import compact, entry, inline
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
from pymc_fiducial.samplers.integrated.grid import Grid, lay_grid
from pymc_fiducial.samplers.integrated.grid_draws import draw_ability
from pymc_fiducial.samplers.integrated.pattern_sums import add_patterns
from pymc_fiducial.samplers.integrated.population import (
    collect_population,
    place_population,
)
from pymc_fiducial.samplers.integrated.ridges import bend, unbend_gradient


class HMCState(NamedTuple):
    """The Hamiltonian move's settings and state. A point is (coordinates, gradient, density)."""

    sweeps: ndarray  # (1,): for each draw
    steps: ndarray  # (1,): in a trajectory; 0 leaves the items where they are
    random: ndarray  # (1,): a stream for the recorded abilities, so that they change nothing else
    centre: ndarray  # (slot,) of the normal approximation
    root: ndarray  # (slot, slot): the Cholesky factor of its covariance
    root_t: ndarray  # its transpose
    point: ndarray  # (2 * slot + 1,): where the chain is
    trial: ndarray  # like point
    phase: ndarray  # (2, slot): whitened position and momentum
    probes: ndarray  # (probe, 2 * slot + 1): points for the next call to complete first


@entry
@compact
def run_integrated(
    layout: Layout, state: State, work: Work, grid: Grid, roles: Roles, basis: BasisPersons,
    hmc: HMCState, draws: Draws,
) -> None:  # fmt: skip
    """Complete ``hmc.probes``, then fill `draws`, with ``hmc.sweeps`` sweeps before each."""
    gather_persons(layout, state, work, basis)
    for probe in range(len(hmc.probes)):
        _visit(layout, state, work, grid, roles, basis, hmc.probes[probe], grid.sums[1])
    if len(draws.values):
        _visit(layout, state, work, grid, roles, basis, hmc.point, grid.sums[0])

    for draw in range(len(draws.values)):
        for _ in range(hmc.sweeps[0]):
            if uniform(state.random) < basis.rounds[0]:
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
    position, momentum, trial = hmc.phase[0], hmc.phase[1], hmc.trial
    size = len(position)
    for a in range(size):
        position[a], momentum[a] = hmc.point[a] - hmc.centre[a], normal(state.random)
    for a in range(size):
        position[a] /= hmc.root[a, a]
        add_multiple(position[a + 1 :], -position[a], hmc.root_t[a, a + 1 :])
    start = hmc.point[-1] - 0.5 * inner(momentum, momentum)
    steps = hmc.steps[0]
    angle = math.pi * (0.45 + 0.15 * uniform(state.random)) / steps
    cos, sin = math.cos(angle), math.sin(angle)
    half = sin / (1.0 + cos)  # in place of angle / 2, it follows a constant force exactly

    _kick(hmc, hmc.point, half)
    for step in range(1, steps + 1):
        copy(hmc.centre, trial)
        for a in range(size):
            x, p = position[a], momentum[a]
            position[a], momentum[a] = cos * x + sin * p, cos * p - sin * x
            add_multiple(trial[a:], position[a], hmc.root_t[a, a:])
        _visit(layout, state, work, grid, roles, basis, trial, grid.sums[1])
        if trial[-1] == -math.inf:
            break
        _kick(hmc, trial, 2.0 * half if step < steps else half)

    chance = chance_of(trial[-1] - 0.5 * inner(momentum, momentum) - start)
    tally(state, ITEM_RATE, chance, 1)
    if uniform(state.random) < chance:
        copy(trial, hmc.point)
        copy(grid.sums[1], grid.sums[0])
    else:
        _place(layout, state, grid, roles, hmc.point)
        lay_grid(layout, state, grid)
        carry_persons(state, grid, basis)


@compact
def _kick(hmc: HMCState, point: ndarray, time: float) -> None:
    """Push the momentum by the force that the normal approximation leaves unexplained."""
    position, momentum, size = hmc.phase[0], hmc.phase[1], len(hmc.centre)
    for a in range(size):
        momentum[a] += time * position[a]
        add_multiple(momentum, time * point[size + a], hmc.root[a, : a + 1])


@compact
def _place(layout: Layout, state: State, grid: Grid, roles: Roles, point: ndarray) -> bool:
    """Set the values and the population from a point; say whether they are in the support."""
    widest, end = (
        place_population(layout, state, grid, point) if len(grid.groups) else 0,
        len(layout.kind),
    )
    copy(point[: len(grid.bent)], grid.bent)
    bend(roles, grid.bent)
    place_values(layout, state, grid, roles, grid.bent)
    return within_limits(layout, state, 0, end) and within_bound(layout, state, 0, end, widest)


@compact
def _visit(
    layout: Layout, state: State, work: Work, grid: Grid, roles: Roles, basis: BasisPersons,
    point: ndarray, sums: ndarray,
) -> None:  # fmt: skip
    """Move to a point's coordinates, and `_complete` it from all patterns."""
    point[-1] = -math.inf
    if _place(layout, state, grid, roles, point) and lay_grid(layout, state, grid):
        for value in range(len(sums)):
            sums[value] = 0.0
        _complete(layout, state, work, grid, roles, basis, point, grid.counts[0], sums)


@compact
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
    collect_population(layout, grid, by_value[len(values) :])
    add_multiple(by_value, 1.0, sums)
    gradient = point[len(state.slot_person) : -1]
    density += chain_rule(layout, state, grid, roles, grid.bent, by_value, gradient)
    point[-1] = density + unbend_gradient(roles, point, grid.bent, gradient)
