"""The persons who hold basis slots: the only ones whose abilities are not integrated out."""

from typing import NamedTuple

from numpy import ndarray

from pymc_fiducial.kernels.arrays import Layout, State, Work
from pymc_fiducial.kernels.bases import cell_weight, invert_bases, offer_slot
from pymc_fiducial.kernels.cells import add_cells
from pymc_fiducial.kernels.compiled import compact, inline
from pymc_fiducial.kernels.grid import Grid, draw_ability, response_sign
from pymc_fiducial.kernels.lanes import as_lanes, broadcast, total
from pymc_fiducial.kernels.random import integer


class Holders(NamedTuple):
    """Who may take a slot, and the cells of those who have one."""

    side_start: ndarray  # (2 * column + 1,): the persons with a 1, then a 0, in each column
    side_persons: ndarray  # (cell,)
    held: ndarray  # (person,): how many slots
    signs: ndarray  # lanes (column, pack)
    features: ndarray  # lanes (2, pack)


@compact
def exchange_holders(
    layout: Layout, state: State, work: Work, grid: Grid, holders: Holders
) -> None:
    """Offer every slot to a cell of its group; a newcomer brings an ability from their own law.

    Cells are picked by column and response first, or a rare response would seldom be offered.
    """
    invert_bases(layout, state, work)
    for group in range(len(layout.group_columns)):
        first, end = layout.group_columns[group, 0], layout.group_columns[group, 1]
        for slot in range(layout.column_block[first, 0], layout.column_block[first, 1]):
            if first <= state.slot_column[slot] < end:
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
        features[1, person] = draw_ability(layout, work, grid, person, state.random)
    odds *= cell_weight(layout, state, column, sign, features, person)
    if not offer_slot(layout, state, work, slot, column, sign, person, odds):
        features[1, person] = ability
    _count(grid, holders, state.slot_person[slot], 1)


@inline
def _count(grid: Grid, holders: Holders, person: int, change: int) -> None:
    was_free = holders.held[person] == 0
    holders.held[person] += change
    grid.counts[grid.of_person[person]] += int(holders.held[person] == 0) - int(was_free)


@compact
def gather_holders(layout: Layout, state: State, work: Work, holders: Holders) -> None:
    """Pack each holder's cells at the place of their last slot."""
    for slot, person in enumerate(state.slot_person):
        work.first_slot[person] = slot
    for slot, person in enumerate(state.slot_person):
        holders.features[0, slot], holders.features[1, slot] = 1.0, state.features[1, person]
        for column in range(len(holders.signs)):
            last = work.first_slot[person] == slot
            holders.signs[column, slot] = last * response_sign(layout, person, column)


@compact
def add_holders(layout: Layout, work: Work, holders: Holders, gradient: ndarray) -> float:
    """Return the log-likelihood of the holders' responses, and add its gradient, by value."""
    coefficients, multipliers = as_lanes(work.coefficients), as_lanes(work.multipliers)
    scores, signs, result = as_lanes(work.lane_gradient), as_lanes(holders.signs), 0.0
    for column in range(len(signs)):
        for t in range(2):
            work.rows[t] = work.targets[t] = t
            multipliers[t], scores[t] = coefficients[t, column], broadcast(0.0)
        result += total(add_cells(work, signs[column], as_lanes(holders.features), 0, 2, 2, 0))
        for t in range(2):
            gradient[layout.term_value[2 * column + t]] += total(scores[t])
    return result
