"""The basis's determinant, as ratios for a change of one row.

The basis matrix has a block for each item's own values, and a **border** of columns for all that
items share: tied values, a regression's coefficients, the population, and the scale of random
effects. Each item fills its own slots, and the **border slots** may lie in any item. So the
determinant is that of the blocks times that of their Schur complement, and both keep an inverse.

An item with border slots could call several sets of its cells its own. Each such labelling gets the
share ``det(own)**2 / det(Gram matrix of all)``, and these add up to 1 (Cauchy and Binet).

A face's row holds the derivatives of its column's logit. One between categories that are further
apart adds up the logits between them. Its features are passed as a table and a place in that.
"""

import math

from numpy import ndarray

from pymc_fiducial.compiled.matrices import add_multiple, add_outer, cholesky, clear, defer_log
from pymc_fiducial.compiled.options import inline, kernel
from pymc_fiducial.samplers.explicit.arrays import FIXED, RANDOM, SHARED, Face, Layout, State

SINGULAR = 1e-9  #: a change that shrinks a determinant so much is refused, as rounding decides it


@inline
def face_at(state: State, slot: int) -> Face:
    """Return the face in a slot."""
    return state.slot_column[slot], state.slot_sign[slot], state.slot_person[slot]


@inline
def _terms(layout: Layout, face: Face) -> range:
    column, sign, _ = face
    return range(
        layout.term_start[column + min(sign + 1, 0)], layout.term_start[column + max(sign, 1)]
    )


@kernel
def logit_at(layout: Layout, state: State, column: int, features: ndarray, person: int) -> float:
    """Return a person's logit in a column."""
    logit = 0.0
    for t in range(layout.term_start[column], layout.term_start[column + 1]):
        coefficient = layout.term_weight[t] * state.values[layout.term_value[t]]
        logit += coefficient * features[layout.term_feature[t], person]
    return logit


@inline
def slots_of(layout: Layout, state: State, first: int, end: int) -> range:
    """Count through the slots that columns `first` to `end` may fill, for `slot_at`."""
    extras = state.extras[_filler(layout, state, first, end)]
    return range(layout.column_block[first, 0], layout.column_block[end - 1, 1] + extras)


@inline
def slot_at(layout: Layout, state: State, first: int, end: int, count: int) -> int:
    """Return a slot of `slots_of`, which ends with the border's."""
    past = count - layout.column_block[end - 1, 1]
    return count if past < 0 else state.extra_slots[_filler(layout, state, first, end), past]


@inline
def _filler(layout: Layout, state: State, first: int, end: int) -> int:
    """Return the item of some columns, or for several items the row that lists the whole border."""
    item = layout.column_item[first]
    return int(item if item == layout.column_item[end - 1] else len(state.extras) - 1)


@kernel
def _list_extras(layout: Layout, state: State, item: int) -> None:
    count = 0
    for slot in range(layout.value_start[SHARED], len(state.slot_person)):
        if layout.column_item[state.slot_column[slot]] == item:
            state.extra_slots[item, count], count = slot, count + 1
    state.extras[item] = count


@inline
def determinant_ratio(
    layout: Layout, state: State, slot: int, face: Face, features: ndarray
) -> float:
    """Return the factor by which a face would change the density's determinants in this slot."""
    if state.extras[layout.column_item[state.slot_column[slot]]]:
        return _bordered_ratio(layout, state, slot, face, features)
    return abs(_share(layout, state, slot, face, features, face[2]))


@kernel
def replace_row(layout: Layout, state: State, slot: int, face: Face, features: ndarray) -> None:
    """Give a face the slot, and update the inverses."""
    (column, _, person), leaving = face, layout.column_item[state.slot_column[slot]]
    if state.extras[leaving]:
        _update_border(layout, state, slot, face, features, person)
    if slot < layout.value_start[SHARED]:
        _update_block(layout, state, slot, face, features, person)
    state.slot_column[slot], state.slot_sign[slot], state.slot_person[slot] = face
    if layout.column_item[column] != leaving:
        _list_extras(layout, state, leaving)
        _list_extras(layout, state, layout.column_item[column])
    _hold(state, slot, features, person)


@kernel
def follow_values(layout: Layout, state: State, first: int, end: int) -> float:
    """Bring the border up to date with the values of some columns; return its log determinant.

    A slope enters the population's columns, and a random effect its scale's. The result is up to
    a constant, which exchanges of faces change.
    """
    filler = _filler(layout, state, first, end)
    for slot in state.extra_slots[filler, : state.extras[filler] * layout.moving[0]]:
        if first <= state.slot_column[slot] < end:
            pivot = _update_border(layout, state, slot, face_at(state, slot), state.held, slot)
            state.log_determinant[0] += math.log(abs(pivot))
    return float(state.log_determinant[0])


