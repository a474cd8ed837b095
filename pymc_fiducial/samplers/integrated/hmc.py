"""The vertex sampler with one factor's abilities integrated out: Hamiltonian moves of all items.

They run in coordinates where the law is nearer to normal: ``slope = BEND * sinh(u)``, which turns
a Cauchy tail into an exponential one, and ``intercept = t * cosh(u)``, which keeps an item's
threshold still as it steepens. The normal approximation's part of a trajectory is a rotation,
followed exactly, so that a few steps make a quarter turn.
"""

import math
from typing import NamedTuple

from numpy import ndarray

from pymc_fiducial.compiled.lanes import WIDTH, as_lanes, broadcast
from pymc_fiducial.compiled.matrices import add_multiple, copy, inner
from pymc_fiducial.compiled.options import compact, entry, inline
from pymc_fiducial.compiled.random import chance_of, normal, uniform
from pymc_fiducial.samplers.explicit.arrays import ITEM_RATE, Draws, Layout, State, Work, tally
from pymc_fiducial.samplers.explicit.joint_move import BEND
from pymc_fiducial.samplers.explicit.record import record
from pymc_fiducial.samplers.explicit.support import in_support
from pymc_fiducial.samplers.integrated.basis_persons import (
    BasisPersons,
    add_persons,
    carry_persons,
    exchange_persons,
    gather_persons,
    leads_slope,
)
from pymc_fiducial.samplers.integrated.grid import Grid, lay_grid
from pymc_fiducial.samplers.integrated.grid_draws import draw_ability
from pymc_fiducial.samplers.integrated.pattern_sums import add_patterns


class HMCState(NamedTuple):
    """The Hamiltonian move's settings and state. A point is (coordinates, gradient, density)."""

    sweeps: ndarray  # (1,): for each draw
    steps: ndarray  # (1,): in a trajectory; 0 leaves the items where they are
    random: ndarray  # (1,): a stream for the recorded abilities, so that they change nothing else
    centre: ndarray  # (value,) of the normal approximation
    root: ndarray  # (value, value): the Cholesky factor of its covariance
    root_t: ndarray  # its transpose
    point: ndarray  # (2 * value + 1,): where the chain is
    trial: ndarray  # like point
    phase: ndarray  # (2, value): whitened position and momentum
    probes: ndarray  # (probe, 2 * value + 1): points for the next call to complete first


@entry
@compact
def run_integrated(
    layout: Layout, state: State, work: Work, grid: Grid, basis: BasisPersons, hmc: HMCState,
    draws: Draws,
) -> None:  # fmt: skip
    """Complete ``hmc.probes``, then fill `draws`, with ``hmc.sweeps`` sweeps before each."""
    gather_persons(layout, state, work, basis)
    for probe in range(len(hmc.probes)):
        _visit(layout, state, work, grid, basis, hmc.probes[probe], grid.sums[1])
    if len(draws.values):
        _visit(layout, state, work, grid, basis, hmc.point, grid.sums[0])

    for draw in range(len(draws.values)):
        for _ in range(hmc.sweeps[0]):
            # Only the patterns whose persons enter or leave the bases are integrated again.
            for block in range(grid.counts.shape[1] // WIDTH):
                as_lanes(grid.counts)[1, block] = broadcast(0.0)
            exchange_persons(layout, state, grid, basis)
            gather_persons(layout, state, work, basis)
            add_patterns(grid, grid.counts[1], grid.sums[0])
            _complete(layout, state, work, grid, basis, hmc.point, grid.sums[0])
            if hmc.steps[0]:
                _follow_trajectory(layout, state, work, grid, basis, hmc)
        for person in range(len(basis.held) if len(draws.abilities) else 0):
            if basis.held[person] == 0:
                state.features[1, person] = draw_ability(grid, person, hmc.random)
        record(layout, state, draws, draw)


@inline
def _follow_trajectory(
    layout: Layout, state: State, work: Work, grid: Grid, basis: BasisPersons, hmc: HMCState
) -> None:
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
        _visit(layout, state, work, grid, basis, trial, grid.sums[1])
        if trial[-1] == -math.inf:
            break
        _kick(hmc, trial, 2.0 * half if step < steps else half)

    chance = chance_of(trial[-1] - 0.5 * inner(momentum, momentum) - start)
    tally(state, ITEM_RATE, chance, 1)
    if uniform(state.random) < chance:
        copy(trial, hmc.point)
        copy(grid.sums[1], grid.sums[0])
    else:
        _place(state, grid, hmc.point)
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
def _place(state: State, grid: Grid, point: ndarray) -> None:
    """Set the values from a point's coordinates."""
    for column in range(len(grid.terms)):
        intercept, slope = grid.terms[column, 0], grid.terms[column, 1]
        if slope < len(state.slot_person):
            state.values[slope] = BEND * math.sinh(point[slope])
        state.values[intercept] = point[intercept] * _stretch(state.values[slope])


@inline
def _stretch(slope: float) -> float:
    """Return ``cosh(u)``."""
    return math.sqrt(1.0 + (slope / BEND) ** 2)


@compact
def _visit(
    layout: Layout, state: State, work: Work, grid: Grid, basis: BasisPersons, point: ndarray,
    sums: ndarray,
) -> None:  # fmt: skip
    """Move to a point's coordinates, integrate every pattern into `sums`, and `_complete` it."""
    _place(state, grid, point)
    point[-1] = -math.inf
    if in_support(layout, state, 0, len(layout.column_item)):
        for value in range(len(sums)):
            sums[value] = 0.0
        lay_grid(layout, state, grid)
        add_patterns(grid, grid.counts[0], sums)
        _complete(layout, state, work, grid, basis, point, sums)


@compact
def _complete(
    layout: Layout, state: State, work: Work, grid: Grid, basis: BasisPersons, point: ndarray,
    sums: ndarray,
) -> None:  # fmt: skip
    """Fill in a point's gradient and log density, adding the bases to the patterns' `sums`."""
    by_value, values, size = work.trial, state.values, len(state.slot_person)
    carry_persons(state, grid, basis)
    density = sums[-1] + add_persons(layout, state, work, grid, basis, by_value)
    for value in range(size):
        by_value[value] += sums[value]

    # The chain rule, and a Jacobian of cosh(u) for each free value.
    gradient = point[size:]
    for value in range(size):
        gradient[value] = 0.0
    for column in range(len(grid.terms)):
        intercept, slope = grid.terms[column, 0], grid.terms[column, 1]
        stretch = _stretch(values[slope])
        gradient[intercept] = by_value[intercept] * stretch
        if slope < size:
            tanh = values[slope] / (BEND * stretch)
            first = leads_slope(grid, column)
            gradient[slope] += tanh * (by_value[intercept] * values[intercept] + 1.0 + first)
            gradient[slope] += first * by_value[slope] * BEND * stretch
            density += (1.0 + first) * math.log(stretch)
    point[-1] = density
