"""The persons who hold basis slots: the only ones whose abilities are not integrated out.

Were their abilities to stay put while the items move, these few persons would pin the origin and
scale. So each keeps a **standing** instead: their ability, shifted and stretched as a weighted
sum of their logits would be.
"""

import math
from typing import NamedTuple

from numpy import ndarray

from pymc_fiducial.compiled.lanes import WIDTH, as_lanes, broadcast, total
from pymc_fiducial.compiled.options import compact, inline
from pymc_fiducial.compiled.random import integer, uniform
from pymc_fiducial.samplers.explicit.arrays import Layout, State, Work
from pymc_fiducial.samplers.explicit.bases import (
    add_basis_terms,
    cell_weight,
    is_on_offer,
    offer_slot,
)
from pymc_fiducial.samplers.explicit.cells import add_cells
from pymc_fiducial.samplers.explicit.determinants import invert_bases, slot_at, slots_of
from pymc_fiducial.samplers.integrated.grid import Grid
from pymc_fiducial.samplers.integrated.grid_draws import draw_ability


class Holders(NamedTuple):
    """Who may take a slot, and the cells of those who have one."""

    side_start: ndarray  # (2 * column + 1,): the persons with a 1, then a 0, in each column
    side_persons: ndarray  # (cell,)
    exchanges: ndarray  # (group,): the chance that a sweep offers one of its slots
    held: ndarray  # (person,): how many slots
    signs: ndarray  # lanes (column, pack)
    features: ndarray  # lanes (2, pack)
    weights: ndarray  # (column,): of its logit in a standing
    frame: ndarray  # (2,): the weighted sums of the intercepts and slopes, as last carried to
    standings: ndarray  # (slot,)


@compact
def exchange_holders(
    layout: Layout, state: State, work: Work, grid: Grid, holders: Holders
) -> None:
    """Offer slots to cells of their groups; a newcomer brings an ability from their own law.

    Cells are picked by column and response first, or a rare response would seldom be offered.
    """
    invert_bases(layout, state, work)
    for group in range(len(layout.group_columns)):
        first, end = layout.group_columns[group, 0], layout.group_columns[group, 1]
        for count in slots_of(layout, work, first, end):
            slot = slot_at(layout, end, count)
            own = is_on_offer(layout, state, slot, first, end)
            if own and uniform(state.random) < holders.exchanges[group]:
                side = 2 * first + integer(state.random, 2 * (end - first))
                _offer(layout, state, work, grid, holders, slot, side)
    gather_holders(layout, state, work, holders)


@inline
def _offer(
    layout: Layout, state: State, work: Work, grid: Grid, holders: Holders, slot: int, side: int
) -> None:
    features, start = state.features, holders.side_start
    column, sign, leaver = state.slot_column[slot], state.slot_sign[slot], state.slot_person[slot]
    own = 2 * column + (sign < 0)
    odds = (start[side + 1] - start[side]) / (start[own + 1] - start[own])
    odds /= cell_weight(layout, state, column, sign, features, leaver)
    _count(grid, holders, leaver, -1)

    person = holders.side_persons[
        start[side] + integer(state.random, start[side + 1] - start[side])
    ]
    column, sign, ability = side // 2, 1 - 2 * (side % 2), features[1, person]
    if holders.held[person] == 0:
        features[1, person] = draw_ability(grid, person, state.random)
    odds *= cell_weight(layout, state, column, sign, features, person)
    if not offer_slot(layout, state, work, slot, column, sign, person, odds):
        features[1, person] = ability
    _count(grid, holders, state.slot_person[slot], 1)


@inline
def _count(grid: Grid, holders: Holders, person: int, change: int) -> None:
    was_free = holders.held[person] == 0
    holders.held[person] += change
    for row in range(2):
        grid.counts[row, grid.of_person[person]] += int(holders.held[person] == 0) - int(was_free)


