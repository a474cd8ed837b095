"""One factor's abilities on a grid, and the tables that integrating over it needs.

An item has a **curve** of log probabilities for each response, and one of zeros for none. Its most
common curve is the **default**, and all defaults add up to one curve that everyone shares. A person
then lists only the **rows** by which their other curves differ from those, so work follows the
responses. Where log odds are linear in the ability, one curve serves all responses, and the rest is
a weighted **score** times the ability. A person's own normal law adds to that, and bends the curve.

The trapezoid rule errs by about ``exp(-2 pi**2 / (slope * spacing))`` near a steep item and by
``exp(-2 (pi * sd / spacing)**2)`` on a narrow peak, so the spacing follows the slopes.

Few nodes matter to any one person. Large data get several **copies** of the grid, each shifted by a
part of a pack, so that those nodes mostly lie within one pack of one copy.
"""

import math
from typing import NamedTuple

from numpy import ndarray

from pymc_fiducial.compiled.lanes import WIDTH, Lanes, as_lanes, broadcast, log
from pymc_fiducial.compiled.options import inline, kernel, optional
from pymc_fiducial.samplers.explicit.arrays import ADJACENT, PROBIT, Layout, State
from pymc_fiducial.samplers.explicit.cells import logistic_cell
from pymc_fiducial.samplers.explicit.families import LOGIT, RESIDUAL, SIGN, fill_table

REACH = 6.0  # of the grid, in standard deviations on each side of every mean, at least
STEEP, NARROW = 1.4, 1.2  # the spacing over 1 / slope and over sd: both errors are near 1e-6
EVERYWHERE = (-1e9, 1e9)  # a span


class Grid(NamedTuple):
    """The distinct response patterns, in tiles of sixteen, and tables for the present values."""

    item_columns: ndarray  # (item + 1,)
    curve_columns: ndarray  # (curve, 2)
    curve_signs: ndarray  # (curve, column of an item)
    leans: ndarray  # (curve,): the share of its logits that it takes back from the score
    defaults: ndarray  # (curve,): an earlier one, or itself; one past the last stands for zeros
    limits: ndarray  # (2,): the most items that anyone answered, and whether laws are log-concave

    linear: ndarray  # the columns that enter the score
    halves: ndarray  # lanes (tile, linear column): their weights, of -1/2, 0 or 1/2
    row_start: ndarray  # (tile + 1,)
    rows: ndarray  # (row,): curves, one of each pattern in turn; one past the last is padding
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

    spacing: ndarray  # (3,): as listed below
    n_packs: ndarray  # (2,): of nodes in a copy, and the copies
    spans: ndarray  # (tile, 2): the abilities between which its nodes last mattered
    nodes: ndarray  # lanes (5, pack), copy after copy
    columns: ndarray  # (2, column): intercepts and slopes
    tables: ndarray  # lanes (2, pack, curve + 1)
    residuals: ndarray  # lanes (pack, curve, column of an item): each curve's slopes in its logits
    heights: ndarray  # lanes (2, node): a tile's log densities, then densities; and their sum
    scores: ndarray  # lanes (2, column or covariate)
    bent: ndarray  # (free value,): the coordinates of the present values, before any straightening
    stencil: ndarray  # lanes (1,): barycentric weights


RAMP, ABILITY, SHARED, ROUNDING, PERSONS = range(5)  # of `nodes`
MEAN, INVERSE_SD, BY_MEAN, BY_LOG_SD = range(4)  # of `normals`
ROW, EXPECTED = range(2)  # of `tables`; the second is the persons at each node with that curve
#: Of `spacing`: itself, a bound on anyone's curvature, and a factor by which that is too cautious.
SPACING, CURVATURE, COARSER = range(3)
MOST_ANSWERED, CONCAVE = range(2)  # of `limits`


