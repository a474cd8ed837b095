"""A Hamiltonian move of all items and abilities at once, for binary items and uncorrelated factors.

Where abilities and slopes pin each other down, moving them in turn is a random walk of small
steps; a trajectory crosses the same ground in a line. Persons in a basis keep their abilities on
that item's factors, so no determinant changes.

An item's coordinates are ``t`` and a vector ``v`` of length ``u``, with ``intercept = t cosh(u)``
and ``slopes = BEND v sinh(u) / u``. That turns a Cauchy tail into an exponential one, and keeps a
threshold still as its item steepens. Items lie sixteen to a pack here, as persons do.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from pymc_fiducial.compiled.lanes import (
    WIDTH,
    Lanes,
    as_lanes,
    broadcast,
    exp,
    lane_zeros,
    log,
    total,
    where_positive,
)
from pymc_fiducial.compiled.matrices import copy, lane_inner
from pymc_fiducial.compiled.options import inline, kernel
from pymc_fiducial.compiled.random import chance_of, fill_uniform, normal_lanes, uniform
from pymc_fiducial.samplers.explicit.arrays import Layout, State, Tuning, Work
from pymc_fiducial.samplers.explicit.item_move import log_density

BEND = 1.7  #: the slope at which an item's loading is 0.7, and its tail begins
_OUTER_KICK = 0.2  # of a two-stage integrator, whose error is least near here
_SHORT_SHARE, _SHORT = 0.25, 0.45  # some trajectories take shorter steps, which work in a tail
_ACCEPTANCE = 0.72  # near the best for Hamiltonian moves in many dimensions


class Joint(NamedTuple):
    """The move's settings, and its scratch space."""

    settings: ndarray  # (2,): the time of a step, and the pairs of steps in a trajectory
    items: ndarray  # lanes (5, feature, pack of columns); a missing value's mass is infinite
    persons: ndarray  # lanes (3, factor, tile)
    inverse_root_mass: ndarray  # (factor,), of a person outside the bases
    basis_rows: ndarray  # lanes (slot of an item, feature, pack of columns), times the signs
    latent: ndarray  # lanes (5, tile), for the loading move


INVERSE_ROOT_MASS, MOMENTUM, FORCE, POSITION, VALUE = range(5)
STEP, PAIRS = range(2)


