"""The basis's determinant, as ratios for a change of one row.

The basis matrix has a block for each item's own values, and a **border** of columns for all that
items share: tied values, a regression's coefficients, the population, and the scale of random
effects. Each item fills its own slots, and the **border slots** may lie in any item. So the
determinant is that of the blocks times that of their Schur complement, and both keep an inverse.

An item with border slots could call several sets of its cells its own. Each such labelling gets the
share ``det(own)**2 / det(Gram matrix of all)``, and these add up to 1 (Cauchy and Binet).

A **face** is passed as its column, its person, and the place of its features in some table.
"""

import math

from numpy import ndarray

from pymc_fiducial.compiled.matrices import add_multiple, cholesky, inner
from pymc_fiducial.compiled.options import compact, inline
from pymc_fiducial.samplers.explicit.arrays import FIXED, RANDOM, SHARED, Layout, State


@inline
def slots_of(layout: Layout, state: State, first: int, end: int) -> range:
    """Count through the slots that columns `first` to `end` may fill, for `slot_at`."""
    return range(layout.column_block[first, 0], layout.column_block[end - 1, 1] + len(state.row))


@inline
def slot_at(layout: Layout, end: int, count: int) -> int:
    """Return a slot of `slots_of`, which ends with the border's."""
    past = count - layout.column_block[end - 1, 1]
    return count if past < 0 else layout.value_start[SHARED] + past


@inline
def determinant_ratio(
    layout: Layout, state: State, slot: int, column: int, features: ndarray, person: int
) -> float:
    """Return the factor by which a face would change the density's determinants in this slot."""
    if state.extras[layout.column_item[state.slot_column[slot]]]:
        return _bordered_ratio(layout, state, slot, column, features, person)
    return abs(_share(layout, state, slot, column, features, person))


@compact
def replace_row(
    layout: Layout, state: State, slot: int, column: int, features: ndarray, person: int
) -> None:
    """Give a face the slot, apart from its sign, and update the inverses."""
    leaving = layout.column_item[state.slot_column[slot]]
    if state.extras[leaving]:
        pivot = _pivot(layout, state, slot, column, features, person, person)
        _update_border(layout, state, slot, pivot)
    if slot < layout.value_start[SHARED]:
        _update_block(layout, state, slot, column, features, person)
    else:
        state.extras[leaving] -= 1
        state.extras[layout.column_item[column]] += 1
    state.slot_column[slot], state.slot_person[slot] = column, person
    _hold(state, slot, features, person)


@compact
def follow_values(layout: Layout, state: State, first: int, end: int) -> float:
    """Bring the border up to date with the values of some columns; return its log determinant.

    A slope enters the population's columns, and a random effect its scale's. The result is up to
    a constant, which exchanges of faces change.
    """
    for slot in range(layout.value_start[SHARED], len(state.slot_person) * layout.moving[0]):
        column, person = state.slot_column[slot], state.slot_person[slot]
        if first <= column < end:
            pivot = _pivot(layout, state, slot, column, state.held, slot, person)
            _update_border(layout, state, slot, pivot)
            state.log_determinant[0] += math.log(abs(pivot))
    return float(state.log_determinant[0])


@compact
def invert_bases(layout: Layout, state: State) -> None:
    """Set the inverses afresh, by elimination with pivoting."""
    for column in range(len(layout.column_item)):
        state.extras[layout.column_item[column]] = 0
        if column == 0 or layout.column_item[column - 1] != layout.column_item[column]:
            invert_basis(layout, state, column)
    for slot, person in enumerate(state.slot_person):
        _hold(state, slot, state.features, person)

    inverse, size, state.log_determinant[0] = state.inverse, len(state.row), 0.0
    for a in range(size):
        for b in range(size):
            inverse[a, b] = a == b
    for place in range(size):
        slot = layout.value_start[SHARED] + place
        column, person = state.slot_column[slot], state.slot_person[slot]
        state.extras[layout.column_item[column]] += 1
        _reduce(layout, state, column, state.held, slot, person)
        _overlap(state)
        best = place
        for other in range(place, size):
            best = other if abs(state.overlaps[other]) > abs(state.overlaps[best]) else best
        for b in range(size):
            inverse[b, place], inverse[b, best] = inverse[b, best], inverse[b, place]
            state.direction[b] = inverse[b, place]
        _update_border(layout, state, slot, state.overlaps[best])


