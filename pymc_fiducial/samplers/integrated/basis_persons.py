"""The persons who hold basis slots: the only ones whose abilities are not integrated out.

Were their abilities to stay put while the items move, these few persons would pin the origin and
scale. So each keeps a **standardized ability** instead: one shifted and stretched as a weighted
sum of their logits would be.
"""

import math
from typing import NamedTuple

from numpy import ndarray

from pymc_fiducial.compiled.lanes import WIDTH, as_lanes, broadcast, total
from pymc_fiducial.compiled.matrices import clear, defer_log
from pymc_fiducial.compiled.options import inline, kernel
from pymc_fiducial.compiled.random import integer, uniform
from pymc_fiducial.samplers.explicit.arrays import (
    ADJACENT,
    RANDOM,
    SHARED,
    Face,
    Layout,
    State,
    Work,
)
from pymc_fiducial.samplers.explicit.bases import (
    add_basis_terms,
    column_face,
    face_weight,
    is_on_offer,
    offer_slot,
    random_cell,
    slot_weight,
)
from pymc_fiducial.samplers.explicit.cells import add_cells
from pymc_fiducial.samplers.explicit.coupled import add_coupled
from pymc_fiducial.samplers.explicit.determinants import face_at, invert_bases, slot_at, slots_of
from pymc_fiducial.samplers.integrated.coordinates import Roles, partner_slope
from pymc_fiducial.samplers.integrated.grid import INVERSE_SD, MEAN, Grid, add_by_value
from pymc_fiducial.samplers.integrated.grid_draws import draw_ability
from pymc_fiducial.samplers.integrated.population import add_to_population

# A small group's scale follows the abilities of its basis persons. A new ability for the same face
# is accepted twice as often as a new face.
_SAME_FACE = 0.6


class BasisPersons(NamedTuple):
    """Who may take a slot, and the cells of those who have one."""

    column_sides: ndarray  # (column + 1,): a **side** is its faces with one sign, lowest first
    side_start: ndarray  # (side + 1,)
    side_cells: ndarray  # (cell,)
    rounds: ndarray  # (2,): of exchanges: the share of a round for each sweep, and that now due
    exchanges: ndarray  # (block,): the mean number of offers of each slot in a round
    held: ndarray  # (person,): how many slots
    packed: ndarray  # (slot,): the person whose cells lie at its place below, or -1
    signs: ndarray  # lanes (column * pack,)
    features: ndarray  # lanes (2, pack)
    weights: ndarray  # (column,): of its logit in a standardized ability
    frame: ndarray  # (2,): the weighted sums of the intercepts and slopes, as last carried to
    standardized: ndarray  # (slot,)


@kernel
def exchange_persons(layout: Layout, state: State, grid: Grid, basis: BasisPersons) -> None:
    """Offer slots to cells of their blocks; a newcomer brings an ability from their own law.

    Cells are picked by column and response first, or a rare response would seldom be offered.
    A population's columns need cells of each group, so its slots are offered within those too.
    """
    invert_bases(layout, state)
    for block in range(len(layout.block_columns)):
        first, end = layout.block_columns[block, 0], layout.block_columns[block, 1]
        for count in slots_of(layout, state, first, end):
            slot = slot_at(layout, state, first, end, count)
            own = is_on_offer(layout, state, slot, first, end)
            for _ in range(int(basis.exchanges[block] + uniform(state.random)) if own else 0):
                column, start = first + integer(state.random, end - first), basis.side_start
                side = basis.column_sides[column] + integer(state.random, _n_sides(basis, column))
                leaving, sign, _ = face_at(state, slot)
                lowest = (
                    layout.unit[leaving, 0] - leaving if layout.kind[leaving] == ADJACENT else 0
                )
                left = basis.column_sides[leaving] + sign + (sign < 0) - lowest
                size = start[side + 1] - start[side]
                if size:
                    cell = basis.side_cells[start[side] + integer(state.random, size)]
                    odds = size * _n_sides(basis, column) / _n_sides(basis, leaving)
                    face, odds = (
                        column_face(layout, column, cell),
                        odds / (start[left + 1] - start[left]),
                    )
                    _offer(layout, state, grid, basis, slot, face, odds)
    first = layout.value_start[SHARED] if len(layout.tile_columns) else 0
    for slot in range(first, len(state.slot_person) * layout.moving[0]):
        face, odds = face_at(state, slot), 1.0
        if uniform(state.random) > _SAME_FACE:
            face, odds = random_cell(layout, state, slot)
        if odds > 0:
            _offer(layout, state, grid, basis, slot, face, odds)


@inline
def _n_sides(basis: BasisPersons, column: int) -> int:
    return int(basis.column_sides[column + 1] - basis.column_sides[column])


@kernel
def _offer(
    layout: Layout, state: State, grid: Grid, basis: BasisPersons, slot: int,
    face: Face, odds: float,
) -> None:  # fmt: skip
    """Offer a slot to a face, given the odds of the way back."""
    person, features = face[2], state.features
    odds /= slot_weight(layout, state, slot)
    _count(grid, basis, state.slot_person[slot], -1)
    ability = features[1, person]
    if basis.held[person] == 0:
        features[1, person] = draw_ability(grid, person, state.random)
    odds *= face_weight(layout, state, face, features)
    if not offer_slot(layout, state, slot, face, odds):
        features[1, person] = ability
    _count(grid, basis, state.slot_person[slot], 1)


@inline
def _count(grid: Grid, basis: BasisPersons, person: int, change: int) -> None:
    was_free = basis.held[person] == 0
    basis.held[person] += change
    for row in range(2):
        grid.counts[row, grid.of_person[person]] += int(basis.held[person] == 0) - int(was_free)


