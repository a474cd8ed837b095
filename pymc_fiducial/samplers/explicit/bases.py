"""Basis cells: their weights, and the move that exchanges them.

A basis multiplies the density by ``|det X| * prod(w)``, where ``X`` holds its cells' features and
``w`` is the density of the noise on a cell's face over the probability of its response.
"""

import math

from numpy import ndarray

from pymc_fiducial.compiled.lanes import WIDTH, as_lanes, broadcast, total, where_positive
from pymc_fiducial.compiled.matrices import defer_log
from pymc_fiducial.compiled.options import inline, kernel
from pymc_fiducial.compiled.random import integer, uniform
from pymc_fiducial.samplers.explicit.arrays import (
    ADJACENT,
    BASIS_RATE,
    GUESSING,
    RANDOM,
    SHARED,
    Face,
    Layout,
    State,
    Work,
    tally,
)
from pymc_fiducial.samplers.explicit.coupled import coupled_weight, weight_slope
from pymc_fiducial.samplers.explicit.determinants import (
    determinant_ratio,
    face_at,
    logit_at,
    replace_row,
    slot_at,
    slots_of,
)

# A border slot can seldom change its block, since each block must fill its own columns.
_SAME_GROUP = 0.75


@inline
def gap(layout: Layout, state: State, column: int) -> float:
    """Return a column's intercept less the next one's."""
    result = 0.0
    for t in range(layout.term_start[column], layout.slope_start[column + 1]):
        result += _gap_weight(layout, column, t) * state.values[layout.term_value[t]]
    return result


@inline
def _gap_weight(layout: Layout, column: int, term: int) -> float:
    sign = int(term < layout.slope_start[column]) - int(term >= layout.term_start[column + 1])
    return float(sign * layout.term_weight[term])


@kernel
def narrowness(layout: Layout, state: State, column: int) -> float:
    """Return ``1 / expm1(gap)`` for the category between a column and the next; 0 if none."""
    if column < 0 or layout.between[column] == 0:
        return 0.0
    return 1.0 / math.expm1(gap(layout, state, column))


@inline
def category_column(column: int, sign: int) -> int:
    """Return the column just below a cell's category."""
    return column if sign > 0 else column - 1


@inline
def _opposite_probability(layout: Layout, state: State, face: Face, features: ndarray) -> float:
    column, sign, person = face
    return 1.0 / (
        1.0 + math.exp(min(sign * logit_at(layout, state, column, features, person), 600.0))
    )


@kernel
def face_weight(layout: Layout, state: State, face: Face, features: ndarray) -> float:
    """Return ``w``, which for a binary logistic item is the chance of the opposite response."""
    if layout.kind[face[0]]:
        return coupled_weight(state.table, layout, state, face, features)
    opposite = _opposite_probability(layout, state, face, features)
    return opposite + narrowness(layout, state, category_column(face[0], face[1]))


@inline
def slot_weight(layout: Layout, state: State, slot: int) -> float:
    """Return the weight of the face in a slot."""
    return face_weight(layout, state, face_at(state, slot), state.features)


@kernel
def offer_slot(layout: Layout, state: State, slot: int, face: Face, odds: float) -> bool:
    """Give a face the slot with probability `odds` times the ratio of the bases' other factors."""
    ratio = odds * determinant_ratio(layout, state, slot, face, state.features)
    tally(state, BASIS_RATE, 0, 1)
    level = uniform(state.random)
    if level < ratio or layout.kind[face[0]]:
        ratio *= _multiplicity(layout, state, slot, face)
        ratio /= _multiplicity(layout, state, slot, face_at(state, slot))
    if not level < ratio:
        return False
    replace_row(layout, state, slot, face, state.features)
    tally(state, BASIS_RATE, 1, 0)
    return True