@kernel
def invert_bases(layout: Layout, state: State) -> float:
    """Set the inverses afresh, with pivoting, and return the border's log determinant."""
    for column in range(len(layout.column_item)):
        if column == 0 or layout.column_item[column - 1] != layout.column_item[column]:
            invert_basis(layout, state, column)
    for slot, person in enumerate(state.slot_person):
        _hold(state, slot, state.features, person)

    inverse, size, state.log_determinant[0] = state.inverse, len(state.row), 0.0
    for a in range(size):
        clear(inverse[a])
        inverse[a, a] = 1.0
    result, product, overlaps = 0.0, 1.0, state.overlaps
    for place in range(size):
        slot = layout.value_start[SHARED] + place
        _reduce(layout, state, face_at(state, slot), state.held, slot)
        _overlap(state)
        best = place
        for other in range(place, size):
            best = other if abs(overlaps[other]) > abs(overlaps[best]) else best
        for b in range(size):
            inverse[b, place], inverse[b, best] = inverse[b, best], inverse[b, place]
            state.direction[b] = inverse[b, place]
        pivot = overlaps[best]
        overlaps[best] = overlaps[place]
        overlaps[place] = pivot - 1.0
        add_outer(inverse, -1.0 / pivot, state.direction, overlaps)
        result, product = defer_log(result, product, abs(pivot))
    return result + math.log(product)


@kernel
def invert_basis(layout: Layout, state: State, column: int) -> float:
    """Invert the block of a column's item; return its ``|det|``."""
    first, end = layout.column_block[column, 0], layout.column_block[column, 1]
    duals, features, determinant = state.duals, state.features, 1.0
    for slot in range(first, end):
        for a in range(end - first):
            duals[slot, a] = a == slot - first
    for slot in range(first, end):
        face, person = face_at(state, slot), state.slot_person[slot]
        pivot, best = slot, 0.0
        for other in range(slot, end):
            size = abs(_share(layout, state, other, face, features, person))
            if size > best:
                pivot, best = other, size
        for a in range(end - first):
            duals[slot, a], duals[pivot, a] = duals[pivot, a], duals[slot, a]
        _update_block(layout, state, slot, face, features, person)
        determinant *= best
    return determinant


@inline
def _share(
    layout: Layout, state: State, slot: int, face: Face, features: ndarray, place: int
) -> float:
    """Return the weight of an own slot's row, when the block's rows make up a face's."""
    first, end = layout.column_block[face[0], 0], layout.column_block[face[0], 1]
    share = 0.0
    for t in _terms(layout, face):
        value = layout.term_value[t]
        if value < end:
            entry = layout.term_weight[t] * features[layout.term_feature[t], place]
            share += state.duals[slot, value - first] * entry
    return share


@kernel
def _update_block(
    layout: Layout, state: State, slot: int, face: Face, features: ndarray, place: int
) -> None:
    first, end = layout.column_block[face[0], 0], layout.column_block[face[0], 1]
    dual, scale = state.duals[slot], 1.0 / _share(layout, state, slot, face, features, place)
    for a in range(end - first):
        dual[a] *= scale
    for other in range(first, end):
        overlap = _share(layout, state, other, face, features, place)
        if other != slot and overlap != 0.0:
            for a in range(end - first):
                state.duals[other, a] -= overlap * dual[a]


@inline
def _hold(state: State, slot: int, features: ndarray, place: int) -> None:
    """Keep the features that the border's inverse knows for a slot."""
    for feature in range(len(state.held)):
        state.held[feature, slot] = features[feature, place]


@kernel
def _bordered_ratio(
    layout: Layout, state: State, slot: int, face: Face, features: ndarray
) -> float:
    """Return `determinant_ratio` for a slot whose item has border slots."""
    column, _, person = face
    ratio = abs(_pivot(layout, state, slot, face, features, person))
    if slot < layout.value_start[SHARED]:
        share = _share(layout, state, slot, face, features, person)
        if abs(share) < SINGULAR:
            return 0.0
        ratio *= share**2
    leaving = state.slot_column[slot]
    ratio *= _gram_ratio(layout, state, leaving, slot, face, features)
    if layout.column_item[leaving] != layout.column_item[column]:
        ratio *= _gram_ratio(layout, state, column, slot, face, features)
    return ratio


@kernel
def _gram_ratio(
    layout: Layout, state: State, column: int, slot: int, face: Face, features: ndarray
) -> float:
    """Return the Gram determinant of a column's item now, over that with a face in a slot."""
    size = layout.column_block[column, 1] - layout.column_block[column, 0]
    before, after = state.block_grams[0], state.block_grams[1]
    for a in range(size):
        for b in range(a + 1):
            before[a, b] = after[a, b] = 0.0
    for count in slots_of(layout, state, column, column + 1) if size else range(0):
        kept = slot_at(layout, state, column, column + 1, count)
        _add_square(layout, state, face_at(state, kept), state.held, kept, True, kept != slot)
    if layout.column_item[face[0]] == layout.column_item[column]:
        _add_square(layout, state, face, features, face[2], False, True)
    return math.exp(2.0 * (cholesky(before, size) - cholesky(after, size)))


