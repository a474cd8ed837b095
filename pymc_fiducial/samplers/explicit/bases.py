"""Basis cells: their weights, and the move that exchanges them.

A basis multiplies the density by ``|det X| * prod(w)``, where ``X`` holds its cells' features and
``w`` is the logistic density at a cell's logit over the probability of its response.
"""

import math

from numpy import ndarray

from pymc_fiducial.compiled.lanes import WIDTH, Lanes, as_lanes, broadcast, total, where_positive
from pymc_fiducial.compiled.options import compact, inline
from pymc_fiducial.compiled.random import uniform
from pymc_fiducial.samplers.explicit.arrays import BASIS_RATE, Layout, State, tally
from pymc_fiducial.samplers.explicit.determinants import (
    determinant_ratio,
    replace_row,
    slot_at,
    slots_of,
)


@inline
def intercept(layout: Layout, column: int) -> int:
    """Return the index of a column's intercept among the values."""
    return layout.term_value[layout.term_start[column]]


@compact
def narrowness(layout: Layout, state: State, column: int) -> float:
    """Return ``1 / expm1(gap)`` for the category between a column and the next; 0 if none."""
    if column < 0 or layout.between[column] == 0:
        return 0.0
    gap = state.values[intercept(layout, column)] - state.values[intercept(layout, column + 1)]
    return 1.0 / math.expm1(gap)


@inline
def category_column(column: int, sign: int) -> int:
    """Return the column just below a cell's category."""
    return column if sign > 0 else column - 1


@compact
def opposite_probability(
    layout: Layout, state: State, column: int, sign: int, features: ndarray, person: int
) -> float:
    """Return ``F(-sign * logit)`` for a cell."""
    logit = 0.0
    for t in range(layout.term_start[column], layout.term_start[column + 1]):
        logit += state.values[layout.term_value[t]] * features[layout.term_feature[t], person]
    return 1.0 / (1.0 + math.exp(min(sign * logit, 700.0)))


@inline
def cell_weight(
    layout: Layout, state: State, column: int, sign: int, features: ndarray, person: int
) -> float:
    """Return ``w``, which for a binary item is the probability of the opposite response."""
    opposite = opposite_probability(layout, state, column, sign, features, person)
    return opposite + narrowness(layout, state, category_column(column, sign))


@compact
def offer_slot(
    layout: Layout, state: State, slot: int, column: int, sign: int, person: int, odds: float
) -> bool:
    """Give a cell the slot with probability `odds` times the ratio of determinants."""
    ratio = odds * abs(determinant_ratio(layout, state, slot, column, state.features, person))
    tally(state, BASIS_RATE, 0, 1)
    if not uniform(state.random) < ratio:
        return False
    for count in slots_of(layout, column, column + 1):
        other = slot_at(layout, column + 1, count)
        same_item = layout.column_item[state.slot_column[other]] == layout.column_item[column]
        if other != slot and same_item and state.slot_person[other] == person:
            return False
    replace_row(layout, state, slot, column, state.features, person)
    state.slot_column[slot], state.slot_sign[slot], state.slot_person[slot] = column, sign, person
    tally(state, BASIS_RATE, 1, 0)
    return True


@inline
def is_on_offer(layout: Layout, state: State, slot: int, first: int, end: int) -> bool:
    """Say whether a block offers a slot: an item those in its columns, a common slope its own."""
    one_item = layout.column_item[first] == layout.column_item[end - 1]
    return bool(
        first <= state.slot_column[slot] < end and (one_item or slot == layout.shared_slot[0])
    )


