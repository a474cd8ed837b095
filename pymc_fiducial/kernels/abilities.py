"""The move of every person's abilities, given the items."""

import math

from pymc_fiducial.kernels.arrays import GREEDY, Layout, State, Tuning, Work
from pymc_fiducial.kernels.bases import cell_weight, determinant_ratio, replace_row
from pymc_fiducial.kernels.cells import add_cells
from pymc_fiducial.kernels.compiled import inline, kernel
from pymc_fiducial.kernels.lanes import (
    WIDTH,
    Lanes,
    as_lanes,
    broadcast,
    log,
    total,
    where_positive,
)
from pymc_fiducial.kernels.newton import cholesky, newton_move, solve_lower, solve_upper
from pymc_fiducial.kernels.random import fill_uniform, normal_lanes

_RANDOM_WALKS = 0.05  # the share of proposals that ignore the gradient, and so leave any tail


@kernel
def update_abilities(layout: Layout, state: State, tuning: Tuning, work: Work) -> float:
    """Take one Metropolis-Hastings step for each person, and return the share accepted."""
    _tabulate(layout, state, work)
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
        for d in range(1, len(features)):
            features[d, tile] = where_positive(margin, proposals[d, tile], features[d, tile])
    return total(accepted) / len(layout.positions)


@inline
def _tabulate(layout: Layout, state: State, work: Work) -> None:
    """Arrange the values by column and feature, and invert the factors' correlations."""
    dense = len(layout.tile_columns) == 0
    for column in range(len(layout.column_item)):
        for t in range(layout.term_start[column], layout.term_start[column + 1]):
            feature, value = layout.term_feature[t], state.values[layout.term_value[t]]
            work.table[column, feature] = value
            if dense:
                as_lanes(work.coefficients)[feature, column] = broadcast(value)

    n_factors = len(state.correlation)
    for d in range(n_factors):
        for e in range(n_factors):
            work.hessian[d, e], work.precision[d, e] = state.correlation[d, e], d == e
    cholesky(work.hessian, n_factors)
    for d in range(n_factors):
        solve_lower(work.hessian, work.precision[d], n_factors)
        solve_upper(work.hessian, work.precision[d], n_factors)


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
def _propose(layout: Layout, state: State, tuning: Tuning, work: Work, tile: int) -> Lanes:
    """Fill a tile's proposals; return log ratios less log uniforms, leaving out the bases."""
    features, proposals = as_lanes(state.features), as_lanes(work.proposals)
    gradient, hessian = as_lanes(work.lane_gradient), as_lanes(work.lane_hessian)
    noise, step, n_factors = as_lanes(work.noise), as_lanes(work.lane_step), len(state.correlation)
    fill_uniform(state.random, work.noise)
    for d in range(n_factors):
        step[d] = normal_lanes(noise[2 * d + 2], noise[2 * d + 3])
    persistence, walks = tuning.ability_persistence[0], _RANDOM_WALKS - noise[0]
    drift = where_positive(walks, 0.0, 1.0 - persistence)
    spread = where_positive(walks, 1.5 / math.sqrt(n_factors), math.sqrt(1.0 - persistence**2))

    current = _log_density(layout, work, features, tile)
    forward = newton_move(gradient, hessian, step, n_factors, drift, spread, False)
    for d in range(n_factors):
        proposals[d + 1, tile] = features[d + 1, tile] + step[d]
    gain = _log_density(layout, work, proposals, tile) - current
    back = newton_move(gradient, hessian, step, n_factors, drift, spread, True)
    margin = gain + back - forward - log(noise[1])
    return max(gain, margin) if tuning.moves[0] & GREEDY else margin


@kernel
def _log_density(layout: Layout, work: Work, features: Lanes, tile: int) -> Lanes:
    """Return a tile's log prior and likelihood, leaving their derivatives in `work`."""
    gradient, hessian = as_lanes(work.lane_gradient), as_lanes(work.lane_hessian)
    n_factors, result = len(work.precision), broadcast(0.0)
    for d in range(n_factors):
        pull = broadcast(0.0)
        for e in range(n_factors):
            pull -= work.precision[d, e] * features[e + 1, tile]
            hessian[d, e] = broadcast(work.precision[d, e])
        gradient[d] = pull
        result += 0.5 * pull * features[d + 1, tile]

    signs = as_lanes(layout.tile_signs)[layout.tile_start[tile] : layout.tile_start[tile + 1]]
    multipliers, coefficients = as_lanes(work.multipliers), as_lanes(work.coefficients)
    for run in range(len(layout.run_start) - 1):
        first, end = layout.run_start[run], layout.run_start[run + 1]
        # A sparse tile mixes columns, so it is one run over all factors.
        sparse, term = len(layout.tile_columns) > 0, layout.term_start[first] + 1
        n_free = n_factors if sparse else layout.term_start[first + 1] - term
        for t in range(n_free):
            feature = t + 1 if sparse else layout.term_feature[term + t]
            work.rows[t], work.targets[t] = feature, feature - 1
            multipliers[t] = features[feature, tile]
        work.rows[n_free], multipliers[n_free] = 0, broadcast(1.0)
        result += add_cells(work, signs[first:end], coefficients, first, n_free + 1, n_free, 0)
    return result


@inline
def _settle_basis_persons(layout: Layout, state: State, work: Work) -> None:
    """Add the bases' share to the margins, one person after another as they share determinants."""
    old, new, n_slots = state.features, work.proposals, len(state.slot_person)
    for slot in range(n_slots):
        person = state.slot_person[slot]
        work.next_slot[slot], work.first_slot[person] = work.first_slot[person], slot

    for head in range(n_slots):
        person = state.slot_person[head]
        if work.first_slot[person] != head:
            continue
        work.first_slot[person] = -1
        # A common slope's block can hold a person twice, but only one of those rows then enters
        # the determinant, so the ratios multiply without updates between them.
        ratio, slot = 1.0, head
        while slot >= 0:
            column, sign = state.slot_column[slot], state.slot_sign[slot]
            ratio *= cell_weight(layout, state, column, sign, new, person)
            ratio /= cell_weight(layout, state, column, sign, old, person)
            ratio *= abs(determinant_ratio(layout, work, slot, column, new, person))
            slot = work.next_slot[slot]
        work.margins[person] += math.log(ratio)
        slot = head if work.margins[person] > 0 else -1
        while slot >= 0:
            replace_row(layout, work, slot, state.slot_column[slot], new, person)
            slot = work.next_slot[slot]