@kernel
def _multiplicity(layout: Layout, state: State, slot: int, face: Face) -> float:
    """Return the factor that a face brings beside those of its response in the other slots.

    Ties with ``t`` rival categories count ``t!``, and a wrong answer is both unknown and unguessed.
    No other response lies on two faces.
    """
    (column, sign, person), result = face, 1.0
    kind = layout.kind[column]
    for count in slots_of(layout, state, column, column + 1):
        other = slot_at(layout, state, column, column + 1, count)
        if state.slot_person[other] == person and other != slot:
            if state.slot_column[other] == column or not (
                kind == ADJACENT or (kind == GUESSING and sign < 0)
            ):
                return 0.0
            result += kind == ADJACENT
    return result


@inline
def is_on_offer(layout: Layout, state: State, slot: int, first: int, end: int) -> bool:
    """Say whether a block offers a slot in its columns: of several items, only the border's."""
    one_item = layout.column_item[first] == layout.column_item[end - 1]
    return bool(
        first <= state.slot_column[slot] < end and (one_item or slot >= layout.value_start[SHARED])
    )


@kernel
def update_basis(
    layout: Layout, state: State, work: Work, first: int, end: int, rounds: int
) -> None:
    """Offer each slot in columns `first` to `end`, `rounds` times, to a cell drawn by weight.

    ``work.opposite`` holds those cells' weights, less any `narrowness`.
    """
    opposite, cumulative = as_lanes(work.opposite), work.cumulative
    signs, running, base = as_lanes(layout.column_signs), broadcast(0.0), layout.column_start[first]
    for column in range(first, end):
        above, below = narrowness(layout, state, column), narrowness(layout, state, column - 1)
        for pack in range(layout.column_start[column], layout.column_start[column + 1]):
            extra = abs(signs[pack]) * where_positive(signs[pack], above, below)
            running += opposite[pack - base] + extra
            as_lanes(cumulative)[pack - base] = running

    n_packs, whole = layout.column_start[end] - base, total(running)
    for _ in range(rounds):
        for count in slots_of(layout, state, first, end):
            slot = slot_at(layout, state, first, end, count)
            if is_on_offer(layout, state, slot, first, end):
                pack, lane = search(cumulative, n_packs, whole * uniform(state.random))
                pack += base
                column = first
                while layout.column_start[column + 1] <= pack:
                    column += 1
                cell = pack * WIDTH + lane
                if work.opposite[cell - base * WIDTH] > 0:
                    offer_slot(layout, state, slot, column_face(layout, column, cell), 1.0)


@inline
def column_face(layout: Layout, column: int, cell: int) -> Face:
    """Return the face of a cell, given its place among all columns' cells."""
    listed, place = len(layout.column_persons) > 0, cell - layout.column_start[column] * WIDTH
    return (
        column,
        int(layout.column_signs[cell]),
        int(layout.column_persons[cell]) if listed else place,
    )


@kernel
def wander_border(layout: Layout, state: State) -> None:
    """Offer each border slot to a `random_cell`."""
    for slot in range(layout.value_start[SHARED], len(state.slot_person)):
        face, odds = random_cell(layout, state, slot)
        if odds > 0:
            odds *= face_weight(layout, state, face, state.features)
            offer_slot(layout, state, slot, face, odds / slot_weight(layout, state, slot))


