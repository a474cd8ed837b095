"""One factor's abilities on a grid, and the tables that integrating over it needs.

A cell with sign ``s`` and logit ``x`` has probability ``exp(s x / 2) / (2 cosh(x / 2))``. So a
person's log density at ability ``z`` is their weighted **score** times ``z``, plus one curve that
everyone shares, plus a **row** ``log cosh(x / 2)`` given back for each **gap**: a column in which
they have no cell. The work on the grid thus follows the gaps, not the length of the test. A
person's own normal law adds to their score, and bends the curve.

The trapezoid rule errs by about ``exp(-2 pi**2 / (slope * spacing))`` near a steep item and by
``exp(-2 (pi * sd / spacing)**2)`` on a narrow peak, so the spacing follows the slopes.
"""

import math
from typing import NamedTuple

from numpy import ndarray

from pymc_fiducial.compiled.lanes import WIDTH, Lanes, as_lanes, broadcast, exp, log, where_positive
from pymc_fiducial.compiled.options import compact, inline
from pymc_fiducial.samplers.explicit.arrays import Layout, State

REACH = 6.0  # of the grid, in standard deviations on each side of every mean, at least
STEEP, NARROW = 1.4, 1.2  # the spacing over 1 / slope and over sd: both errors are near 1e-6


class Grid(NamedTuple):
    """The distinct response patterns, in tiles of sixteen, and tables for the present values."""

    terms: ndarray  # (column, 2): the numbers of its intercept and its slope among the values
    halves: ndarray  # lanes (tile, column): half of each sign
    gap_start: ndarray  # (tile + 1,)
    gaps: ndarray  # (gap,): columns, pattern by pattern; one past the last pads a tile evenly
    of_person: ndarray  # (person,)
    counts: ndarray  # (2, pattern): its persons outside the bases, and the change since `sums`
    sums: ndarray  # (3, value + border + 1): gradient and log-likelihood here, on trial; scratch

    groups: ndarray  # (pattern,); empty if everyone is standard normal
    covariates: ndarray  # lanes (tile, covariate)
    normals: ndarray  # lanes (4, tile): each pattern's law, and derivatives not yet collected
    shares: ndarray  # (group,): of the pooled scale; all 0 to keep the reference's
    pooled: ndarray  # (2,): its origin, in its own unit, and that unit
    by_group: ndarray  # (2, group): scratch space
    extent: ndarray  # (3,): the middle and half width of all laws, and their greatest precision

    spacing: ndarray  # (2,): and a bound on the curvature of anyone's log density
    n_packs: ndarray  # (1,), of nodes
    nodes: ndarray  # lanes (4, pack)
    columns: ndarray  # lanes (3, pack of columns): intercepts, slopes and scratch space
    tables: ndarray  # lanes (3, pack, column + 1)
    heights: ndarray  # lanes (2, node): a tile's log densities, then densities; and their sum
    scores: ndarray  # lanes (2, column or covariate)


RAMP, ABILITY, SHARED, ROUNDING = range(4)  # of `nodes`
MEAN, INVERSE_SD, BY_MEAN, BY_LOG_SD = range(4)  # of `normals`
ROW, TANH, EXPECTED = range(3)  # of `tables`; the last is the persons at each node with that gap


@inline
def leads_slope(grid: Grid, column: int) -> bool:
    """Say whether a column is the first of those that share its slope."""
    return bool(column == 0 or grid.terms[column - 1, 1] != grid.terms[column, 1])


@inline
def log_cosh(logit: Lanes) -> tuple[Lanes, Lanes]:
    """Return ``log cosh(logit / 2)`` and its derivative."""
    odds = exp(-abs(logit))
    slope = (0.5 - 0.5 * odds) / (1.0 + odds)
    return 0.5 * abs(logit) + log(0.5 + 0.5 * odds), where_positive(logit, slope, -slope)


@compact
def lay_grid(layout: Layout, state: State, grid: Grid) -> bool:
    """Space the nodes for the present values and fill the tables, unless they are too small."""
    columns, n_columns, steepest = grid.columns, len(layout.column_item), 1.0
    middle, reach, information = grid.extent[0], grid.extent[1], grid.extent[2]
    for column in range(n_columns):
        columns[0, column] = state.values[grid.terms[column, 0]]
        columns[1, column] = slope = state.values[grid.terms[column, 1]]
        steepest = max(steepest, abs(slope))
        # A response touches at most two of an item's columns.
        third = column > 1 and layout.column_item[column - 2] == layout.column_item[column]
        information += 0.0 if third else 0.25 * slope * slope
    spacing = min(STEEP / steepest, NARROW / math.sqrt(information))
    wanted = 2 * reach / (spacing * WIDTH)
    if not wanted < grid.tables.shape[1]:
        return False
    grid.n_packs[0] = n = int(wanted) + 1
    grid.spacing[0], grid.spacing[1] = min(spacing, 2 * (reach + 1) / (n * WIDTH)), information

    nodes, tables = as_lanes(grid.nodes), as_lanes(grid.tables)
    for k in range(n):
        nodes[ABILITY, k] = z = middle + (nodes[RAMP, k] + 0.5 * (1 - WIDTH * n)) * grid.spacing[0]
        # Every person repeats this sum's rounding error, so it is kept (Kahan).
        shared, rounding = -0.5 * z * z, broadcast(0.0)
        for column in range(n_columns):
            row, tanh = log_cosh(columns[0, column] + columns[1, column] * z)
            tables[ROW, k, column], tables[TANH, k, column] = row, tanh
            before, shared = shared, shared + (rounding - row)
            rounding = (rounding - row) - (shared - before)
        nodes[SHARED, k], nodes[ROUNDING, k] = shared, rounding
    return True
