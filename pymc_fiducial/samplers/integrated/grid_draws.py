"""Draws of one person's ability given their responses, by rejection from the grid."""

import math

from numpy import ndarray

from pymc_fiducial.compiled.lanes import WIDTH, as_lanes, broadcast, exp, largest, total
from pymc_fiducial.compiled.options import inline, kernel
from pymc_fiducial.compiled.random import uniform
from pymc_fiducial.samplers.explicit.bases import search
from pymc_fiducial.samplers.integrated.grid import (
    ABILITY,
    CONCAVE,
    CURVATURE,
    INVERSE_SD,
    MEAN,
    RAMP,
    ROW,
    SHARED,
    SPACING,
    Grid,
)


@kernel
def draw_ability(grid: Grid, person: int, random: ndarray) -> float:
    """Draw an ability under the values that `lay_grid` last saw.

    Proposals follow the density joined by straight lines between the nodes. The log density lies
    above its chords by no more than its curvature allows, and not below them if it is concave.
    """
    pattern, n, spacing = grid.of_person[person], grid.n_packs[0], grid.spacing[SPACING]
    precision = float(grid.normals[INVERSE_SD, pattern]) ** 2
    score, bend = precision * grid.normals[MEAN, pattern], 0.5 - 0.5 * precision
    tile, place = divmod(pattern, WIDTH)
    halves, own = (
        grid.halves[tile],
        range(grid.row_start[tile] + place, grid.row_start[tile + 1], WIDTH),
    )
    for k, column in enumerate(grid.linear):
        score += halves[k * WIDTH + place] * grid.columns[1, column]
    heights, cumulative, nodes = grid.heights[0], grid.heights[1], as_lanes(grid.nodes)
    rows, highest = as_lanes(grid.tables)[ROW], broadcast(-math.inf)
    for k in range(n):
        height = nodes[SHARED, k] + (score + bend * nodes[ABILITY, k]) * nodes[ABILITY, k]
        for row in own:
            height += rows[k, grid.rows[row]]
        as_lanes(heights)[k], highest = height, max(height, highest)
    peak, running = largest(highest), broadcast(0.0)
    for k in range(n):
        running += exp(as_lanes(heights)[k] - peak)
        as_lanes(cumulative)[k] = running

    mass, envelope = total(running), math.exp(grid.spacing[CURVATURE] * spacing**2 / 8)
    while mass > 0:  # false only for NaN
        pack, lane = search(cumulative, n, mass * uniform(random))
        node, offset = pack * WIDTH + lane, uniform(random) - uniform(random)
        neighbour = node + (1 if offset > 0 else -1)
        if 0 <= neighbour < n * WIDTH:
            z = grid.nodes[ABILITY, node] + offset * spacing
            rise, share = float(heights[neighbour] - heights[node]), abs(offset)
            level = math.log(uniform(random) * envelope * (1.0 - share + share * math.exp(rise)))
            if (grid.limits[CONCAVE] and level < share * rise) or level < _rise(grid, node, offset):
                return z
    return math.nan


@inline
def _rise(grid: Grid, node: int, offset: float) -> float:
    """Return the log density near a node less that at it, from the polynomial through twelve."""
    first = min(max(node - WIDTH // 2 + (offset > 0), 0), (grid.n_packs[0] - 1) * WIDTH)
    heights = as_lanes(grid.heights[0, first:])[0] - grid.heights[0, node]
    weights = as_lanes(grid.stencil)[0] / (as_lanes(grid.nodes)[RAMP, 0] - (node - first) - offset)
    return float(total(weights * heights) / total(weights))