@kernel
def lay_grid(layout: Layout, state: State, grid: Grid) -> bool:
    """Space the nodes for the present values and fill the tables, unless they are too small."""
    for column in range(len(layout.column_item)):
        intercept = slope = 0.0
        for t in range(layout.term_start[column], layout.term_start[column + 1]):
            term = layout.term_weight[t] * state.values[layout.term_value[t]]
            slope, intercept = (
                (slope + term, intercept) if layout.term_feature[t] else (slope, intercept + term)
            )
        grid.columns[0, column], grid.columns[1, column] = intercept, slope
    steepest, information = _steepness(layout, grid)
    middle, reach, information = grid.extent[0], grid.extent[1], information + grid.extent[2]
    spacing = min(STEEP / steepest, grid.spacing[COARSER] * NARROW / math.sqrt(information))
    n_copies = grid.n_packs[1]
    shift = WIDTH // n_copies
    wanted = (2 * reach / spacing + WIDTH - shift) / WIDTH
    if not wanted < grid.tables.shape[1] // n_copies:
        return False
    grid.n_packs[0] = n = int(wanted) + 1
    grid.spacing[SPACING], grid.spacing[CURVATURE] = spacing, information

    nodes, rows = as_lanes(grid.nodes), as_lanes(grid.tables)[ROW]
    for k in range(n_copies * n):
        place = nodes[RAMP, k % n] + k // n * shift - 0.5 * (n * WIDTH + WIDTH - shift - 1)
        nodes[ABILITY, k] = z = middle + place * spacing
        # Every person repeats this sum's rounding error, so it is kept (Kahan).
        shared, rounding = -0.5 * z * z, broadcast(0.0)
        for curve, default in enumerate(grid.defaults):
            row = _tabulate(layout, state, grid, curve, k, z)
            rows[k, curve] = row if default == curve else row - rows[k, default]
            if default == curve:
                before, shared = shared, shared + (rounding + row)
                rounding = (rounding + row) - (shared - before)
        nodes[SHARED, k], nodes[ROUNDING, k] = shared, rounding
    return True


@inline
def _steepness(layout: Layout, grid: Grid) -> tuple[float, float]:
    """Return the greatest slope between any two responses, and a bound on anyone's information."""
    steepest, whole, excess, level = 1.0, 0.0, 0.0, 0.0
    n_items = len(grid.item_columns) - 1
    # No few items inform more than at some level each, plus all that any item has above it.
    for _ in range(1 + (grid.limits[MOST_ANSWERED] < n_items / 2)):
        level, whole, excess = 2 * whole / n_items, 0.0, 0.0
        for item in range(n_items):
            first, end, slope = grid.item_columns[item], grid.item_columns[item + 1], 0.0
            kind = layout.kind[first]
            for column in range(first, end if kind == ADJACENT else first + 1):
                slope += abs(grid.columns[1, column])
            own = slope**2 * (1.0 if kind == PROBIT else 0.5 if layout.ordered[first] else 0.25)
            steepest, whole, excess = (
                max(steepest, slope),
                whole + own,
                excess + max(own - level, 0.0),
            )
    return steepest, min(whole, grid.limits[MOST_ANSWERED] * level + excess)


@inline
def _tabulate(layout: Layout, state: State, grid: Grid, curve: int, k: int, z: Lanes) -> Lanes:
    """Return a curve at a pack of nodes, and keep its derivatives."""
    first, end = grid.curve_columns[curve, 0], grid.curve_columns[curve, 1]
    if layout.kind[first]:
        return _tabulate_coupled(state.table, layout.kind[first], grid, curve, k)
    residuals, lean, result = as_lanes(grid.residuals), grid.leans[curve], broadcast(0.0)
    for place in range(end - first):
        sign = grid.curve_signs[curve, place]
        if sign:
            logit = grid.columns[0, first + place] + grid.columns[1, first + place] * z
            linear, divisor, opposite = logistic_cell(broadcast(sign), logit)
            result += (linear + lean * logit) - log(divisor)
            residuals[k, curve, place] = lean + sign * opposite
    return result


@optional
def _tabulate_coupled(scratch: ndarray | None, kind: int, grid: Grid, curve: int, k: int) -> Lanes:
    if scratch is None:
        return broadcast(0.0)
    first, end = grid.curve_columns[curve, 0], grid.curve_columns[curve, 1]
    table, z, result = as_lanes(scratch), as_lanes(grid.nodes)[ABILITY, k], broadcast(0.0)
    for place in range(end - first):
        table[SIGN, place, 0] = broadcast(grid.curve_signs[curve, place])
        logit = grid.columns[0, first + place] + grid.columns[1, first + place] * z
        table[LOGIT, place, 0] = logit
        result += grid.leans[curve] * logit
    result += fill_table(kind, table, end - first, 1)
    for place in range(end - first):
        as_lanes(grid.residuals)[k, curve, place] = grid.leans[curve] + table[RESIDUAL, place, 0]
    return result


@kernel
def add_by_value(
    layout: Layout, column: int, by_intercept: float, by_slope: float, gradient: ndarray
) -> None:
    """Add derivatives in a column's intercept and slope to a `gradient` by value."""
    for t in range(layout.term_start[column], layout.term_start[column + 1]):
        derivative = by_slope if layout.term_feature[t] else by_intercept
        gradient[layout.term_value[t]] += layout.term_weight[t] * derivative
