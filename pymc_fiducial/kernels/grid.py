"""One factor's abilities on a grid: the likelihood with them integrated out, and draws of them.

The trapezoid rule errs by about ``exp(-2 pi**2 / (slope * spacing))`` near a steep item and by
``exp(-2 (pi * sd / spacing)**2)`` on a narrow peak, so the spacing follows the slopes. The same
bound makes an ability, modulo the spacing, uniform: a draw on a grid shifted at random is a draw
from the continuous law.
"""

import math
from typing import NamedTuple

from numpy import ndarray, uint64

from pymc_fiducial.kernels.arrays import Layout, State, Work
from pymc_fiducial.kernels.bases import search
from pymc_fiducial.kernels.cells import add_cells
from pymc_fiducial.kernels.compiled import compact, inline
from pymc_fiducial.kernels.lanes import (
    WIDTH,
    as_lanes,
    broadcast,
    exp,
    largest,
    total,
    where_positive,
)
from pymc_fiducial.kernels.random import uniform

REACH = 6.0  # of the grid on each side, at least
STEEP, NARROW = 1.4, 1.2  # the spacing over 1 / slope and over sd: both errors are near 1e-6

# Products start high and are floored, which keeps them clear of slow subnormal numbers.
SCALE, FLOOR = 1e18, 1e-18


class Grid(NamedTuple):
    """Response patterns as products of rows, each a probability at every node.

    Rows ``2 c`` and ``2 c + 1`` are column ``c``'s two responses, and the next is a missing one.
    Each later row is the product of two earlier ones, which patterns that agree there share.
    """

    merges: ndarray  # (product, 2)
    patterns: ndarray  # (pattern, part): rows
    of_person: ndarray  # (person,)
    counts: ndarray  # (pattern,): its persons outside the bases
    likelihoods: ndarray  # (pattern,), times SCALE

    spacing: ndarray  # (1,)
    n_packs: ndarray  # (1,), of nodes
    ramp: ndarray  # lanes (pack,): 0, 1, 2, ...
    nodes: ndarray  # lanes (2, pack): abilities, and weights
    rows: ndarray  # lanes (row * pack,)
    expected: ndarray  # like rows: the persons expected at each node
    signs: ndarray  # lanes (column,), of one person


@compact
def lay_grid(layout: Layout, state: State, work: Work, grid: Grid) -> None:
    """Space the nodes for the present values, and put those in ``work.coefficients``."""
    coefficients, steepest, information = as_lanes(work.coefficients), 1.0, 1.0
    for column in range(len(layout.column_item)):
        slope = state.values[layout.term_value[2 * column + 1]]
        coefficients[0, column] = broadcast(state.values[layout.term_value[2 * column]])
        coefficients[1, column] = broadcast(slope)
        steepest = max(steepest, abs(slope))
        # A response touches at most two of an item's columns.
        third = column > 1 and layout.column_item[column - 2] == layout.column_item[column]
        information += 0.0 if third else 0.25 * slope * slope
    spacing = min(STEEP / steepest, NARROW / math.sqrt(information))
    grid.n_packs[0] = n_packs = int(2 * REACH / (spacing * WIDTH)) + 1
    grid.spacing[0] = min(spacing, 2 * (REACH + 1) / (n_packs * WIDTH))


@inline
def _nodes(grid: Grid, pack: int, shift: float) -> ndarray:
    return (as_lanes(grid.ramp)[pack] + (shift - 0.5 * WIDTH * grid.n_packs[0])) * grid.spacing[0]


