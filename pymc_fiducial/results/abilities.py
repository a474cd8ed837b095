"""What response patterns say about abilities: on a grid for one factor, else by sampling."""

from collections.abc import Iterator

import numpy as np

from pymc_fiducial.design import Floats, Ints, Parameters
from pymc_fiducial.numerics.marginal import ability_grid, ability_posteriors, grid_nodes
from pymc_fiducial.numerics.patterns import Patterns
from pymc_fiducial.numerics.quantiles import grid_quantiles, weighted_quantiles
from pymc_fiducial.results.importance import Weighted, sample_over_draws, sample_under_draw

_POINTS_PER_DRAW = 32
_MOST_POINTS = 512
_WIDEST_SPACING = 0.25


def summaries(
    patterns: Patterns, draws: Parameters, levels: Floats
) -> Iterator[tuple[slice, Floats]]:
    """Yield blocks of patterns: their rows, and (pattern, factor, 2 + level) summaries.

    These are the mean, standard deviation and quantiles of the average of the posteriors under
    `draws`, which has one leading axis.
    """
    n_factors = draws.slopes.shape[-1]
    if n_factors == 1:
        nodes = _grid(patterns, draws)
        for rows, masses in ability_posteriors(patterns, draws, nodes):
            quantiles = grid_quantiles(nodes[:, 0], masses, levels)
            yield rows, np.hstack([*_moments(nodes.T[None], masses), quantiles])[:, None]
        return
    for rows, values, weights in sample_over_draws(patterns, draws, _POINTS_PER_DRAW):
        mean, sd = (moment[..., None] for moment in _moments(values, weights))
        scores = ((values - mean) / sd).reshape(-1, values.shape[-1])
        quantiles = weighted_quantiles(scores, weights.repeat(n_factors, axis=0), levels)
        yield (
            rows,
            np.concatenate(
                [mean, sd, mean + sd * quantiles.reshape(len(values), n_factors, -1)], axis=-1
            ),
        )


def mean_variance(patterns: Patterns, draw: Parameters, rng: np.random.Generator) -> Floats:
    """Return the (factor,) posterior variances under one draw, averaged over the persons."""
    # A pattern that stands for many persons gets the points of them all.
    shared = 2 ** round(np.log2(patterns.weights.mean()))
    blocks = _posteriors(patterns, draw, min(shared * _POINTS_PER_DRAW, _MOST_POINTS), rng)
    totals = [patterns.weights[rows] @ _moments(*block)[1] ** 2 for rows, *block in blocks]
    return np.sum(totals, axis=0) / patterns.weights.sum()


def draw_abilities(patterns: Patterns, draw: Parameters, rng: np.random.Generator) -> Floats:
    """Draw (person, factor) abilities from their posteriors under one draw."""
    n_factors = draw.slopes.shape[-1]
    order = np.argsort(patterns.of_person, kind="stable")
    starts = np.concatenate([[0], np.cumsum(patterns.weights)]).astype(np.intp)
    abilities = np.empty((len(order), n_factors))
    for rows, values, weights in _posteriors(patterns, draw, _MOST_POINTS, rng):
        for persons in _pieces(order[starts[rows.start] : starts[rows.stop]]):
            own = patterns.of_person[persons] - rows.start
            levels = rng.random((len(persons), 1))
            if n_factors == 1:
                abilities[persons] = grid_quantiles(values[0, 0], weights[own], levels)
            else:
                chosen = np.sum(np.cumsum(weights[own, :-1], axis=1) < levels, axis=1)
                abilities[persons] = values[own, :, chosen]
    return abilities


def _posteriors(
    patterns: Patterns, draw: Parameters, n_points: int, rng: np.random.Generator
) -> Iterator[Weighted]:
    """Yield the posteriors under one draw: on one grid for all, or else at `n_points` each."""
    if draw.slopes.shape[-1] == 1:
        nodes = _grid(patterns, draw)
        for rows, masses in ability_posteriors(patterns, draw.apply(lambda x: x[None]), nodes):
            yield rows, nodes.T[None], masses
        return
    yield from sample_under_draw(patterns, draw, n_points, rng)


def _grid(patterns: Patterns, draws: Parameters) -> Floats:
    """Return (node, 1) abilities. Short tests get a finer grid than their likelihood needs."""
    nodes = ability_grid(patterns, draws)
    spacing = nodes[1] - nodes[0]
    return grid_nodes(np.minimum(spacing, _WIDEST_SPACING), (nodes[-1] + spacing / 2).item())


def _moments(values: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Return (pattern, factor) means and standard deviations of weighted points."""
    mean = values @ weights[..., None]
    return mean[..., 0], np.sqrt((values - mean) ** 2 @ weights[..., None])[..., 0]


def _pieces(persons: Ints) -> list[Ints]:
    """Split persons into groups small enough to hold a posterior for each."""
    return np.array_split(persons, 1 + len(persons) // 2048)