@kernel
def _add_square(
    layout: Layout, state: State, face: Face, features: ndarray, place: int, before: bool,
    after: bool,
) -> None:  # fmt: skip
    """Add the outer product of a face's own entries to either Gram matrix of its block."""
    first, end = layout.column_block[face[0], 0], layout.column_block[face[0], 1]
    terms = _terms(layout, face)
    for t in terms:
        a = layout.term_value[t]
        entry = layout.term_weight[t] * features[layout.term_feature[t], place]
        for u in terms:
            b = layout.term_value[u]
            if b <= a < end:
                square = entry * layout.term_weight[u] * features[layout.term_feature[u], place]
                state.block_grams[0, a - first, b - first] += square * before
                state.block_grams[1, a - first, b - first] += square * after


@kernel
def _pivot(
    layout: Layout, state: State, slot: int, face: Face, features: ndarray, place: int
) -> float:
    """Return the ratio of the whole determinant for a face in a slot.

    Whichever slot it takes, the Schur complement changes by a multiple of the face's reduced row
    in each of that item's border slots.
    """
    _reduce(layout, state, face, features, place)
    first, item = layout.value_start[SHARED], layout.column_item[face[0]]
    if slot >= first:
        return _overlap_with(state, slot - first)
    result = -_share(layout, state, slot, face, features, place)
    for extra in state.extra_slots[item, : state.extras[item]]:
        share = _share(layout, state, slot, face_at(state, extra), state.held, extra)
        result += share * _overlap_with(state, extra - first)
    return result


@kernel
def _update_border(
    layout: Layout, state: State, slot: int, face: Face, features: ndarray, place: int
) -> float:
    """Update the border's inverse for a face in a slot, and return the `_pivot`."""
    pivot, direction = _pivot(layout, state, slot, face, features, place), state.direction
    first, item = layout.value_start[SHARED], layout.column_item[face[0]]
    _overlap(state)
    if slot >= first:
        state.overlaps[slot - first] -= 1.0
        for b in range(len(direction)):
            direction[b] = state.inverse[b, slot - first]
    else:
        clear(direction)
        for extra in state.extra_slots[item, : state.extras[item]]:
            share = _share(layout, state, slot, face_at(state, extra), state.held, extra)
            for b in range(len(direction)):
                direction[b] += share * state.inverse[b, extra - first]
    add_outer(state.inverse, -1.0 / pivot, direction, state.overlaps)
    return pivot


@kernel
def _overlap(state: State) -> None:
    """Multiply the reduced row, which is mostly zeros, by the inverse."""
    clear(state.overlaps)
    for b in state.nonzero[: state.nonzero[-1]]:
        add_multiple(state.overlaps, state.row[b], state.inverse[b])


@kernel
def _overlap_with(state: State, column: int) -> float:
    """Return one entry of that product."""
    result = 0.0
    for b in state.nonzero[: state.nonzero[-1]]:
        result += state.row[b] * state.inverse[b, column]
    return result


@kernel
def _reduce(layout: Layout, state: State, face: Face, features: ndarray, place: int) -> None:
    """Set ``state.row`` to a face's border entries, less those of the own rows that make it up."""
    clear(state.row)
    _add_entries(layout, state, 1.0, face, features, place)
    for own in range(layout.column_block[face[0], 0], layout.column_block[face[0], 1]):
        share = _share(layout, state, own, face, features, place)
        _add_entries(layout, state, -share, face_at(state, own), state.held, own)
    nonzero, count = state.nonzero, 0
    for b, entry in enumerate(state.row):
        nonzero[count] = b
        count += entry != 0.0
    nonzero[-1] = count


@kernel
def _add_entries(
    layout: Layout, state: State, multiple: float, face: Face, features: ndarray, place: int
) -> None:
    """Add a multiple of the derivatives of a face's logit in the border's parameters."""
    start, population = layout.value_start, layout.population_columns[layout.person_group[face[2]]]
    n_factors, coefficients = len(population), state.regression[len(state.covariance) :]
    for t in _terms(layout, face):
        value, feature = layout.term_value[t], layout.term_feature[t]
        weight = multiple * layout.term_weight[t]
        if start[SHARED] <= value < start[RANDOM]:
            state.row[value - start[SHARED]] += weight * features[feature, place]
        elif start[RANDOM] <= value < start[FIXED]:
            state.row[-1] += weight * state.values[value] * features[feature, place]
        if 1 <= feature <= n_factors:
            for attribute, b in enumerate(population[feature - 1]):
                if b >= 0:
                    entry = float(features[attribute, place])
                    # A group's scale stretches only what the covariates leave of an ability.
                    for k in range(len(coefficients) * (1 <= attribute <= n_factors)):
                        entry -= coefficients[k, attribute - 1] * features[n_factors + 1 + k, place]
                    state.row[b] += weight * state.values[value] * entry