def blank_joint(layout: Layout, wanted: bool) -> Joint:
    """Return the move's arrays, empty unless it is `wanted`."""
    n_factors, n_tiles = len(layout.parents), wanted * (len(layout.tile_start) - 1)
    n_packs = wanted * -(-len(layout.column_item) // WIDTH)
    return Joint(
        settings=np.zeros(2),
        items=lane_zeros(5, n_factors + 1, n_packs),
        persons=lane_zeros(3, n_factors, n_tiles),
        inverse_root_mass=np.zeros(n_factors),
        basis_rows=lane_zeros(np.diff(layout.term_start).max(), n_factors + 1, n_packs),
        latent=lane_zeros(5, n_tiles),
    )


@kernel
def update_jointly(
    layout: Layout, state: State, tuning: Tuning, work: Work, joint: Joint, density: float
) -> None:
    """Follow a trajectory, and keep its end or go back. `density` is the sum over blocks."""
    for d in range(1, len(state.features)):
        copy(state.features[d], work.proposals[d])
    copy(state.values, work.saved)
    _start(layout, state, joint)

    step = joint.settings[STEP] * (0.75 + 0.5 * uniform(state.random))
    step *= _SHORT if uniform(state.random) < _SHORT_SHARE else 1.0
    n_steps = 2 * int(joint.settings[PAIRS])
    gain = -density - _energy(state, joint)
    for k in range(n_steps + 1):
        kick = 2.0 - 4.0 * _OUTER_KICK if k % 2 else _OUTER_KICK * (4 if 0 < k < n_steps else 2)
        _bend(joint)
        for column in range(len(layout.column_item)):
            add_forces(layout, state, work, joint, column)
        _advance_items(joint, kick * step, step * (k < n_steps))
        _advance_persons(state, joint, kick * step, step * (k < n_steps))

    for column in range(len(layout.column_item)):
        for t in range(layout.term_start[column], layout.term_start[column + 1]):
            state.values[layout.term_value[t]] = joint.items[VALUE, layout.term_feature[t], column]
    gain += _energy(state, joint)
    for block in range(len(layout.block_values)):
        gain += log_density(layout, state, work, block, False)

    chance = chance_of(gain)
    joint.settings[STEP] *= 1.0 + 0.5 * math.sqrt(tuning.learning_rate[0]) * (chance - _ACCEPTANCE)
    if not uniform(state.random) < chance:
        copy(work.saved, state.values)
        for d in range(1, len(state.features)):
            copy(work.proposals[d], state.features[d])


@inline
def _start(layout: Layout, state: State, joint: Joint) -> None:
    """Set the coordinates, draw momenta, and hold the bases' persons."""
    items, persons = as_lanes(joint.items), as_lanes(joint.persons)
    constant = as_lanes(state.features)[0]
    for d in range(len(joint.inverse_root_mass)):
        _draw_momenta(state, joint.persons[MOMENTUM, d], joint.persons[FORCE, d])
        for tile in range(len(constant)):
            persons[INVERSE_ROOT_MASS, d, tile] = joint.inverse_root_mass[d] * constant[tile]
    for feature in range(len(state.features)):
        _draw_momenta(state, joint.items[MOMENTUM, feature], joint.items[FORCE, feature])
        for pack in range(items.shape[2]):
            items[POSITION, feature, pack] = broadcast(0.0)

    for column in range(len(layout.column_item)):
        first, end = layout.term_start[column], layout.term_start[column + 1]
        length = 1e-30
        for t in range(first + 1, end):
            length += (state.values[t] / BEND) ** 2
        shrink = math.asinh(math.sqrt(length)) / (BEND * math.sqrt(length))
        for t in range(first, end):  # here terms, values and slots are numbered alike
            feature = layout.term_feature[t]
            scale = shrink if feature else 1.0 / math.sqrt(1.0 + length)
            joint.items[POSITION, feature, column] = scale * state.values[t]
            for slot in range(first, end):
                person = state.slot_person[slot]
                signed = state.slot_sign[slot] * state.features[feature, person]
                joint.basis_rows[slot - first, feature, column] = signed
                if feature:
                    joint.persons[INVERSE_ROOT_MASS, feature - 1, person] = 0.0


@kernel
def _draw_momenta(state: State, momenta: ndarray, forces: ndarray) -> None:
    """Draw standard normal momenta, with the forces as scratch space, and clear those."""
    fill_uniform(state.random, momenta)
    fill_uniform(state.random, forces)
    first, second = as_lanes(momenta), as_lanes(forces)
    for k in range(len(first)):
        first[k], second[k] = normal_lanes(first[k], second[k]), broadcast(0.0)


@kernel
def _stretches(joint: Joint, pack: int) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """Return ``cosh(u)``, ``sinh(u) / u``, that ratio's slope over ``u``, and spare slopes."""
    items, square, spare = as_lanes(joint.items), broadcast(0.0), broadcast(-1.0)
    for feature in range(1, items.shape[1]):
        square += items[POSITION, feature, pack] * items[POSITION, feature, pack]
        spare += where_positive(items[INVERSE_ROOT_MASS, feature, pack], 1.0, 0.0)
    u = math.sqrt(square)
    half = 0.5 * exp(min(u, 40.0))
    cosh, large = half + 0.25 / half, square - 0.1
    ratio = where_positive(large, (cosh - 0.5 / half) / u, 1.0 + square * (1 / 6 + square / 120))
    return cosh, ratio, where_positive(large, (cosh - ratio) / square, 1 / 3 + square / 30), spare


@kernel
def _energy(state: State, joint: Joint) -> float:
    """Return the log density of the momenta and abilities, with the coordinates' Jacobian."""
    items, persons, features = as_lanes(joint.items), as_lanes(joint.persons), state.features
    abilities, twice = as_lanes(features)[1:], broadcast(0.0)
    for pack in range(items.shape[2]):
        cosh, ratio, _, spare = _stretches(joint, pack)
        twice -= 4.0 * log(cosh) + 2.0 * spare * log(ratio)
        for feature in range(len(features)):
            twice += items[MOMENTUM, feature, pack] * items[MOMENTUM, feature, pack]
    result = total(twice)
    for d in range(len(abilities)):
        result += lane_inner(persons[MOMENTUM, d], persons[MOMENTUM, d])
        result += lane_inner(abilities[d], abilities[d])
    return -0.5 * result


@inline
def _bend(joint: Joint) -> None:
    """Set the values from the coordinates."""
    items = as_lanes(joint.items)
    for pack in range(items.shape[2]):
        cosh, ratio, _, _ = _stretches(joint, pack)
        for feature in range(items.shape[1]):
            scale = BEND * ratio if feature else cosh
            items[VALUE, feature, pack] = scale * items[POSITION, feature, pack]


@inline
def centred_logistic(x: Lanes) -> Lanes:
    """Return ``F(x) - 1/2`` to 3e-5, which is enough for a force, without an exponential."""
    x = min(max(x, -10.0), 10.0)
    t = x * x
    return x * (314.8049 + t * (8.02517 + t * 0.01300774)) / (1259.431 + t * (136.8945 + t))


@kernel
def add_forces(layout: Layout, state: State, work: Work, joint: Joint, column: int) -> None:
    """Set the force of a column's cells on its values, and add their force on the abilities."""
    z, pulls = as_lanes(state.features)[1:], as_lanes(joint.persons)[FORCE]
    values, forces, buffer = joint.items[VALUE], joint.items[FORCE], as_lanes(work.logits)
    signs = as_lanes(layout.column_signs)[layout.column_start[column] :]
    terms = layout.term_feature[layout.term_start[column] + 1 : layout.term_start[column + 1]]
    tiles, several, many = range(z.shape[1]), len(terms) > 1, len(terms) > 2

    # The first two slopes, which are often all, need no buffer.
    intercept = broadcast(values[0, column])
    for t in range(2, len(terms)):
        c, z_c = broadcast(values[terms[t], column]), z[terms[t] - 1]
        for k in tiles:
            buffer[k] = (buffer[k] if t > 2 else intercept) + c * z_c[k]
    first, second = terms[0], terms[int(several)]
    a, z_a, pull_a = broadcast(values[first, column]), z[first - 1], pulls[first - 1]
    b, z_b, pull_b = broadcast(values[second, column]), z[second - 1], pulls[second - 1]
    score = score_a = score_b = broadcast(0.0)
    for k in tiles:
        logit = (buffer[k] if many else intercept) + a * z_a[k]
        if several:
            logit += b * z_b[k]
        residual = 0.5 * signs[k] - abs(signs[k]) * centred_logistic(logit)
        score += residual
        score_a += residual * z_a[k]
        pull_a[k] += residual * a
        if several:
            score_b += residual * z_b[k]
            pull_b[k] += residual * b
            if many:
                buffer[k] = residual
    forces[second, column] = total(score_b)
    forces[0, column], forces[first, column] = total(score), total(score_a)

    for t in range(2, len(terms)):
        c, z_c, pull_c = broadcast(values[terms[t], column]), z[terms[t] - 1], pulls[terms[t] - 1]
        score = broadcast(0.0)
        for k in tiles:
            score += buffer[k] * z_c[k]
            pull_c[k] += buffer[k] * c
        forces[terms[t], column] = total(score)


@inline
def _advance_items(joint: Joint, kick: float, drift: float) -> None:
    """Complete the items' forces, push their momenta for one time, and move them for another."""
    items, basis_rows = as_lanes(joint.items), as_lanes(joint.basis_rows)
    features = range(items.shape[1])
    for pack in range(items.shape[2]):
        for slot in range(len(basis_rows)):
            signed = broadcast(0.0)
            for feature in features:
                signed += items[VALUE, feature, pack] * basis_rows[slot, feature, pack]
            given = 0.5 + centred_logistic(signed)
            for feature in features:
                items[FORCE, feature, pack] -= given * basis_rows[slot, feature, pack]

        # The chain rule, and the Jacobian's own force.
        cosh, ratio, slope, spare = _stretches(joint, pack)
        radial = ratio * (items[FORCE, 0, pack] * items[POSITION, 0, pack] + 2.0 / cosh)
        radial += spare * slope / ratio
        for feature in range(1, items.shape[1]):
            radial += BEND * slope * items[FORCE, feature, pack] * items[POSITION, feature, pack]
        for feature in features:
            force, position = items[FORCE, feature, pack], items[POSITION, feature, pack]
            force = BEND * ratio * force + radial * position if feature else cosh * force
            scale = items[INVERSE_ROOT_MASS, feature, pack]
            momentum = items[MOMENTUM, feature, pack] + kick * scale * force
            items[MOMENTUM, feature, pack] = momentum
            items[POSITION, feature, pack] = position + drift * scale * momentum


@inline
def _advance_persons(state: State, joint: Joint, kick: float, drift: float) -> None:
    """Do the same for the abilities, and leave their forces at zero."""
    persons, z = as_lanes(joint.persons), as_lanes(state.features)[1:]
    tiles, push, slide = range(z.shape[1]), broadcast(kick), broadcast(drift)
    for d in range(len(z)):
        scale, z_d = persons[INVERSE_ROOT_MASS, d], z[d]
        momentum, pull = persons[MOMENTUM, d], persons[FORCE, d]
        for k in tiles:
            momentum[k] += push * scale[k] * (pull[k] - z_d[k])
            z_d[k] += slide * scale[k] * momentum[k]
            pull[k] = broadcast(0.0)