@compact
def invert_basis(layout: Layout, state: State, column: int) -> float:
    """Invert the block of a column's item; return its ``|det|``."""
    first, end = layout.column_block[column, 0], layout.column_block[column, 1]
    duals, features, determinant = state.duals, state.features, 1.0
    for slot in range(first, end):
        for a in range(end - first):
            duals[slot, a] = a == slot - first
    for slot in range(first, end):
        column, person = state.slot_column[slot], state.slot_person[slot]
        pivot, best = slot, 0.0
        for other in range(slot, end):
            size = abs(_share(layout, state, other, column, features, person))
            if size > best:
                pivot, best = other, size
        for a in range(end - first):
            duals[slot, a], duals[pivot, a] = duals[pivot, a], duals[slot, a]
        _update_block(layout, state, slot, column, features, person)
        determinant *= best
    return determinant


@inline
def _share(
    layout: Layout, state: State, slot: int, column: int, features: ndarray, place: int
) -> float:
    """Return the weight of an own slot's row, when the block's rows make up a face's."""
    first, end = layout.column_block[column, 0], layout.column_block[column, 1]
    share = 0.0
    for t in range(layout.term_start[column], layout.term_start[column + 1]):
        value = layout.term_value[t]
        if value < end:
            entry = layout.term_weight[t] * features[layout.term_feature[t], place]
            share += state.duals[slot, value - first] * entry
    return share


@compact
def _update_block(
    layout: Layout, state: State, slot: int, column: int, features: ndarray, place: int
) -> None:
    first, end = layout.column_block[column, 0], layout.column_block[column, 1]
    dual, scale = state.duals[slot], 1.0 / _share(layout, state, slot, column, features, place)
    for a in range(end - first):
        dual[a] *= scale
    for other in range(first, end):
        overlap = _share(layout, state, other, column, features, place)
        if other != slot and overlap != 0.0:
            for a in range(end - first):
                state.duals[other, a] -= overlap * dual[a]


@inline
def _hold(state: State, slot: int, features: ndarray, place: int) -> None:
    """Keep the features that the border's inverse knows for a slot."""
    for feature in range(len(state.held)):
        state.held[feature, slot] = features[feature, place]


@compact
def _bordered_ratio(
    layout: Layout, state: State, slot: int, column: int, features: ndarray, person: int
) -> float:
    """Return `determinant_ratio` for a slot whose item has border slots."""
    ratio = abs(_pivot(layout, state, slot, column, features, person, person))
    if slot < layout.value_start[SHARED]:
        ratio *= _share(layout, state, slot, column, features, person) ** 2
    leaving, spare = state.slot_column[slot], len(state.slot_person)
    before = _log_grams(layout, state, leaving, column)
    _hold(state, spare, state.held, slot)
    _hold(state, slot, features, person)
    state.slot_column[slot] = column
    after = _log_grams(layout, state, leaving, column)
    _hold(state, slot, state.held, spare)
    state.slot_column[slot] = leaving
    return ratio * math.exp(before - after)


