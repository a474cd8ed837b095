"""The likelihood of response patterns with their abilities integrated out, and its gradient."""

import math

from numpy import ndarray

from pymc_fiducial.compiled.lanes import (
    WIDTH,
    Lanes,
    any_positive,
    as_lanes,
    broadcast,
    exp,
    log,
    precise_total,
    total,
    transpose,
)
from pymc_fiducial.compiled.options import compact, inline
from pymc_fiducial.samplers.explicit.arrays import Layout
from pymc_fiducial.samplers.integrated.grid import (
    ABILITY,
    BY_LOG_SD,
    BY_MEAN,
    CONCAVE,
    EXPECTED,
    INVERSE_SD,
    MEAN,
    PERSONS,
    ROUNDING,
    ROW,
    SHARED,
    Grid,
    add_by_value,
)

_NEGLIGIBLE = 16.0  # a log density this far below its peak adds nothing in single precision


@compact
def add_patterns(layout: Layout, grid: Grid, counts: ndarray, sums: ndarray) -> None:
    """Add to `sums` the log-likelihood of patterns so counted, and its gradient by value."""
    nodes, expected, scores = (
        as_lanes(grid.nodes),
        as_lanes(grid.tables)[EXPECTED],
        as_lanes(grid.scores),
    )
    n, everyone, residuals = grid.n_packs[0], as_lanes(grid.heights)[1], as_lanes(grid.residuals)
    for node in range(n * WIDTH):
        everyone[node] = broadcast(0.0)
    for column in range(len(layout.column_item)):
        scores[0, column] = scores[1, column] = broadcast(0.0)
    for k in range(n):
        for curve in range(len(grid.defaults)):
            expected[k, curve] = broadcast(0.0)
    for tile, persons in enumerate(as_lanes(counts)):
        if any_positive(abs(persons)):
            sums[-1] += _add_tile(grid, persons, tile)
    for column in grid.linear:
        sums[-1] += precise_total(scores[0, column]) * grid.columns[0, column]

    for k in range(n):
        square, persons = everyone[k * WIDTH :], broadcast(0.0)
        transpose(square)
        for lane in range(WIDTH):
            persons += square[lane]
        nodes[PERSONS, k] = persons
        sums[-1] += total(persons * nodes[ROUNDING, k])
        for curve in range(len(grid.defaults) - 1, -1, -1):
            default, own = grid.defaults[curve], expected[k, curve]
            if default == curve:
                own += persons
            else:
                expected[k, default] -= own
            first = grid.curve_columns[curve, 0]
            for column in range(first, grid.curve_columns[curve, 1]):
                residual = own * residuals[k, curve, column - first]
                scores[0, column] += residual
                scores[1, column] += residual * nodes[ABILITY, k]
    for column in range(len(layout.column_item)):
        add_by_value(layout, column, total(scores[0, column]), total(scores[1, column]), sums)


@compact
def _add_tile(grid: Grid, persons: Lanes, tile: int) -> float:
    """Integrate sixteen patterns over the nodes that matter, leaving out the intercepts' share."""
    halves, scores = as_lanes(grid.halves)[tile], as_lanes(grid.scores)
    heights, everyone, z = as_lanes(grid.heights)[0], as_lanes(grid.heights)[1], grid.nodes[ABILITY]
    rows, values = grid.rows[grid.row_start[tile] : grid.row_start[tile + 1]], grid.columns
    normals = as_lanes(grid.normals)
    mean, precision = normals[MEAN, tile], normals[INVERSE_SD, tile] * normals[INVERSE_SD, tile]
    score, bend = mean * precision, 0.5 - 0.5 * precision
    for place, column in enumerate(grid.linear):
        score += halves[place] * values[1, column]

    # Where log densities are concave, the search for the nodes can stop once they have fallen.
    everywhere = not grid.limits[CONCAVE]
    low = high = 0 if everywhere else grid.n_packs[0] // 2
    peak = broadcast(-math.inf)
    while high < grid.n_packs[0] and (
        everywhere or high == low or _matters(heights[high * WIDTH - 1], peak)
    ):
        peak = max(peak, _fill_heights(grid, rows, score, bend, high))
        high += 1
    while low > 0 and _matters(heights[low * WIDTH], peak):
        low -= 1
        peak = max(peak, _fill_heights(grid, rows, score, bend, low))
    first, end = low * WIDTH, high * WIDTH
    while first < end - 1 and not _matters(heights[first], peak):
        heights[first], first = broadcast(0.0), first + 1
    while first < end - 1 and not _matters(heights[end - 1], peak):
        heights[end - 1], end = broadcast(0.0), end - 1

    mass = moment = broadcast(0.0)
    for node in range(first, end):
        heights[node] = density = exp(heights[node] - peak)
        mass += density
        moment += density * z[node]
    share = persons / mass
    for node in range(first, end):
        heights[node] *= share
        everyone[node] += heights[node]
    if len(grid.groups):
        scatter = broadcast(0.0)
        for node in range(first, end):
            scatter += heights[node] * (z[node] - mean) * (z[node] - mean)
        normals[BY_MEAN, tile] += precision * (share * moment - persons * mean)
        normals[BY_LOG_SD, tile] += precision * scatter - persons
    for k in range(first // WIDTH, (end - 1) // WIDTH + 1 if len(rows) else 0):
        _expect_rows(grid, rows, k)
    for place, column in enumerate(grid.linear):
        scores[0, column] += halves[place] * persons
        scores[1, column] += halves[place] * (share * moment)

    level = peak - 0.5 * mean * mean * precision
    area = mass * grid.spacing[0] * normals[INVERSE_SD, tile]
    return float(precise_total(persons * (level + log(area))))


@inline
def _matters(height: Lanes, peak: Lanes) -> bool:
    return bool(any_positive(height + _NEGLIGIBLE - peak))


@compact
def _fill_heights(grid: Grid, rows: ndarray, score: Lanes, bend: Lanes, k: int) -> Lanes:
    """Set a tile's log densities at a pack of nodes, and return their peaks."""
    square, table = as_lanes(grid.heights)[0, k * WIDTH :], as_lanes(grid.tables)[ROW, k]
    size, lanes = len(rows) // WIDTH, range(WIDTH)
    if size:
        for lane in lanes:
            returned = broadcast(0.0)
            for row in range(lane * size, lane * size + size):
                returned += table[rows[row]]
            square[lane] = returned
        transpose(square)
    z, shared = grid.nodes[ABILITY, k * WIDTH :], grid.nodes[SHARED, k * WIDTH :]
    peak = broadcast(-math.inf)
    for node in lanes:
        height = shared[node] + (score + bend * z[node]) * z[node]
        square[node] = height = height + square[node] if size else height
        peak = max(height, peak)
    return peak


@inline
def _expect_rows(grid: Grid, rows: ndarray, k: int) -> None:
    """Add a tile's persons at a pack of nodes to the curves of their rows."""
    square, expected = as_lanes(grid.heights)[0, k * WIDTH :], as_lanes(grid.tables)[EXPECTED, k]
    size = len(rows) // WIDTH
    transpose(square)
    for lane in range(WIDTH):
        persons = square[lane]
        for row in range(lane * size, lane * size + size):
            expected[rows[row]] += persons