@kernel
def gather_persons(layout: Layout, state: State, work: Work, basis: BasisPersons) -> None:
    """Pack each person's cells at the place of their last slot."""
    stride = basis.features.shape[1]
    for slot, person in enumerate(state.slot_person):
        work.first_slot[person] = slot
    for slot, person in enumerate(state.slot_person):
        last = work.first_slot[person] == slot
        basis.features[0, slot] = last
        basis.standardized[slot] = basis.frame[0] + _scale(basis) * state.features[1, person]
        if basis.packed[slot] != (person if last else -1):
            basis.packed[slot], first = person if last else -1, layout.tile_start[person // WIDTH]
            for column in range(len(layout.column_item)):
                basis.signs[column * stride + slot] = 0.0
            for row in range(first, layout.tile_start[person // WIDTH + 1] * last):
                cell = row * WIDTH + person % WIDTH
                column = int(layout.tile_columns[cell]) if len(layout.tile_columns) else row - first
                basis.signs[column * stride + slot] += layout.tile_signs[cell]


@inline
def _scale(basis: BasisPersons) -> float:
    """Return the standardized ability's slope. It is never 0, where a chain could not pass."""
    return math.sqrt(1.0 + basis.frame[1] ** 2)


@kernel
def carry_persons(state: State, grid: Grid, basis: BasisPersons) -> None:
    """Set the abilities from the standardized ones, after `lay_grid`."""
    level = slope = 0.0
    for column, weight in enumerate(basis.weights):
        level += weight * grid.columns[0, column]
        slope += weight * grid.columns[1, column]
    basis.frame[0], basis.frame[1] = level, slope
    for slot, person in enumerate(state.slot_person):
        ability = (basis.standardized[slot] - level) / _scale(basis)
        state.features[1, person] = basis.features[1, slot] = ability


@kernel
def add_persons(
    layout: Layout, state: State, work: Work, grid: Grid, roles: Roles, basis: BasisPersons,
    gradient: ndarray,
) -> float:  # fmt: skip
    """Return the log density of the bases and their persons, and set its gradient by value."""
    clear(gradient)
    result, product = _add_responses(layout, state, work, grid, basis, gradient), 1.0
    for block in range(len(layout.block_values)):
        own = gradient[layout.block_values[block, 0] :]
        terms = add_basis_terms(layout, state, block, own, work.hessian[:0])
        if (
            layout.block_values[block, 0] < layout.value_start[SHARED]
        ):  # the shared one repeats them
            result += terms

    # Shifting or stretching all these abilities acts as a change of the items would. A stretch
    # also widens each person's range, and the determinant for each free slope and scale.
    shift = stretch = 0.0
    n_free, power, normals = layout.value_start[RANDOM], len(state.covariance) - 1.0, grid.normals
    for value in range(len(state.values)):
        shift += roles.multiple[value] * partner_slope(state, roles, value) * gradient[value]
        if roles.is_slope[value]:
            power, stretch = (
                power + (value < n_free),
                stretch + state.values[value] * gradient[value],
            )
    for slot, person in enumerate(state.slot_person):
        if basis.features[0, slot]:
            pattern, z = grid.of_person[person], float(basis.features[1, slot])
            inverse_sd = float(normals[INVERSE_SD, pattern])
            residual = (z - normals[MEAN, pattern]) * inverse_sd
            pull = residual * inverse_sd
            power, shift, stretch = power + 1.0, shift - pull, stretch - pull * z
            result -= 0.5 * residual**2
            if len(grid.groups):
                result, product = defer_log(result, product, inverse_sd)
                border = gradient[len(state.values) :]
                add_to_population(layout, grid, pattern, pull, residual**2 - 1.0, border)
    scale = _scale(basis)
    result -= power * math.log(scale)
    stretch = (stretch + power) * basis.frame[1] / scale
    for column, weight in enumerate(basis.weights):
        add_by_value(layout, column, -weight * shift / scale, -weight * stretch / scale, gradient)

    # Each of the population's columns brings an item's slope into the determinant.
    for column in state.slot_column[n_free:]:
        slope = layout.term_value[layout.slope_start[layout.unit[column, 0]]]
        result, product = defer_log(result, product, abs(state.values[slope]))
        gradient[slope] += 1.0 / state.values[slope]
    return result + math.log(product)


@inline
def _add_responses(
    layout: Layout, state: State, work: Work, grid: Grid, basis: BasisPersons, gradient: ndarray
) -> float:
    """Return the log-likelihood of the basis persons' responses, and add its gradient."""
    multipliers, scores = as_lanes(work.multipliers), as_lanes(work.lane_gradient)
    signs, features, result = as_lanes(basis.signs), as_lanes(basis.features), 0.0
    for first, kind in enumerate(layout.kind):
        width, n = (
            (layout.unit[first, 1] - first) * (layout.unit[first, 0] == first),
            features.shape[1],
        )
        for t in range(2 * width):
            work.rows[t], work.places[t], work.targets[t] = t % 2, t // 2, t
            multipliers[t], scores[t] = (
                broadcast(grid.columns[t % 2, first + t // 2]),
                broadcast(0.0),
            )
        cells = signs[first * n :]
        if not kind:
            result += total(add_cells(work, cells[:n], features, 0, 2, 2, as_lanes(work.opposite)))
        elif width:
            counts = (2 * width, 2 * width, False)
            shape, strides = (kind, width, n), (n, 1, 0)
            result += total(
                add_coupled(
                    state.table, work, shape, cells, features, 0, strides, counts, cells[:0]
                )
            )
        for k in range(width):
            add_by_value(
                layout, first + k, total(scores[2 * k]), total(scores[2 * k + 1]), gradient
            )
    return result