@compact
def add_patterns(layout: Layout, work: Work, grid: Grid, gradient: ndarray) -> None:
    """Fill ``grid.likelihoods``, and add the gradient of their counted logarithms, by value."""
    rows, expected, nodes = as_lanes(grid.rows), as_lanes(grid.expected), as_lanes(grid.nodes)
    coefficients, n_columns = as_lanes(work.coefficients), len(layout.column_item)
    n = uint64(grid.n_packs[0])  # unsigned indices skip the check for negative ones
    for k in range(n):
        nodes[0, k] = z = _nodes(grid, k, 0.5)
        nodes[1, k] = exp(-0.5 * z * z) * (SCALE * grid.spacing[0])
        rows[uint64(2 * n_columns) * n + k] = broadcast(1.0)
    for column in range(n_columns):
        at = uint64(2 * column) * n
        for k in range(n):
            logit = coefficients[0, column] + coefficients[1, column] * nodes[0, k]
            odds = exp(-abs(logit))
            likelier = 1.0 / (1.0 + odds)
            rows[at + k] = likelier * where_positive(logit, 1.0, odds)
            rows[at + n + k] = likelier * where_positive(logit, odds, 1.0)

    first = 2 * n_columns + 1
    for merge in range(len(grid.merges)):
        at, a, b = uint64(first + merge) * n, grid.merges[merge, 0] * n, grid.merges[merge, 1] * n
        for k in range(n):
            rows[at + k] = max(rows[a + k] * rows[b + k], FLOOR)
    for k in range(uint64(first + len(grid.merges)) * n):
        expected[k] = broadcast(0.0)

    _expect_persons(work, grid)

    for merge in range(len(grid.merges) - 1, -1, -1):
        at, a, b = uint64(first + merge) * n, grid.merges[merge, 0] * n, grid.merges[merge, 1] * n
        for k in range(n):
            expected[a + k] += expected[at + k]
            expected[b + k] += expected[at + k]
    for column in range(n_columns):
        ones, zeros = uint64(2 * column) * n, uint64(2 * column + 1) * n
        intercept = slope = broadcast(0.0)
        for k in range(n):
            residual = expected[ones + k] * rows[zeros + k] - expected[zeros + k] * rows[ones + k]
            intercept += residual
            slope += residual * nodes[0, k]
        gradient[layout.term_value[2 * column]] += total(intercept)
        gradient[layout.term_value[2 * column + 1]] += total(slope)


@inline
def _expect_persons(work: Work, grid: Grid) -> None:
    """Spread each pattern's persons over the nodes, in each of its rows."""
    rows, expected, prior = as_lanes(grid.rows), as_lanes(grid.expected), as_lanes(grid.nodes)[1]
    joint, patterns, n = as_lanes(work.weights), grid.patterns, uint64(grid.n_packs[0])
    parts = range(uint64(patterns.shape[1]))
    for pattern in range(uint64(len(patterns))):
        running = broadcast(0.0)
        for k in range(n):
            product = prior[k]
            for part in parts:
                product = max(product * rows[patterns[pattern, part] * n + k], FLOOR)
            joint[k] = product
            running += product
        grid.likelihoods[pattern] = likelihood = total(running)
        scale = broadcast(grid.counts[pattern] / likelihood)
        for k in range(n):
            persons = joint[k] * scale
            for part in parts:
                expected[patterns[pattern, part] * n + k] += persons


@inline
def response_sign(layout: Layout, person: int, column: int) -> float:
    """Look up a cell of a dense layout."""
    return layout.tile_signs[(layout.tile_start[person // WIDTH] + column) * WIDTH + person % WIDTH]


@compact
def draw_ability(layout: Layout, work: Work, grid: Grid, person: int, random: ndarray) -> float:
    """Draw an ability given a person's responses and the values that `lay_grid` last saw."""
    signs, heights = as_lanes(grid.signs), as_lanes(grid.nodes)[0]
    multipliers, n_packs, shift = as_lanes(work.multipliers), grid.n_packs[0], uniform(random)
    for column in range(len(signs)):
        signs[column] = broadcast(response_sign(layout, person, column))
    work.rows[0], work.rows[1], multipliers[0] = 0, 1, broadcast(1.0)
    highest = broadcast(-math.inf)
    for k in range(n_packs):
        multipliers[1] = z = _nodes(grid, k, shift)
        heights[k] = add_cells(work, signs, as_lanes(work.coefficients), 0, 2, 0, 0) - 0.5 * z * z
        highest = max(highest, heights[k])

    peak, running = largest(highest), broadcast(0.0)
    for k in range(n_packs):
        running += exp(heights[k] - peak)
        heights[k] = running
    pack, lane = search(grid.nodes[0], n_packs, total(running) * uniform(random))
    return (pack * WIDTH + lane + shift - 0.5 * WIDTH * n_packs) * grid.spacing[0]