@compact
def _log_grams(layout: Layout, state: State, column: int, other: int) -> float:
    """Sum the log determinants of the blocks' Gram matrices, over the items of two columns."""
    result, gram, entries = 0.0, state.block_gram[1:], state.block_gram[0]
    for _ in range(1 + (layout.column_item[column] != layout.column_item[other])):
        first, end = layout.column_block[column, 0], layout.column_block[column, 1]
        for a in range(end - first):
            for b in range(a + 1):
                gram[a, b] = 0.0
        for count in slots_of(layout, state, column, column + 1) if end > first else range(0):
            slot = slot_at(layout, column + 1, count)
            own = state.slot_column[slot]
            if layout.column_item[own] == layout.column_item[column]:
                for a in range(end - first):
                    entries[a] = 0.0
                for t in range(layout.term_start[own], layout.term_start[own + 1]):
                    if layout.term_value[t] < end:
                        entry = layout.term_weight[t] * state.held[layout.term_feature[t], slot]
                        entries[layout.term_value[t] - first] += entry
                for a in range(end - first):
                    for b in range(a + 1):
                        gram[a, b] += entries[a] * entries[b]
        result += 2.0 * cholesky(gram, end - first)
        column = other
    return result


@compact
def _pivot(
    layout: Layout, state: State, slot: int, column: int, features: ndarray,
    place: int, person: int,
) -> float:  # fmt: skip
    """Return the ratio of the whole determinant for a face, and prepare `_update_border`.

    Whichever slot it takes, the Schur complement changes by a multiple of the face's reduced row
    in each of that item's border slots.
    """
    _reduce(layout, state, column, features, place, person)
    first, inverse, direction = layout.value_start[SHARED], state.inverse, state.direction
    for b in range(len(direction)):
        direction[b] = inverse[b, slot - first] if slot >= first else 0.0
    if slot >= first:
        return inner(state.row, direction)
    for extra in range(first, len(state.slot_person)):
        own = state.slot_column[extra]
        if layout.column_item[own] == layout.column_item[column]:
            share = _share(layout, state, slot, own, state.held, extra)
            for b in range(len(direction)):
                direction[b] += share * inverse[b, extra - first]
    return inner(state.row, direction) - _share(layout, state, slot, column, features, place)


@compact
def _update_border(layout: Layout, state: State, slot: int, pivot: float) -> None:
    _overlap(state)
    if slot >= layout.value_start[SHARED]:
        state.overlaps[slot - layout.value_start[SHARED]] -= 1.0
    for b, amount in enumerate(state.direction):
        if amount != 0.0:
            add_multiple(state.inverse[b], -amount / pivot, state.overlaps)


@compact
def _overlap(state: State) -> None:
    """Multiply the reduced row, which is mostly zeros, by the inverse."""
    for b in range(len(state.row)):
        state.overlaps[b] = 0.0
    for b, entry in enumerate(state.row):
        if entry != 0.0:
            add_multiple(state.overlaps, entry, state.inverse[b])


@compact
def _reduce(
    layout: Layout,
    state: State,
    column: int,
    features: ndarray,
    place: int,
    person: int,
) -> None:
    """Set ``state.row`` to a face's border entries, less those of the own rows that make it up."""
    for b in range(len(state.row)):
        state.row[b] = 0.0
    _add_entries(layout, state, 1.0, column, features, place, person)
    for own in range(layout.column_block[column, 0], layout.column_block[column, 1]):
        share, holder = _share(layout, state, own, column, features, place), state.slot_person[own]
        _add_entries(layout, state, -share, state.slot_column[own], state.held, own, holder)


@compact
def _add_entries(
    layout: Layout, state: State, multiple: float, column: int, features: ndarray,
    place: int, person: int,
) -> None:  # fmt: skip
    """Add a multiple of the derivatives of a face's logit in the border's parameters."""
    start, population = layout.value_start, layout.population_columns[layout.person_group[person]]
    for t in range(layout.term_start[column], layout.term_start[column + 1]):
        value, feature = layout.term_value[t], layout.term_feature[t]
        weight = multiple * layout.term_weight[t]
        if start[SHARED] <= value < start[RANDOM]:
            state.row[value - start[SHARED]] += weight * features[feature, place]
        elif start[RANDOM] <= value < start[FIXED]:
            state.row[-1] += weight * state.values[value] * features[feature, place]
        if 1 <= feature <= len(population):
            for attribute, b in enumerate(population[feature - 1]):
                if b >= 0:
                    state.row[b] += weight * state.values[value] * features[attribute, place]
