"""Moves of the item parameters, given the abilities."""

import math

from pymc_fiducial.compiled.lanes import WIDTH, as_lanes, broadcast, total
from pymc_fiducial.compiled.matrices import cholesky
from pymc_fiducial.compiled.options import compact, inline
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
from pymc_fiducial.samplers.explicit.determinants import follow_values
from pymc_fiducial.samplers.explicit.newton import newton_move
from pymc_fiducial.samplers.explicit.support import in_support

_RIDGE = 0.02  # keeps proposals finite where the likelihood is flat
# Short steps leave a tail where full ones stick, such as the wide side of a rare category.
_SHORT_STEPS, _GRADED_SHORT_STEPS, _SHORT_PERSISTENCE = 0.1, 0.4, 0.6
_RAY = -1  # the direction that scales all of a group's values
_WIDEST_SLICE = 16  # in steps


@compact
def update_group(layout: Layout, state: State, tuning: Tuning, work: Work, group: int) -> float:
    """Update a group's basis slots and then its values; return its `log_density`."""
    first, end = layout.group_columns[group, 0], layout.group_columns[group, 1]
    size = layout.group_values[group, 1] - layout.group_values[group, 0]
    moves = tuning.moves[0]
    gather_features(layout, state, work, group)

    if not uniform(state.random) < tuning.item_share[0]:
        moves &= BASES
    newton = moves & ITEMS > 0
    density = _log_likelihood(layout, state, work, group, newton)
    if moves & BASES and uniform(state.random) < tuning.exchanges[group]:
        update_basis(layout, state, work, first, end)
    density += add_basis_terms(layout, state, work, group, newton) + work.log_determinant[0]

    if newton:
        density, accepted = _newton(layout, state, tuning, work, group, density)
        tuning.accepted[group] += accepted
        tally(work, ITEM_RATE, accepted, 1)
    if moves & SLICES:
        for _ in range(int(tuning.slices[group] + uniform(state.random))):
            along_ray = size > 1 and uniform(state.random) < 1 / 3
            direction = _RAY if along_ray else integer(state.random, size)
            density = _slice(layout, state, work, group, direction, density)
    follow_values(layout, state, work, first, end)
    return density


@compact
def gather_features(layout: Layout, state: State, work: Work, group: int) -> None:
    """Copy the features of a group's cells into their order, if the layout is sparse."""
    if len(layout.column_persons) == 0:
        return
    first, end = layout.group_columns[group, 0], layout.group_columns[group, 1]
    base = layout.column_start[first] * WIDTH
    persons = layout.column_persons[base : layout.column_start[end] * WIDTH]
    for feature, used in enumerate(layout.group_features[group]):
        source, target = state.features[feature], work.gathered[feature]
        for cell in range(len(persons) * used):
            target[cell] = source[persons[cell]]


@compact
def _log_likelihood(
    layout: Layout, state: State, work: Work, group: int, derivatives: bool
) -> float:
    """Sum over a group's cells; `derivatives` go to ``work.gradient`` and ``work.hessian``."""
    first, end = layout.group_columns[group, 0], layout.group_columns[group, 1]
    low, high = layout.group_values[group, 0], layout.group_values[group, 1]
    size = high - low if derivatives else 0
    for a in range(size):
        work.gradient[a] = 0.0
        for b in range(a + 1):
            work.hessian[a, b] = _RIDGE * (a == b)

    sparse, multipliers = len(layout.column_persons) > 0, as_lanes(work.multipliers)
    features = as_lanes(work.gathered if sparse else state.features)
    gradient, hessian = as_lanes(work.lane_gradient), as_lanes(work.lane_hessian)
    result = 0.0
    for column in range(first, end):
        # The terms in the group's values go first, in the order of their features.
        n_terms, n_free = layout.term_start[column + 1] - layout.term_start[column], 0
        for t in range(n_terms):
            term = layout.term_start[column] + t
            value = layout.term_value[term]
            free = low <= value < low + size
            place = n_free if free else n_terms - 1 - (t - n_free)
            n_free += free
            work.rows[place], work.targets[place], work.terms[place] = (
                layout.term_feature[term],
                place,
                term,
            )
            multipliers[place] = broadcast(layout.term_weight[term] * state.values[value])
        for t in range(n_free):
            gradient[t] = broadcast(0.0)
            for u in range(t + 1):
                hessian[t, u] = broadcast(0.0)
        start = layout.column_start[column]
        signs = as_lanes(layout.column_signs)[start : layout.column_start[column + 1]]
        keep = start - layout.column_start[first]
        result += total(add_cells(work, signs, features, keep * sparse, n_terms, n_free, keep))
        add_curvature(work, len(signs), features, keep * sparse, n_free, keep)
        for t in range(n_free):
            a, x = layout.term_value[work.terms[t]] - low, layout.term_weight[work.terms[t]]
            work.gradient[a] += x * total(gradient[t])
            for u in range(t + 1):
                b, y = layout.term_value[work.terms[u]] - low, layout.term_weight[work.terms[u]]
                twice = 1 + (a == b and t != u)
                work.hessian[max(a, b), min(a, b)] += twice * x * y * total(hessian[t, u])
    return result