@compact
def gather_holders(layout: Layout, state: State, work: Work, holders: Holders) -> None:
    """Pack each holder's cells at the place of their last slot."""
    for slot, person in enumerate(state.slot_person):
        work.first_slot[person] = slot
    for slot, person in enumerate(state.slot_person):
        last = work.first_slot[person] == slot
        holders.features[0, slot] = last
        holders.standings[slot] = holders.frame[0] + _scale(holders) * state.features[1, person]
        cells = layout.tile_signs[layout.tile_start[person // WIDTH] * WIDTH + person % WIDTH :]
        for column in range(len(holders.signs)):
            holders.signs[column, slot] = cells[column * WIDTH] if last else 0.0


@inline
def _scale(holders: Holders) -> float:
    """Return the standing's slope. It is never 0, where a chain could not pass."""
    return math.sqrt(1.0 + holders.frame[1] ** 2)


@compact
def carry_holders(state: State, grid: Grid, holders: Holders) -> None:
    """Give the holders the abilities that keep their standings, after `lay_grid`."""
    level = slope = 0.0
    for column, weight in enumerate(holders.weights):
        level += weight * grid.columns[0, column]
        slope += weight * grid.columns[1, column]
    holders.frame[0], holders.frame[1] = level, slope
    for slot, person in enumerate(state.slot_person):
        ability = (holders.standings[slot] - level) / _scale(holders)
        state.features[1, person] = holders.features[1, slot] = ability


@compact
def add_holders(
    layout: Layout, state: State, work: Work, grid: Grid, holders: Holders, gradient: ndarray
) -> float:
    """Return the log density of the holders and their bases, and set its gradient by value."""
    for value in range(len(gradient)):
        gradient[value] = 0.0
    result = _add_responses(layout, work, grid, holders, gradient)
    for group in range(len(layout.group_values)):
        low, high = layout.group_values[group, 0], layout.group_values[group, 1]
        for a in range(high - low):
            work.gradient[a] = 0.0
        terms = add_basis_terms(layout, state, work, group, True)
        if group == 0 or layout.group_columns[group, 0]:  # a common slope's group repeats them
            result += terms
        for a in range(high - low):
            gradient[low + a] += work.gradient[a]

    # Shifting or stretching all these abilities acts as a change of the items would. A stretch
    # also widens each holder's range, and one determinant for each free slope.
    shift = stretch = 0.0
    n_slots, n_columns = len(state.slot_person), len(layout.column_item)
    power = float(n_slots - n_columns)
    for slot in range(n_slots):
        counted, z = holders.features[0, slot], holders.features[1, slot]
        power, shift, stretch = power + counted, shift - counted * z, stretch - counted * z * z
    scale = _scale(holders)
    result += 0.5 * stretch - power * math.log(scale)
    for column in range(n_columns):
        intercept, slope = layout.term_value[2 * column], layout.term_value[2 * column + 1]
        shift += state.values[slope] * gradient[intercept]
        stretch += state.values[slope] * gradient[slope] * leads_slope(layout, column)
    stretch = (stretch + power) * holders.frame[1] / scale
    for column, weight in enumerate(holders.weights):
        gradient[layout.term_value[2 * column]] -= weight * shift / scale
        gradient[layout.term_value[2 * column + 1]] -= weight * stretch / scale
    return result


@inline
def leads_slope(layout: Layout, column: int) -> bool:
    """Say whether a column is the first of those that share its slope."""
    return bool(
        column == 0 or layout.term_value[2 * column - 1] != layout.term_value[2 * column + 1]
    )


@inline
def _add_responses(
    layout: Layout, work: Work, grid: Grid, holders: Holders, gradient: ndarray
) -> float:
    """Return the log-likelihood of the holders' responses, and add its gradient."""
    multipliers, scores = as_lanes(work.multipliers), as_lanes(work.lane_gradient)
    signs, result = as_lanes(holders.signs), 0.0
    for column in range(len(signs)):
        for t in range(2):
            work.rows[t] = work.targets[t] = t
            multipliers[t], scores[t] = broadcast(grid.columns[t, column]), broadcast(0.0)
        result += total(add_cells(work, signs[column], as_lanes(holders.features), 0, 2, 2, 0))
        for t in range(2):
            gradient[layout.term_value[2 * column + t]] += total(scores[t])
    return result
