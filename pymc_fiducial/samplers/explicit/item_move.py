"""Moves of the item parameters, given the abilities."""

import math

from pymc_fiducial.compiled.lanes import PACKS_PER_SUM, WIDTH, as_lanes, broadcast, total
from pymc_fiducial.compiled.matrices import cholesky
from pymc_fiducial.compiled.options import inline, kernel
from pymc_fiducial.compiled.random import integer, normal, uniform
from pymc_fiducial.samplers.explicit.arrays import (
    BASES,
    GREEDY,
    ITEM_RATE,
    ITEMS,
    SLICES,
    Layout,
    State,
    Tuning,
    Work,
    tally,
)
from pymc_fiducial.samplers.explicit.bases import add_basis_terms, update_basis
from pymc_fiducial.samplers.explicit.cells import add_cells, add_curvature
from pymc_fiducial.samplers.explicit.coupled import add_coupled
from pymc_fiducial.samplers.explicit.determinants import follow_values
from pymc_fiducial.samplers.explicit.newton import newton_move
from pymc_fiducial.samplers.explicit.support import in_support

RIDGE = 0.02  #: keeps proposals finite where the likelihood is flat
# Short steps leave the wide side of a graded item's rare category, where full ones stick.
_SHORT_STEPS, _SHORT_PERSISTENCE = 0.4, 0.6
_RAY = -1  # the direction that scales all of a block's values
_WIDEST_SLICE = 16  # in steps


@kernel
def update_block(layout: Layout, state: State, tuning: Tuning, work: Work, block: int) -> float:
    """Update a block's basis slots and then its values; return its `log_density`."""
    first, end = layout.block_columns[block, 0], layout.block_columns[block, 1]
    size = layout.block_values[block, 1] - layout.block_values[block, 0]
    moves = tuning.moves[0]
    gather_features(layout, state, work, block)

    if not uniform(state.random) < tuning.item_share[0]:
        moves &= BASES
    newton = moves & ITEMS > 0
    density = log_likelihood(layout, state, work, block, newton)
    rounds = int(tuning.exchanges[block] + 1.0 - uniform(state.random)) if moves & BASES else 0
    if rounds:
        update_basis(layout, state, work, first, end, rounds)
    density += add_basis_terms(layout, state, block, work.gradient[: size * newton], work.hessian)
    density += state.log_determinant[0]

    if newton:
        density, accepted = _newton(layout, state, tuning, work, block, density)
        tuning.accepted[block] += accepted
        tally(state, ITEM_RATE, accepted, 1)
    if moves & SLICES:
        for _ in range(int(tuning.slices[block] + uniform(state.random))):
            along_ray = size > 1 and uniform(state.random) < 1 / 3
            direction = _RAY if along_ray else integer(state.random, size)
            density = _slice(layout, state, work, block, direction, density)
    follow_values(layout, state, first, end)
    return density


@kernel
def gather_features(layout: Layout, state: State, work: Work, block: int) -> None:
    """Copy the features of a block's cells into their order, if the layout is sparse."""
    if len(layout.column_persons) == 0:
        return
    first, end = layout.block_columns[block, 0], layout.block_columns[block, 1]
    base = layout.column_start[first] * WIDTH
    persons = layout.column_persons[base : layout.column_start[end] * WIDTH]
    for feature, used in enumerate(layout.block_features[block]):
        source, target = state.features[feature], work.gathered[feature]
        for cell in range(len(persons) * used):
            target[cell] = source[persons[cell]]


@kernel
def log_likelihood(
    layout: Layout, state: State, work: Work, block: int, derivatives: bool
) -> float:
    """Sum over a block's cells; `derivatives` go to ``work.gradient`` and ``work.hessian``."""
    first, end = layout.block_columns[block, 0], layout.block_columns[block, 1]
    low, high = layout.block_values[block, 0], layout.block_values[block, 1]
    size = high - low if derivatives else 0
    for a in range(size):
        work.gradient[a] = 0.0
        for b in range(a + 1):
            work.hessian[a, b] = RIDGE * (a == b)

    sparse, multipliers = len(layout.column_persons) > 0, as_lanes(work.multipliers)
    features = as_lanes(work.gathered if sparse else state.features)
    gradient, hessian = as_lanes(work.lane_gradient), as_lanes(work.lane_hessian)
    result = 0.0
    for column in range(first, end):
        if layout.unit[column, 0] < column:
            continue
        # The terms in the block's values go first, in the order of their features.
        kind, after, n_free = layout.kind[column], layout.unit[column, 1], 0
        n_terms = layout.term_start[after] - layout.term_start[column]
        for t in range(n_terms):
            term = layout.term_start[column] + t
            value = layout.term_value[term]
            free = low <= value < low + size
            place = n_free if free else n_terms - 1 - (t - n_free)
            n_free += free
            work.rows[place], work.targets[place] = layout.term_feature[term], place
            work.terms[place], work.places[place] = term, layout.term_column[term] - column
            multipliers[place] = broadcast(layout.term_weight[term] * state.values[value])
        for t in range(n_free):
            gradient[t] = broadcast(0.0)
            for u in range(t + 1):
                hessian[t, u] = broadcast(0.0)
        start, stop = layout.column_start[column], layout.column_start[column + 1]
        for pack in range(start, stop, PACKS_PER_SUM):
            n, in_block = min(PACKS_PER_SUM, stop - pack), pack - layout.column_start[first]
            signs, weights = (
                as_lanes(layout.column_signs)[pack:],
                as_lanes(work.opposite)[in_block:],
            )
            offset = in_block if sparse else pack - start
            if kind:
                shape, strides = (kind, after - column, n), (stop - start, 1, 0)
                counts = n_terms, n_free, True
                part = add_coupled(
                    state.table, work, shape, signs, features, offset, strides, counts, weights
                )
            else:
                part = add_cells(work, signs[:n], features, offset, n_terms, n_free, weights)
                add_curvature(work, weights[:n], features, offset, n_free)
            result += total(part)
        for t in range(n_free):
            a, x = layout.term_value[work.terms[t]] - low, layout.term_weight[work.terms[t]]
            work.gradient[a] += x * total(gradient[t])
            for u in range(t + 1):
                b, y = layout.term_value[work.terms[u]] - low, layout.term_weight[work.terms[u]]
                twice = 1 + (a == b and t != u)
                work.hessian[max(a, b), min(a, b)] += twice * x * y * total(hessian[t, u])
    return result


