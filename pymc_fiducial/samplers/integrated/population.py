"""Each pattern's normal law, and the derivatives that pass through it to the population.

The population's coordinates are its means, log standard deviations and coefficients, in the order
of their columns in the border. The logarithm's Jacobian cancels the law's ``1 / sd``.
"""

import math

from numpy import ndarray

from pymc_fiducial.compiled.lanes import WIDTH, any_positive, as_lanes, broadcast, largest, total
from pymc_fiducial.compiled.options import inline, kernel
from pymc_fiducial.samplers.explicit.arrays import SHARED, Layout, State
from pymc_fiducial.samplers.integrated.grid import (
    BY_LOG_SD,
    BY_MEAN,
    INVERSE_SD,
    MEAN,
    REACH,
    Grid,
)


@kernel
def place_population(layout: Layout, state: State, grid: Grid, point: ndarray) -> int:
    """Set the population from a point, then the patterns' laws; return the widest group."""
    columns, coordinates = layout.population_columns[:, 0], point[layout.value_start[SHARED] :]
    n_groups, inverse_sd, normals = len(columns), grid.by_group[0], as_lanes(grid.normals)
    origin = log_unit = 0.0
    for group, share in enumerate(grid.shares):
        if group != layout.reference[0]:
            origin += share * coordinates[columns[group, 0]]
            log_unit += share * coordinates[columns[group, 1]]
    grid.pooled[0], grid.pooled[1], grid.extent[2], widest = origin, math.exp(log_unit), 0.0, 0
    for group in range(n_groups):
        if group != layout.reference[0]:
            state.regression[group, 0] = coordinates[columns[group, 0]] * grid.pooled[1]
            state.covariance[group, 0, 0] = math.exp(2.0 * coordinates[columns[group, 1]])
        inverse_sd[group] = 1.0 / math.sqrt(state.covariance[group, 0, 0])
        grid.extent[2] = max(grid.extent[2], inverse_sd[group] ** 2)
        widest = group if inverse_sd[group] < inverse_sd[widest] else widest
    for k in range(columns.shape[1] - 2):
        state.regression[n_groups + k, 0] = coordinates[columns[0, k + 2]] * grid.pooled[1]
    laws, means = grid.normals, state.regression
    for pattern, group in enumerate(grid.groups):
        laws[MEAN, pattern], laws[INVERSE_SD, pattern] = means[group, 0], inverse_sd[group]

    below = above = broadcast(-math.inf)
    for tile, covariates in enumerate(as_lanes(grid.covariates)):
        mean, reach = normals[MEAN, tile], REACH / normals[INVERSE_SD, tile]
        for k in range(len(covariates)):
            mean += state.regression[n_groups + k, 0] * covariates[k]
        normals[MEAN, tile] = mean
        below, above = max(below, reach - mean), max(above, reach + mean)
    grid.extent[0] = 0.5 * (largest(above) - largest(below))
    grid.extent[1] = 0.5 * (largest(above) + largest(below))
    return widest


@kernel
def collect_population(layout: Layout, grid: Grid, gradient: ndarray) -> None:
    """Move the derivatives in the patterns' laws to a `gradient` by column of the border."""
    columns, normals = layout.population_columns[:, 0], as_lanes(grid.normals)
    by_group, scores, n_covariates = grid.by_group, as_lanes(grid.scores)[0], columns.shape[1] - 2
    laws, groups = grid.normals, grid.groups
    for group in range(len(columns)):
        by_group[0, group] = by_group[1, group] = 0.0
    for k in range(n_covariates):
        scores[k] = broadcast(0.0)
    for tile, covariates in enumerate(as_lanes(grid.covariates)):
        by_mean = normals[BY_MEAN, tile]
        if any_positive(abs(by_mean) + abs(normals[BY_LOG_SD, tile])):
            for k in range(n_covariates):
                scores[k] += by_mean * covariates[k]
            for pattern in range(tile * WIDTH, tile * WIDTH + WIDTH * (len(columns) > 1)):
                group = groups[pattern]
                by_group[0, group] += laws[BY_MEAN, pattern]
                by_group[1, group] += laws[BY_LOG_SD, pattern]
            normals[BY_MEAN, tile] = normals[BY_LOG_SD, tile] = broadcast(0.0)
    for group in range(len(columns)):
        for moment in range(2 * (group != layout.reference[0])):
            gradient[columns[group, moment]] += by_group[moment, group]
    for k in range(n_covariates):
        gradient[columns[0, k + 2]] += total(scores[k])


@inline
def add_to_population(
    layout: Layout, grid: Grid, pattern: int, by_mean: float, by_log_sd: float, gradient: ndarray
) -> None:
    """Add one person's derivatives to a `gradient` by column of the border."""
    columns, (tile, lane) = (
        layout.population_columns[grid.groups[pattern], 0],
        divmod(pattern, WIDTH),
    )
    if grid.groups[pattern] != layout.reference[0]:
        gradient[columns[0]] += by_mean
        gradient[columns[1]] += by_log_sd
    for k in range(len(columns) - 2):
        gradient[columns[k + 2]] += by_mean * grid.covariates[tile, k * WIDTH + lane]
