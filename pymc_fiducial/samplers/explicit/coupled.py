"""The likelihood and the weights of cells in coupled columns, through their families' tables.

A model without such items has no table, and compiles none of this.
"""

import math

from numpy import ndarray

from pymc_fiducial.compiled.lanes import WIDTH, Lanes, as_lanes, broadcast
from pymc_fiducial.compiled.options import kernel, optional
from pymc_fiducial.samplers.explicit.arrays import GUESSING, Face, Layout, State, Work
from pymc_fiducial.samplers.explicit.determinants import logit_at
from pymc_fiducial.samplers.explicit.families import (
    LEFT,
    LOGIT,
    OWN,
    PACKS_PER_TABLE,
    RESIDUAL,
    RIGHT,
    SIGN,
    WEIGHT,
    fill_table,
)

_NUDGE = 2.0**-9  # of a logit, for a difference of log weights

#: The strides of signs from column to column and from pack to pack, and of `x` between columns.
type Strides = tuple[int, int, int]


@optional
def add_coupled(
    scratch: ndarray | None, work: Work, shape: tuple[int, int, int], signs: Lanes, x: Lanes,
    offset: int, strides: Strides, counts: tuple[int, int, bool], weights: Lanes,
) -> Lanes:  # fmt: skip
    """Do as `add_cells` and `add_curvature`, where term ``t`` is in column ``work.places[t]``.

    `shape` is the kind, the columns and the packs; `counts` the terms, the free ones, and whether
    curvature is wanted. Faces' weights go to `weights`, which is laid out as `signs`, unless empty.
    """
    if scratch is None:
        return broadcast(0.0)
    table, multipliers, result = as_lanes(scratch), as_lanes(work.multipliers), broadcast(0.0)
    (kind, n_columns, n_packs), (across, along, x_across) = shape, strides
    for first in range(0, n_packs, PACKS_PER_TABLE):
        n, start = min(PACKS_PER_TABLE, n_packs - first), first * along
        for k in range(n_columns):
            own, logits, given = table[SIGN, k], table[LOGIT, k], signs[start + k * across :]
            for p in range(n):
                own[p], logits[p] = given[p * along], broadcast(0.0)
        for t in range(counts[0]):
            k, multiplier = work.places[t], multipliers[t]
            logits, row = table[LOGIT, k], x[work.rows[t], offset + start + k * x_across :]
            for p in range(n):
                logits[p] += multiplier * row[p * along]
        result += fill_table(kind, table, n_columns, n)
        for k in range(n_columns if len(weights) else 0):
            for p in range(n):
                weights[start + k * across + p * along] = table[WEIGHT, k, p]
        _add_derivatives(table, work, x, offset + start, n, strides, counts)
    return result


@kernel
def _add_derivatives(
    table: Lanes, work: Work, x: Lanes, offset: int, n: int, strides: Strides,
    counts: tuple[int, int, bool],
) -> None:  # fmt: skip
    gradient, hessian, targets = (
        as_lanes(work.lane_gradient),
        as_lanes(work.lane_hessian),
        work.targets,
    )
    (_, along, x_across), (_, n_free, curvature) = strides, counts
    for t in range(n_free):
        k, score = work.places[t], broadcast(0.0)
        row, residuals = x[work.rows[t], offset + k * x_across :], table[RESIDUAL, k]
        for p in range(n):
            score += residuals[p] * row[p * along]
        gradient[targets[t]] += score
        for u in range(n_free * curvature):
            if targets[u] <= targets[t]:
                j, part = work.places[u], broadcast(0.0)
                other = x[work.rows[u], offset + j * x_across :]
                if j == k:
                    own = table[OWN, k]
                    for p in range(n):
                        part += own[p] * (row[p * along] * other[p * along])
                else:
                    left, right = table[LEFT, max(j, k)], table[RIGHT, min(j, k)]
                    for p in range(n):
                        part += (left[p] * right[p]) * (row[p * along] * other[p * along])
                hessian[targets[t], targets[u]] += part


@optional
def coupled_weight(
    scratch: ndarray | None, layout: Layout, state: State, face: Face, features: ndarray
) -> float:
    """Return a face's weight. Later lanes get it with one logit each nudged, for `weight_slope`."""
    if scratch is None:
        return 0.0
    (column, sign, person), table = face, as_lanes(scratch)
    first, end = layout.unit[column, 0], layout.unit[column, 1]
    kind, rank = layout.kind[column], column - first + sign + (sign < 0)
    for k in range(end - first):
        table[SIGN, k, 0] = broadcast(sign if kind == GUESSING else rank - k - (k >= rank))
        table[LOGIT, k, 0] = broadcast(logit_at(layout, state, first + k, features, person))
        if k + 1 < WIDTH:
            scratch[LOGIT, k, k + 1] += _NUDGE
    fill_table(kind, table, end - first, 1)
    return float(scratch[WEIGHT, column - first, 0])


@optional
def weight_slope(scratch: ndarray | None, place: int, k: int) -> float:
    """After `coupled_weight` at a `place` in an item, return its logarithm's slope in logit `k`."""
    if scratch is None:
        return 0.0
    weights = scratch[WEIGHT, place]
    return math.log(weights[k + 1] / weights[0]) / _NUDGE if k + 1 < WIDTH else 0.0
