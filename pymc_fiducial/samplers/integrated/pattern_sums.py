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
from pymc_fiducial.compiled.options import inline, kernel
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
    SPACING,
    Grid,
    add_by_value,
)

_NEGLIGIBLE = 12.0  # beyond a node whose log density is this far below the peak, 1e-6 lies


@kernel
def add_patterns(layout: Layout, grid: Grid, counts: ndarray, sums: ndarray) -> None:
    """Add to `sums` the log-likelihood of patterns so counted, and its gradient by value."""
    nodes, expected, scores = (
        as_lanes(grid.nodes),
        as_lanes(grid.tables)[EXPECTED],
        as_lanes(grid.scores),
    )
    everyone, residuals = as_lanes(grid.heights)[1], as_lanes(grid.residuals)
    n = grid.n_packs[0] * grid.n_packs[1]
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
        if not any_positive(abs(persons)):
            continue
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


@kernel
def _add_tile(grid: Grid, persons: Lanes, tile: int) -> float:
    """Integrate sixteen patterns over the nodes that matter, leaving out the intercepts' share."""
    halves, scores = as_lanes(grid.halves)[tile], as_lanes(grid.scores)
    rows, values = grid.rows[grid.row_start[tile] : grid.row_start[tile + 1]], grid.columns
    normals = as_lanes(grid.normals)
    mean, precision = normals[MEAN, tile], normals[INVERSE_SD, tile] * normals[INVERSE_SD, tile]
    score, bend = mean * precision, 0.5 - 0.5 * precision
    for place, column in enumerate(grid.linear):
        score += halves[place] * values[1, column]

    # Start where the nodes last mattered, and go on to either side until the densities have fallen.
    base, low, high = _last_span(grid, tile)
    heights, everyone = as_lanes(grid.heights)[0], as_lanes(grid.heights)[1, base * WIDTH :]
    z, peak = grid.nodes[ABILITY, base * WIDTH :], broadcast(-math.inf)
    top = low
    while top < high or (top < grid.n_packs[0] and _matters(heights[top * WIDTH - 1], peak)):
        peak = max(peak, _fill_heights(grid, rows, score, bend, base + top, heights[top * WIDTH :]))
        top += 1
    while low > 0 and _matters(heights[low * WIDTH], peak):
        low -= 1
        peak = max(peak, _fill_heights(grid, rows, score, bend, base + low, heights[low * WIDTH :]))
    first, end = low * WIDTH, top * WIDTH
    while first < end - 1 and not _matters(heights[first + 1], peak):
        heights[first], first = broadcast(0.0), first + 1
    while first < end - 1 and not _matters(heights[end - 2], peak):
        heights[end - 1], end = broadcast(0.0), end - 1
    if grid.limits[CONCAVE] or grid.n_packs[1] > 1:
        grid.spans[tile, 0], grid.spans[tile, 1] = z[first], z[end - 1]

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
        _expect_rows(grid, rows, base + k, heights[k * WIDTH :])
    for place, column in enumerate(grid.linear):
        scores[0, column] += halves[place] * persons
        scores[1, column] += halves[place] * (share * moment)

    level = peak - 0.5 * mean * mean * precision
    area = mass * grid.spacing[SPACING] * normals[INVERSE_SD, tile]
    return float(precise_total(persons * (level + log(area))))


@inline
def _last_span(grid: Grid, tile: int) -> tuple[int, int, int]:
    """Return the first pack of the copy that suits a tile's span best, and its range of packs."""
    n, n_copies, per_node = grid.n_packs[0], grid.n_packs[1], 1.0 / grid.spacing[SPACING]
    low, high = grid.spans[tile, 0], grid.spans[tile, 1]
    size = min(int(((high - low) * per_node + 0.5) / WIDTH) + 1, n)
    start = (0.5 * (low + high) - grid.nodes[ABILITY, 0]) * per_node - 0.5 * (size * WIDTH - 1)
    shifts = min(max(int(start * n_copies / WIDTH + 0.5), 0), (n - size + 1) * n_copies - 1)
    return shifts % n_copies * n, shifts // n_copies, shifts // n_copies + size


@inline
def _matters(height: Lanes, peak: Lanes) -> bool:
    return bool(any_positive(height + _NEGLIGIBLE - peak))


@inline
def _fill_heights(
    grid: Grid, rows: ndarray, score: Lanes, bend: Lanes, k: int, square: Lanes
) -> Lanes:
    """Set a `square` to a tile's log densities at a pack of nodes, and return their peaks."""
    table, size, lanes = as_lanes(grid.tables)[ROW, k], len(rows) // WIDTH, range(WIDTH)
    if size:
        for lane in range(0, WIDTH, 4):
            a = b = c = d = broadcast(0.0)
            for row in range(lane, len(rows), WIDTH):
                a, b = a + table[rows[row]], b + table[rows[row + 1]]
                c, d = c + table[rows[row + 2]], d + table[rows[row + 3]]
            square[lane], square[lane + 1], square[lane + 2], square[lane + 3] = a, b, c, d
        transpose(square)
    z, shared = grid.nodes[ABILITY, k * WIDTH :], grid.nodes[SHARED, k * WIDTH :]
    peak = broadcast(-math.inf)
    for node in lanes:
        height = shared[node] + (score + bend * z[node]) * z[node]
        square[node] = height = height + square[node] if size else height
        peak = max(height, peak)
    return peak


@inline
def _expect_rows(grid: Grid, rows: ndarray, k: int, square: Lanes) -> None:
    """Add a `square` of a tile's persons at a pack of nodes to the curves of their rows."""
    expected = as_lanes(grid.tables)[EXPECTED, k]
    transpose(square)
    for lane in range(0, WIDTH, 4):
        a, b, c, d = square[lane], square[lane + 1], square[lane + 2], square[lane + 3]
        for row in range(lane, len(rows), WIDTH):
            expected[rows[row]] += a
            expected[rows[row + 1]] += b
            expected[rows[row + 2]] += c
            expected[rows[row + 3]] += d