@compact
def log_density(layout: Layout, state: State, work: Work, group: int, derivatives: bool) -> float:
    """Return the log of all that a group's values enter."""
    first, end = layout.group_columns[group, 0], layout.group_columns[group, 1]
    if not in_support(layout, state, first, end):
        return -math.inf
    result = _log_likelihood(layout, state, work, group, derivatives)
    result += add_basis_terms(layout, state, work, group, derivatives)
    return result + (follow_values(layout, state, work, first, end) if result > -math.inf else 0.0)


@inline
def _newton(
    layout: Layout, state: State, tuning: Tuning, work: Work, group: int, density: float
) -> tuple[float, bool]:
    """Take a Metropolis-Hastings step from the derivatives in `work`; return the new density."""
    values = state.values[layout.group_values[group, 0] : layout.group_values[group, 1]]
    size, graded = len(values), layout.between[layout.group_columns[group, 0]] > 0
    short = uniform(state.random) < (_GRADED_SHORT_STEPS if graded else _SHORT_STEPS)
    persistence = _SHORT_PERSISTENCE if short else tuning.persistence[group]
    for a in range(size):
        work.step[a] = normal(state.random)
    forward = cholesky(work.hessian, size)
    forward += newton_move(work.gradient, work.hessian, work.step, size, persistence, False)
    for a in range(size):
        work.saved[a] = values[a]
        values[a] += work.step[a]

    proposed = log_density(layout, state, work, group, True)
    if proposed > -math.inf:
        back = cholesky(work.hessian, size)
        back += newton_move(work.gradient, work.hessian, work.step, size, persistence, True)
        climbs = tuning.moves[0] & GREEDY and proposed > density
        if climbs or math.log(uniform(state.random)) < proposed - density + back - forward:
            return proposed, True
    for a in range(size):
        values[a] = work.saved[a]
    return density, False


@inline
def _slice(
    layout: Layout, state: State, work: Work, group: int, direction: int, density: float
) -> float:
    """Slice-sample along one value, or along the ray from zero; return the new density.

    A Newton proposal seldom reaches a heavy tail, sticks once there, and fails at a bound. This
    move needs no tuning in any of these places (Neal, 2003: stepping out, then shrinking).
    """
    low, high = layout.group_values[group, 0], layout.group_values[group, 1]
    for a in range(high - low):
        work.saved[a] = state.values[low + a]
    level = density + math.log(uniform(state.random))
    n_packs = layout.column_start[layout.group_columns[group, 0] + 1]
    n_packs -= layout.column_start[layout.group_columns[group, 0]]
    width = (3.0 if direction == _RAY else 6.0) / math.sqrt(n_packs)

    left = -width * uniform(state.random)
    right = left + width
    leftward = integer(state.random, _WIDEST_SLICE)
    for _ in range(leftward):
        if not _along(layout, state, work, group, direction, left) > level:
            break
        left -= width
    for _ in range(_WIDEST_SLICE - 1 - leftward):
        if not _along(layout, state, work, group, direction, right) > level:
            break
        right += width

    while right - left > 1e-12:
        distance = left + (right - left) * uniform(state.random)
        height = _along(layout, state, work, group, direction, distance)
        if height > level:
            return height - (distance * (high - low) if direction == _RAY else 0.0)
        left, right = (distance, right) if distance < 0 else (left, distance)
    _along(layout, state, work, group, direction, 0.0)
    return density


@compact
def _along(
    layout: Layout, state: State, work: Work, group: int, direction: int, distance: float
) -> float:
    """Move a group from its saved values, and return the log density of that distance."""
    low, high = layout.group_values[group, 0], layout.group_values[group, 1]
    if direction != _RAY:
        state.values[low + direction] = work.saved[direction] + distance
        return log_density(layout, state, work, group, False)
    for a in range(high - low):
        state.values[low + a] = work.saved[a] * math.exp(distance)
    return log_density(layout, state, work, group, False) + distance * (high - low)
