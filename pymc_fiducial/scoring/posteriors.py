"""What response patterns say about abilities: on a grid for one factor, else by sampling."""

from collections.abc import Callable, Iterator

import numpy as np
from scipy import sparse

from pymc_fiducial.array_types import Floats, Ints
from pymc_fiducial.marginal.importance import sample_over_draws, sample_under_draw
from pymc_fiducial.marginal.imputation import plausible_abilities
from pymc_fiducial.marginal.patterns import Patterns, in_batches
from pymc_fiducial.marginal.quadrature import (
    ability_grid,
    ability_posteriors,
    log_prior,
    normal_statistics,
    normalize,
)
from pymc_fiducial.marginal.quantiles import WIDEST_SPACING, grid_quantiles, weighted_quantiles
from pymc_fiducial.model.design import Design
from pymc_fiducial.model.parameters import Parameters
from pymc_fiducial.model.probabilities import category_probabilities
from pymc_fiducial.progress import progress_bar

_POINTS_PER_DRAW = 32
_MOST_POINTS = 512
_PILOT_DRAWS = 6
_NEGLIGIBLE = 1e-9
_ROUGH = 1e-4  # an error in likelihoods that a mean over persons does not feel


def summaries(design: Design, draws: Parameters, levels: Floats) -> Iterator[tuple[Ints, Floats]]:
    """Yield groups of persons, and their (person, factor, 2 + level) summaries.

    These are the mean, standard deviation and quantiles of the average of the posteriors under
    `draws`, which has one leading axis.
    """
    if draws.slopes.shape[-1] > 1:
        for persons, patterns in in_batches(design):
            samples = sample_over_draws(patterns, draws, _POINTS_PER_DRAW)
            blocks = [_summarize_sample(values, weights, levels) for _, values, weights in samples]
            yield persons, np.concatenate(blocks)[patterns.of_person]
        return
    # A posterior fills a small part of the grid, so persons who share that part go together.
    low, high = _supports(design, draws)
    for persons, patterns in in_batches(
        design, np.lexsort([low + high, np.log2(high - low).round()])
    ):
        nodes = ability_grid(patterns, draws, widest=WIDEST_SPACING)
        nodes = nodes[(nodes[:, 0] >= low[persons].min()) & (nodes[:, 0] <= high[persons].max())]
        blocks = [
            grid_summaries(nodes[:, 0], masses, levels)
            for _, masses in ability_posteriors(patterns, draws, nodes)
        ]
        yield persons, np.concatenate(blocks)[patterns.of_person, None]


def grid_summaries(nodes: Floats, masses: Floats, levels: Floats) -> Floats:
    """Return the (row, 2 + level) `summaries` of (row, node) masses on an even grid."""
    return np.hstack([*_moments(nodes[None, None], masses), grid_quantiles(nodes, masses, levels)])


def posterior_variances(
    cells: Design, draws: Parameters, rng: np.random.Generator
) -> Callable[[Design, Parameters], Floats]:
    """Return what finds the (person, factor) posterior variances under one of `draws`.

    It takes any responses in these `cells`, which are in the order of their persons.
    """

    def by_sampling(design: Design, draw: Parameters) -> Floats:
        patterns = Patterns(design)
        # A pattern that stands for many persons gets the points of them all.
        shared = 2 ** round(np.log2(patterns.weights.mean()))
        blocks = sample_under_draw(
            patterns, draw, min(shared * _POINTS_PER_DRAW, _MOST_POINTS), rng
        )
        variances = np.concatenate([_moments(*block)[1] ** 2 for _, *block in blocks])
        return variances[patterns.of_person]

    if cells.n_factors > 1:
        return by_sampling
    spec, patterns = cells.spec, Patterns(cells)
    nodes = ability_grid(patterns, draws, _ROUGH)
    laws = patterns.laws if spec.population.is_standard else cells.responses
    ones, starts = np.ones(len(cells.responses)), np.r_[0, cells.responses.answered.cumsum()]

    def on_grid(design: Design, draw: Parameters) -> Floats:
        # Responses that are used once do not repay their grouping into patterns.
        shape = (design.n_persons, spec.possible.size)
        chosen = sparse.csr_array((ones, design.responses.codes, starts), shape)
        chances = category_probabilities(spec, draw, nodes).reshape(len(nodes), -1)
        logs = chosen @ np.log(chances.T + 1e-300)
        logs += log_prior(laws, spec.population, draw) @ normal_statistics(nodes)
        masses = normalize(logs)[0]
        return masses @ nodes**2 - (masses @ nodes) ** 2

    return on_grid


def draw_abilities(
    design: Design, draws: Parameters, n_sets: int, rng: np.random.Generator, progressbar: bool
) -> Floats:
    """Draw (person, set, factor) abilities from their posteriors, each set under its own draw."""
    abilities = np.empty((design.n_persons, n_sets, draws.slopes.shape[-1]))
    with progress_bar("Drawing abilities", design.n_persons * n_sets, show=progressbar) as advance:
        for persons, patterns in in_batches(design):
            for k, draw in enumerate(draws.each(n_sets)):
                abilities[persons, k] = plausible_abilities(patterns, draw, 1, rng, smooth=True)[0]
                advance(len(persons))
    return abilities


def _summarize_sample(values: Floats, weights: Floats, levels: Floats) -> Floats:
    size, n_factors, n_points = values.shape
    mean, sd = (moment[..., None] for moment in _moments(values, weights))
    scores = ((values - mean) / sd).reshape(-1, n_points)
    quantiles = weighted_quantiles(scores, weights.repeat(n_factors, axis=0), levels)
    return np.concatenate([mean, sd, mean + sd * quantiles.reshape(size, n_factors, -1)], axis=-1)


def _supports(design: Design, draws: Parameters) -> Floats:
    """Return (2, person) limits, with room to spare, of the posteriors under a few draws."""
    count, variances = len(draws.slopes), design.spec.population.moments(draws)[1][..., 0, 0]
    # A small group's spread varies much, so its widest draw joins them.
    chosen = np.union1d(np.arange(0, count, -(-count // _PILOT_DRAWS)), variances.argmax(axis=0))
    few = draws.apply(lambda values: values[chosen])
    limits = np.empty((2, design.n_persons))
    for persons, patterns in in_batches(design):
        nodes = ability_grid(patterns, few, widest=WIDEST_SPACING)
        blocks = ability_posteriors(patterns, few, nodes)
        held = np.concatenate([masses > _NEGLIGIBLE for _, masses in blocks])[patterns.of_person]
        margin = 2 * (nodes[1, 0] - nodes[0, 0])
        limits[0, persons] = nodes[held.argmax(axis=1), 0] - margin
        limits[1, persons] = nodes[-1 - held[:, ::-1].argmax(axis=1), 0] + margin
    return limits


def _moments(values: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Return (pattern, factor) means and standard deviations of weighted points."""
    mean = values @ weights[..., None]
    return mean[..., 0], np.sqrt((values - mean) ** 2 @ weights[..., None])[..., 0]
