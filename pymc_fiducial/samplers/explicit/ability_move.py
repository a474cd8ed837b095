"""The move of every person's abilities, given the items.

The proposal is a Newton step with the person's average curvature, learnt in warm-up. That is
accepted more often than one with the curvature at each end, and needs no second derivatives.
"""

import math

from pymc_fiducial.compiled.lanes import (
    WIDTH,
    Lanes,
    as_lanes,
    broadcast,
    log,
    total,
    where_positive,
)
from pymc_fiducial.compiled.matrices import cholesky, inner
from pymc_fiducial.compiled.options import inline, kernel
from pymc_fiducial.compiled.random import fill_uniform, normal_lanes
from pymc_fiducial.samplers.explicit.arrays import (
    ABILITY_RATE,
    GREEDY,
    Layout,
    State,
    Tuning,
    Work,
    tally,
)
from pymc_fiducial.samplers.explicit.bases import face_weight
from pymc_fiducial.samplers.explicit.cells import add_cells, add_curvature
from pymc_fiducial.samplers.explicit.coupled import add_coupled
from pymc_fiducial.samplers.explicit.determinants import (
    SINGULAR,
    determinant_ratio,
    face_at,
    replace_row,
)
from pymc_fiducial.samplers.explicit.newton import newton_move
from pymc_fiducial.samplers.explicit.population_move import place_persons


@kernel
def update_abilities(layout: Layout, state: State, tuning: Tuning, work: Work) -> None:
    """Take one Metropolis-Hastings step for each person."""
    _tabulate(layout, state, work)
    _find_axes(tuning, work)
    features, proposals = as_lanes(state.features), as_lanes(work.proposals)
    margins = as_lanes(work.margins)
    for tile in range(len(margins)):
        if len(layout.tile_columns):
            _gather_coefficients(layout, work, tile)
        margins[tile] = _propose(layout, state, tuning, work, tile)
    _settle_basis_persons(layout, state, work)

    accepted = broadcast(0.0)
    for tile in range(len(margins)):
        margin = margins[tile] * features[0, tile]
        accepted += where_positive(margin, 1.0, 0.0)
        for d in range(1, len(work.axes) + 1):
            features[d, tile] = where_positive(margin, proposals[d, tile], features[d, tile])
    tally(state, ABILITY_RATE, total(accepted), len(layout.positions))


@inline
def _tabulate(layout: Layout, state: State, work: Work) -> None:
    """Arrange the intercepts and slopes by column and feature, and the population by person."""
    table, dense = work.table, len(layout.tile_columns) == 0
    for column in range(len(layout.column_item)):
        for t in range(layout.term_start[column], layout.term_start[column + 1]):
            feature = layout.term_feature[t]
            further = t > layout.term_start[column] and layout.term_feature[t - 1] == feature
            term = layout.term_weight[t] * state.values[layout.term_value[t]]
            table[column, feature] = term + (table[column, feature] if further else 0.0)
            if dense:
                as_lanes(work.coefficients)[feature, column] = broadcast(table[column, feature])
    place_persons(layout, state, work)


@inline
def _gather_coefficients(layout: Layout, work: Work, tile: int) -> None:
    """Copy the values of a sparse tile's cells into their order."""
    table, coefficients = work.table, work.coefficients
    start, end = layout.tile_start[tile] * WIDTH, layout.tile_start[tile + 1] * WIDTH
    columns = layout.tile_columns[start:end]
    for feature in range(table.shape[1]):
        for cell in range(len(columns)):
            coefficients[feature, cell] = table[columns[cell], feature]