@compact
def update_basis(
    layout: Layout, state: State, first: int, end: int, opposite: Lanes, cumulative: ndarray
) -> None:
    """Offer each slot in columns `first` to `end` to a cell of theirs drawn by weight.

    `opposite` holds those cells' opposite probabilities, and `cumulative` is scratch space.
    """
    signs, running, base = as_lanes(layout.column_signs), broadcast(0.0), layout.column_start[first]
    for column in range(first, end):
        above, below = narrowness(layout, state, column), narrowness(layout, state, column - 1)
        for pack in range(layout.column_start[column], layout.column_start[column + 1]):
            extra = abs(signs[pack]) * where_positive(signs[pack], above, below)
            running += opposite[pack - base] + extra
            as_lanes(cumulative)[pack - base] = running

    n_packs, whole = layout.column_start[end] - base, total(running)
    for count in slots_of(layout, first, end):
        slot = slot_at(layout, end, count)
        if is_on_offer(layout, state, slot, first, end):
            pack, lane = search(cumulative, n_packs, whole * uniform(state.random))
            pack += base
            column = first
            while layout.column_start[column + 1] <= pack:
                column += 1
            cell = pack * WIDTH + lane
            if len(layout.column_persons):
                person = layout.column_persons[cell]
            else:
                person = cell - layout.column_start[column] * WIDTH
            sign = int(layout.column_signs[cell])
            if sign != 0:
                offer_slot(layout, state, slot, column, sign, person, 1.0)


@inline
def search(cumulative: ndarray, n_packs: int, target: float) -> tuple[int, int]:
    """Find the cell where weights summed down each lane, lane after lane, reach `target`."""
    last, lane = (n_packs - 1) * WIDTH, 0
    while lane < WIDTH - 1 and target > cumulative[last + lane]:
        target -= cumulative[last + lane]
        lane += 1
    low, size = 0, n_packs
    while size > 1:
        half = size // 2
        low += half * (cumulative[(low + half - 1) * WIDTH + lane] < target)
        size -= half
    return low, lane


@compact
def add_basis_terms(
    layout: Layout, state: State, block: int, gradient: ndarray, hessian: ndarray
) -> float:
    """Return the log of a block's basis weights and of its categories' widths.

    Its derivatives are added to `gradient` and `hessian`, unless the first is empty.
    """
    first, end = layout.block_columns[block, 0], layout.block_columns[block, 1]
    low, high = layout.block_values[block, 0], layout.block_values[block, 1]
    features, derivatives, result = state.features, len(gradient) > 0, 0.0
    for column in range(first, end - 1):
        n_between = layout.between[column]
        if n_between:
            narrow = narrowness(layout, state, column)
            result -= n_between * math.log1p(narrow)
            a = intercept(layout, column) - low
            if derivatives and a >= 0:
                gradient[a] += n_between * narrow
                gradient[a + 1] -= n_between * narrow
                curvature = n_between * narrow * (1.0 + narrow)
                hessian[a, a] += curvature
                hessian[a + 1, a + 1] += curvature
                hessian[a + 1, a] -= curvature

    for count in slots_of(layout, first, end):
        slot = slot_at(layout, end, count)
        column, sign = state.slot_column[slot], state.slot_sign[slot]
        if not first <= column < end:
            continue
        person, below = state.slot_person[slot], category_column(column, sign)
        opposite = opposite_probability(layout, state, column, sign, features, person)
        narrow = narrowness(layout, state, below)
        weight = opposite + narrow
        result += math.log(weight)
        if not derivatives:
            continue
        density = opposite * (1.0 - opposite) / weight
        for t in range(layout.term_start[column], layout.term_start[column + 1]):
            a, x = layout.term_value[t], features[layout.term_feature[t], person]
            if low <= a < high:
                gradient[a - low] -= sign * density * x
                for u in range(layout.term_start[column], t + 1):
                    if low <= layout.term_value[u] < high:
                        product = x * features[layout.term_feature[u], person]
                        hessian[a - low, layout.term_value[u] - low] += density * opposite * product
        if narrow > 0 and intercept(layout, below) >= low:
            a = intercept(layout, below) - low
            gradient[a] -= narrow * (1.0 + narrow) / weight
            gradient[a + 1] += narrow * (1.0 + narrow) / weight
    return result
