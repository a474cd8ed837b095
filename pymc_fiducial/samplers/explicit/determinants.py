"""The bases' determinants, as ratios for a change of one row.

An item's own basis keeps the inverse of its matrix. With a common slope all items share a basis:
a cell in each column, and a **shared slot** for one more. Its determinant is then the distance
between the two abilities in that slot's column, so ``state.duals`` holds just each slot's ability.
"""

from numpy import ndarray

from pymc_fiducial.compiled.options import compact, inline
from pymc_fiducial.samplers.explicit.arrays import Layout, State


@inline
def has_shared_slot(layout: Layout) -> bool:
    """Say whether the slope is common."""
    return bool(layout.shared_slot[0] >= 0)


@inline
def slots_of(layout: Layout, first: int, end: int) -> range:
    """Count through the slots that columns `first` to `end` may fill, for `slot_at`."""
    return range(
        layout.column_block[first, 0], layout.column_block[end - 1, 1] + has_shared_slot(layout)
    )


@inline
def slot_at(layout: Layout, end: int, count: int) -> int:
    """Return a slot of `slots_of`, which ends with the shared one."""
    return count if count < layout.column_block[end - 1, 1] else layout.shared_slot[0]


@inline
def determinant_ratio(
    layout: Layout, state: State, slot: int, column: int, features: ndarray, person: int
) -> float:
    """Return the factor by which a cell would change the determinant, were it to take a slot."""
    if has_shared_slot(layout):
        return _distance_ratio(layout, state, slot, column, features[1, person])
    first, end = layout.column_block[column, 0], layout.column_block[column, 1]
    ratio = 0.0
    for t in range(layout.term_start[column], layout.term_start[column + 1]):
        value = layout.term_value[t]
        if value < end:
            ratio += state.duals[slot, value - first] * features[layout.term_feature[t], person]
    return ratio


@compact
def _distance_ratio(layout: Layout, state: State, slot: int, column: int, ability: float) -> float:
    shared, held = layout.shared_slot[0], state.duals
    doubled = state.slot_column[shared]
    if slot == shared:
        return (ability - held[column, 0]) / (held[shared, 0] - held[doubled, 0])
    if column != slot:
        return 0.0
    return (
        (held[shared, 0] - ability) / (held[shared, 0] - held[slot, 0]) if slot == doubled else 1.0
    )


@compact
def replace_row(
    layout: Layout, state: State, slot: int, column: int, features: ndarray, person: int
) -> None:
    """Update the inverse of a basis matrix for a new row in one slot."""
    if has_shared_slot(layout):
        state.duals[slot, 0] = features[1, person]
        return
    first, end = layout.column_block[column, 0], layout.column_block[column, 1]
    dual = state.duals[slot]
    scale = 1.0 / determinant_ratio(layout, state, slot, column, features, person)
    for a in range(end - first):
        dual[a] *= scale
    for other in range(first, end):
        overlap = determinant_ratio(layout, state, other, column, features, person)
        if other != slot and overlap != 0.0:
            for a in range(end - first):
                state.duals[other, a] -= overlap * dual[a]


@compact
def invert_bases(layout: Layout, state: State) -> None:
    """Set ``state.duals`` afresh."""
    if has_shared_slot(layout):
        for slot, person in enumerate(state.slot_person):
            state.duals[slot, 0] = state.features[1, person]
    else:
        for block in range(len(layout.block_columns)):
            invert_basis(layout, state, layout.block_columns[block, 0])


@compact
def invert_basis(layout: Layout, state: State, column: int) -> float:
    """Invert the basis of a column's block, by elimination with pivoting; return ``|det|``."""
    first, end = layout.column_block[column, 0], layout.column_block[column, 1]
    duals, features, determinant = state.duals, state.features, 1.0
    for slot in range(first, end):
        for a in range(end - first):
            duals[slot, a] = a == slot - first
    for slot in range(first, end):
        column, person = state.slot_column[slot], state.slot_person[slot]
        pivot, best = slot, 0.0
        for other in range(slot, end):
            size = abs(determinant_ratio(layout, state, other, column, features, person))
            if size > best:
                pivot, best = other, size
        for a in range(end - first):
            duals[slot, a], duals[pivot, a] = duals[pivot, a], duals[slot, a]
        replace_row(layout, state, slot, column, features, person)
        determinant *= best
    return determinant