@kernel
def log_density(layout: Layout, state: State, work: Work, block: int, derivatives: bool) -> float:
    """Return the log of all that a block's values enter."""
    first, end = layout.block_columns[block, 0], layout.block_columns[block, 1]
    if not in_support(layout, state, first, end):
        return -math.inf
    result = log_likelihood(layout, state, work, block, derivatives)
    gradient = work.gradient[: len(work.gradient) * derivatives]
    result += add_basis_terms(layout, state, block, gradient, work.hessian)
    return result + (follow_values(layout, state, first, end) if result > -math.inf else 0.0)


@inline
def _newton(
    layout: Layout, state: State, tuning: Tuning, work: Work, block: int, density: float
) -> tuple[float, bool]:
    """Take a Metropolis-Hastings step from the derivatives in `work`; return the new density."""
    low, first = layout.block_values[block, 0], layout.block_columns[block, 0]
    values = state.values[low : layout.block_values[block, 1]]
    size, guesses = len(values), layout.is_guess[low:]
    skewed = layout.ordered[first] or layout.unit[first, 1] > first + 1
    short = skewed and uniform(state.random) < _SHORT_STEPS
    persistence = _SHORT_PERSISTENCE if short else tuning.persistence[block]
    for a in range(size):
        work.step[a], work.saved[a] = normal(state.random), values[a]
        if guesses[a]:
            work.gradient[a] += math.tanh(values[a] / 2)
    forward = cholesky(work.hessian, size)
    forward += newton_move(work.gradient, work.hessian, work.step, size, persistence, False)
    for a in range(size):
        if guesses[a]:
            values[a], stretch = _step_in_chance(values[a], work.step[a])
            work.step[a] *= stretch
            forward -= 2.0 * math.log(stretch)
        else:
            values[a] += work.step[a]

    proposed = (
        log_density(layout, state, work, block, True) if math.isfinite(forward) else -math.inf
    )
    if proposed > -math.inf:
        for a in range(size):
            if guesses[a]:
                work.gradient[a] += math.tanh(values[a] / 2)
        back = cholesky(work.hessian, size)
        back += newton_move(work.gradient, work.hessian, work.step, size, persistence, True)
        climbs = tuning.moves[0] & GREEDY and proposed > density
        if climbs or math.log(uniform(state.random)) < proposed - density + back - forward:
            return proposed, True
    for a in range(size):
        values[a] = work.saved[a]
    return density, False


@inline
def _step_in_chance(logit: float, step: float) -> tuple[float, float]:
    """Take a logit's step along a line in the chance to guess, where a 3PL's ridge is straight.

    Returns the new logit, and how much longer the step is in units of that; NaN past 0 or 1.
    """
    chance = 1.0 / (1.0 + math.exp(-logit))
    rise, fall = 1.0 + (1.0 - chance) * step, 1.0 - chance * step
    return logit + math.log(rise / fall), 1.0 / (rise * fall)


@inline
def _slice(
    layout: Layout, state: State, work: Work, block: int, direction: int, density: float
) -> float:
    """Slice-sample along one value, or along the ray from zero; return the new density.

    A Newton proposal seldom reaches a heavy tail, sticks once there, and fails at a bound. This
    move needs no tuning in any of these places (Neal, 2003: stepping out, then shrinking).
    """
    low, high = layout.block_values[block, 0], layout.block_values[block, 1]
    for a in range(high - low):
        work.saved[a] = state.values[low + a]
    level = density + math.log(uniform(state.random))
    n_packs = layout.column_start[layout.block_columns[block, 0] + 1]
    n_packs -= layout.column_start[layout.block_columns[block, 0]]
    width = (3.0 if direction == _RAY else 6.0) / math.sqrt(n_packs)

    left = -width * uniform(state.random)
    right = left + width
    leftward = integer(state.random, _WIDEST_SLICE)
    for _ in range(leftward):
        if not _along(layout, state, work, block, direction, left) > level:
            break
        left -= width
    for _ in range(_WIDEST_SLICE - 1 - leftward):
        if not _along(layout, state, work, block, direction, right) > level:
            break
        right += width

    while right - left > 1e-12:
        distance = left + (right - left) * uniform(state.random)
        height = _along(layout, state, work, block, direction, distance)
        if height > level:
            return height - (distance * (high - low) if direction == _RAY else 0.0)
        left, right = (distance, right) if distance < 0 else (left, distance)
    _along(layout, state, work, block, direction, 0.0)
    return density


@kernel
def _along(
    layout: Layout, state: State, work: Work, block: int, direction: int, distance: float
) -> float:
    """Move a block from its saved values, and return the log density of that distance."""
    low, high = layout.block_values[block, 0], layout.block_values[block, 1]
    if direction != _RAY:
        state.values[low + direction] = work.saved[direction] + distance
        return log_density(layout, state, work, block, False)
    for a in range(high - low):
        state.values[low + a] = work.saved[a] * math.exp(distance)
    return log_density(layout, state, work, block, False) + distance * (high - low)