@inline
def _find_axes(tuning: Tuning, work: Work) -> None:
    """Find orthonormal axes, the rows of ``work.axes``, that turn with the factors.

    The chain wanders through reflections and rotations; on these axes a person's curvature
    stays put. They depend on the items alone, so the proposal may use them.
    """
    axes, slopes, n_factors = work.axes, work.table, len(work.axes)
    for d in range(n_factors):
        for e in range(n_factors):
            axes[d, e] = 1e-6 * (d == e)
    for column in range(len(slopes) if n_factors > 1 else 0):
        size = 3.0  # as in a loading, so that no steep item decides
        for e in range(n_factors):
            size += slopes[column, e + 1] ** 2
        for d in range(n_factors):
            weight = tuning.anchor[column, d] / math.sqrt(size)
            for e in range(n_factors):
                axes[d, e] += weight * slopes[column, e + 1]
    for d in range(n_factors):
        for earlier in range(d + 1):
            overlap = inner(axes[d], axes[earlier])
            share = overlap if earlier < d else 1.0 - 1.0 / math.sqrt(overlap)
            for e in range(n_factors):
                axes[d, e] -= share * axes[earlier, e]


@inline
def _propose(layout: Layout, state: State, tuning: Tuning, work: Work, tile: int) -> Lanes:
    """Fill a tile's proposals; return log ratios less log uniforms, leaving out the bases."""
    features, proposals = as_lanes(state.features), as_lanes(work.proposals)
    gradient, root = as_lanes(work.turned), as_lanes(tuning.curvature_root)[tile]
    noise, step, n_factors = as_lanes(work.noise), as_lanes(work.lane_step), len(work.axes)
    fill_uniform(state.random, work.noise)
    for d in range(n_factors):
        step[d] = normal_lanes(noise[2 * d + 1], noise[2 * d + 2])

    learning = tuning.learning_rate[0] > 0
    current = _log_density(layout, state, work, features, tile, learning)
    if learning:
        _learn_curvature(tuning, work, tile)
    if learning or len(work.shifts):
        _factor_curvature(tuning, work, tile)
    forward = newton_move(gradient, root, step, n_factors, 0.0, False)
    for e in range(n_factors):
        ability = features[e + 1, tile]
        for d in range(n_factors):
            ability += work.axes[d, e] * step[d]
        proposals[e + 1, tile] = ability
    gain = _log_density(layout, state, work, proposals, tile, False) - current
    back = newton_move(gradient, root, step, n_factors, 0.0, True)
    margin = gain + back - forward - log(noise[0])
    return max(gain, margin) if tuning.moves[0] & GREEDY else margin


@kernel
def _learn_curvature(tuning: Tuning, work: Work, tile: int) -> None:
    """Move a tile's average curvature toward the one in `work`."""
    mean, present = as_lanes(tuning.curvature)[tile], as_lanes(tuning.curvature_root)[tile]
    _turn(work, present)
    for d in range(len(work.axes)):
        for e in range(d + 1):
            mean[d, e] += tuning.learning_rate[0] * (present[d, e] - mean[d, e])


@kernel
def _factor_curvature(tuning: Tuning, work: Work, tile: int) -> None:
    """Factor the average curvature, with the present share of a population that moves."""
    mean, root = as_lanes(tuning.curvature)[tile], as_lanes(tuning.curvature_root)[tile]
    _set_precision(work, tile, len(work.shifts) > 0)
    _turn(work, root)
    for d in range(len(work.axes)):
        for e in range(d + 1):
            root[d, e] += mean[d, e]
    cholesky(root, len(work.axes))


@kernel
def _set_precision(work: Work, tile: int, wanted: bool) -> None:
    """Set ``work.lane_hessian`` to the tile's precision matrices if `wanted`, or else to zero."""
    precisions = as_lanes(work.precisions)
    for d in range(len(work.axes)):
        for e in range(d + 1):
            precision = precisions[d, e, min(tile, precisions.shape[2] - 1)]
            as_lanes(work.lane_hessian)[d, e] = precision if wanted else broadcast(0.0)


@kernel
def _turn(work: Work, turned: Lanes) -> None:
    """Write the lower half of ``work.lane_hessian`` on the axes."""
    hessian, row, axes = as_lanes(work.lane_hessian), as_lanes(work.lane_gradient), work.axes
    for d in range(len(axes)):
        for b in range(len(axes)):
            row[b] = broadcast(0.0)
            for a in range(len(axes)):
                row[b] += axes[d, a] * hessian[max(a, b), min(a, b)]
        for e in range(d + 1):
            turned[d, e] = broadcast(0.0)
            for b in range(len(axes)):
                turned[d, e] += row[b] * axes[e, b]