@kernel
def random_cell(layout: Layout, state: State, slot: int) -> tuple[Face, float]:
    """Pick a person, mostly of a slot's group, and a cell of theirs that could take it.

    Returns its face and the odds of the way back, or 0 for no cell. An own
    slot keeps its column, which needs a dense layout.
    """
    leaver, low, high = state.slot_person[slot], 0, len(layout.positions)
    if uniform(state.random) < _SAME_GROUP:
        group = layout.person_group[leaver]
        low, high = layout.group_start[group], layout.group_start[group + 1]
    person = int(layout.group_persons[low + integer(state.random, high - low)])
    n_rows, own = _n_rows(layout, person), slot < layout.value_start[SHARED]
    if n_rows == 0:
        return (0, 0, person), 0.0
    row = state.slot_column[slot] if own else integer(state.random, n_rows)
    cell = (layout.tile_start[person // WIDTH] + row) * WIDTH + person % WIDTH
    column = int(layout.tile_columns[cell]) if len(layout.tile_columns) else row
    sign = int(layout.tile_signs[cell])
    return (column, sign, person), (sign != 0) * n_rows / _n_rows(layout, leaver)


@inline
def _n_rows(layout: Layout, person: int) -> int:
    return int(layout.tile_start[person // WIDTH + 1] - layout.tile_start[person // WIDTH])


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


@kernel
def add_basis_terms(
    layout: Layout, state: State, block: int, gradient: ndarray, hessian: ndarray
) -> float:
    """Return the log of a block's basis weights, its categories' widths and its own normal law.

    Its derivatives are added to `gradient`, and then to `hessian`, unless these are empty.
    """
    first, end = layout.block_columns[block, 0], layout.block_columns[block, 1]
    low, high = layout.block_values[block, 0], layout.block_values[block, 1]
    features, derivatives, result, product = state.features, len(gradient) > 0, 0.0, 1.0
    if low >= layout.value_start[RANDOM]:
        precision = state.effect_sd[0] ** -2
        result -= 0.5 * precision * state.values[low] ** 2
        if derivatives:
            gradient[0] -= precision * state.values[low]
            hessian[0, 0] += precision
    for column in range(first, end - 1):
        n_between = layout.between[column]
        if n_between:
            narrow = narrowness(layout, state, column)
            result -= n_between * math.log1p(narrow)
            if derivatives:
                _add_gap(layout, block, column, n_between * narrow, 1.0 + narrow, gradient, hessian)

    for count in slots_of(layout, state, first, end):
        slot = slot_at(layout, state, first, end, count)
        column, sign, person = face = face_at(state, slot)
        if not first <= column < end:
            continue
        if layout.kind[column]:
            result += math.log(face_weight(layout, state, face, features))
            start, stop = layout.unit[column, 0], layout.unit[column, 1]
            for t in range(layout.term_start[start], layout.term_start[stop] * derivatives):
                if low <= layout.term_value[t] < high:
                    x = layout.term_weight[t] * features[layout.term_feature[t], person]
                    slope = weight_slope(state.table, column - start, layout.term_column[t] - start)
                    gradient[layout.term_value[t] - low] += slope * x
            continue
        below, opposite = (
            category_column(column, sign),
            _opposite_probability(layout, state, face, features),
        )
        narrow = narrowness(layout, state, below)
        weight = opposite + narrow
        result, product = defer_log(result, product, weight)
        if not derivatives:
            continue
        density = opposite * (1.0 - opposite) / weight
        terms = range(layout.term_start[column], layout.term_start[column + 1])
        for t in terms:
            a = layout.term_value[t]
            if low <= a < high:
                x = layout.term_weight[t] * features[layout.term_feature[t], person]
                gradient[a - low] -= sign * density * x
                for u in terms if len(hessian) else range(0):
                    if low <= layout.term_value[u] <= a:
                        y = layout.term_weight[u] * features[layout.term_feature[u], person]
                        hessian[a - low, layout.term_value[u] - low] += density * opposite * x * y
        if narrow > 0:
            _add_gap(
                layout, block, below, -narrow * (1.0 + narrow) / weight, 0.0, gradient, hessian
            )
    return result + math.log(product)


@kernel
def _add_gap(
    layout: Layout, block: int, column: int, slope: float, bend: float, gradient: ndarray,
    hessian: ndarray,
) -> None:  # fmt: skip
    """Add the derivatives of a function of a `gap`, whose curvature is `bend` times its slope."""
    low, high = layout.block_values[block, 0], layout.block_values[block, 1]
    terms = range(layout.term_start[column], layout.slope_start[column + 1])
    for t in terms:
        a, x = layout.term_value[t], slope * _gap_weight(layout, column, t)
        if low <= a < high and x != 0.0:
            gradient[a - low] += x
            for u in terms if len(hessian) else range(0):
                if low <= layout.term_value[u] <= a:
                    y = _gap_weight(layout, column, u)
                    hessian[a - low, layout.term_value[u] - low] += bend * x * y