@kernel
def _log_density(
    layout: Layout, state: State, work: Work, features: Lanes, tile: int, curvature: bool
) -> Lanes:
    """Return a tile's log density, leaving its gradient on the axes in ``work.turned``."""
    gradient, means = as_lanes(work.lane_gradient), as_lanes(work.means)
    precisions, n_factors, result = as_lanes(work.precisions), len(work.axes), broadcast(0.0)
    own = min(tile, precisions.shape[2] - 1)
    for d in range(n_factors):
        pull = broadcast(0.0)
        for e in range(n_factors):
            pull -= precisions[d, e, own] * (features[e + 1, tile] - means[e + 1, tile])
        gradient[d] = pull
        result += 0.5 * pull * (features[d + 1, tile] - means[d + 1, tile])
    if curvature:
        _set_precision(work, tile, len(work.shifts) == 0)

    signs = as_lanes(layout.tile_signs)[layout.tile_start[tile] : layout.tile_start[tile + 1]]
    multipliers, coefficients = as_lanes(work.multipliers), as_lanes(work.coefficients)
    starts, weights = (
        layout.run_start[min(tile, len(layout.run_start) - 1)],
        as_lanes(work.opposite),
    )
    for run, column in enumerate(layout.run_column):
        first, n, kind = starts[run], starts[run + 1] - starts[run], layout.kind[column]
        width = layout.unit[column, 1] - layout.unit[column, 0]
        n_free = width * layout.run_factors[run, 0]
        for k in range(width):
            for d in range(layout.run_factors[run, 0]):
                factor, t = layout.run_factors[run, d + 1], d * width + k
                work.rows[t], work.targets[t], work.places[t] = factor + 1, factor, k
                multipliers[t] = features[factor + 1, tile]
            work.rows[n_free + k], work.places[n_free + k] = 0, k
            multipliers[n_free + k] = broadcast(1.0)
        cells = signs[first : first + n]
        if kind:
            shape, counts = (kind, width, n // width), (n_free + width, n_free, curvature)
            result += add_coupled(
                state.table,
                work,
                shape,
                cells,
                coefficients,
                first,
                (1, width, 1),
                counts,
                cells[:0],
            )
        else:
            result += add_cells(work, cells, coefficients, first, n_free + 1, n_free, weights)
            if curvature:
                add_curvature(work, weights[:n], coefficients, first, n_free)

    for d in range(n_factors):
        turned = broadcast(0.0)
        for e in range(n_factors):
            turned += work.axes[d, e] * gradient[e]
        as_lanes(work.turned)[d] = turned
    return result


@inline
def _settle_basis_persons(layout: Layout, state: State, work: Work) -> None:
    """Add the bases' share to the margins, one person after another as they share determinants."""
    old, new, n_slots = state.features, work.proposals, len(state.slot_person)
    for slot in range(n_slots):
        person = state.slot_person[slot]
        work.next_slot[slot], work.first_slot[person] = work.first_slot[person], slot

    linked = len(state.row) > 0 or state.table is not None
    for head in range(n_slots):
        person = state.slot_person[head]
        if work.first_slot[person] != head:
            continue
        work.first_slot[person] = -1
        # Where a person's slots are linked, their rows change one by one, and back on refusal.
        ratio, slot, stop = 1.0, head, head
        while slot >= 0:
            face = face_at(state, slot)
            change = determinant_ratio(layout, state, slot, face, new)
            if linked and change > SINGULAR:
                replace_row(layout, state, slot, face, new)
                stop = work.next_slot[slot]
            ratio *= change * face_weight(layout, state, face, new)
            ratio /= face_weight(layout, state, face, old)
            ratio, slot = (ratio, work.next_slot[slot]) if change > SINGULAR else (0.0, -1)
        work.margins[person] += math.log(ratio)
        accepted = work.margins[person] > 0
        slot, end = (stop, -1) if accepted else (head, stop)
        while slot != end:
            kept = new if accepted else old
            replace_row(layout, state, slot, face_at(state, slot), kept)
            slot = work.next_slot[slot]
