"""Weighted samples of persons' abilities, for any number of factors.

`tabulated.py` serves every family, and cumulative logit items have a faster kernel. That one knows
only standard normal abilities: a law's mean and the root of its covariance go into the terms.
"""

from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise

import numpy as np
from scipy import special

from pymc_fiducial.array_types import Floats
from pymc_fiducial.compiled.cache import run_kernel
from pymc_fiducial.compiled.lanes import WIDTH, lane_zeros
from pymc_fiducial.marginal.importance_kernel import (
    Answers,
    Batches,
    Sample,
    Workspace,
    sample_abilities,
)
from pymc_fiducial.marginal.patterns import Patterns
from pymc_fiducial.marginal.tabulated import weighted_points
from pymc_fiducial.model.families import CumulativeLogit, bounding_thresholds
from pymc_fiducial.model.parameters import Parameters
from pymc_fiducial.model.population import symmetric_root

#: Some patterns' rows, their (pattern, factor, point) abilities and (pattern, point) weights.
type Weighted = tuple[slice, Floats, Floats]

_FEWEST_DRAWS = 128
_POOL = 2**16
_VALUES_AT_ONCE = 2**19


def proposal_points(
    n_draws: int, n_points: int, n_factors: int, seed: int | np.random.Generator = 0
) -> Floats:
    """Return (draw, point, factor) evenly spread normal points, in opposite pairs.

    `n_points` is a power of two. Each draw's points are spread evenly, and so are all together.
    """
    from scipy.stats import qmc

    needed = n_draws * n_points // 2
    sobol = qmc.Sobol(n_factors, rng=seed).random_base2(int(np.ceil(np.log2(needed))))
    half = special.ndtri(sobol[:needed] + 2.0**-31).reshape(n_draws, -1, n_factors)
    return np.concatenate([half, -half], axis=1)


def sample_over_draws(patterns: Patterns, draws: Parameters, n_points: int) -> Iterator[Weighted]:
    """Sample the average of the posteriors under `draws`, with `n_points` for each of them.

    `draws` has one leading axis. Each lane holds a draw, and too few are repeated.
    """
    n_draws, _, n_factors = draws.slopes.shape
    filled = np.arange(_whole_lanes(max(n_draws, _FEWEST_DRAWS))) % n_draws
    draws, population = draws.apply(lambda values: values[filled]), patterns.design.spec.population
    normals = proposal_points(len(filled), n_points, n_factors)
    if not _all_logistic(patterns):
        for rows, abilities, logs in weighted_points(
            patterns, draws, normals, np.arange(len(filled))
        ):
            abilities = abilities.swapaxes(1, 2).reshape(len(logs), n_factors, -1)
            yield rows, abilities, special.softmax(logs, 2).reshape(len(logs), -1) / len(filled)
        return
    terms, roots = _terms(patterns, draws), _roots(patterns, draws)
    points, unmoved = _in_lanes(normals), _by_lane(_in_lanes(terms))

    @lru_cache(maxsize=1)
    def scaled(group: int) -> Batches:
        own = np.concatenate([terms[..., :-1] @ roots[:, group], terms[..., -1:]], axis=-1)
        return Batches(_in_lanes(own), _in_lanes(roots[:, group]), points)

    for block in patterns.blocks(points.size + patterns.width, _VALUES_AT_ONCE):
        answers, size = _answers(patterns, block.rows), len(block.weights)
        present, firsts, law = np.unique(patterns.law[block.rows], True, True)
        laws, samples = patterns.laws.select(present), []
        means = _by_lane(_in_lanes(population.person_means(laws, draws)))
        for k, (first, end) in enumerate(pairwise([*firsts, size])):
            batches = scaled(laws.groups[k])
            shifts = np.einsum("btdl,bdl->btl", unmoved[:, :, :-1], means[:, k])
            _by_lane(batches.terms)[:, :, -1] = unmoved[:, :, -1] + shifts
            samples.append(
                _sample(answers._replace(starts=answers.starts[first : end + 1]), batches)
            )
        abilities, weights = (np.concatenate(x) if k else x[0] for x in zip(*samples, strict=True))
        if not population.is_standard:
            abilities += np.moveaxis(means, 0, 2)[law, :, :, None]
        yield (
            block.rows,
            abilities.reshape(size, n_factors, -1),
            weights.reshape(size, -1) / len(filled),
        )


def sample_under_draw(
    patterns: Patterns, draw: Parameters, n_points: int, rng: np.random.Generator
) -> Iterator[Weighted]:
    """Sample the posteriors under one draw, with `n_points` each. Each lane holds a pattern."""
    n_factors = draw.slopes.shape[-1]
    if not _all_logistic(patterns):
        draws, normals = draw.apply(lambda x: x[None]), point_sets(n_points, n_factors)
        first = rng.integers(len(normals), size=1)
        for rows, abilities, logs in weighted_points(patterns, draws, normals, first):
            yield rows, abilities[:, 0], special.softmax(logs[:, 0], axis=1)
        return
    terms, roots = _terms(patterns, draw), _roots(patterns, draw).astype(np.float32)
    means, groups = patterns.means(draw).astype(np.float32), patterns.laws.groups
    # Shorter patterns are padded with a term that has no slopes, and so says nothing.
    terms = np.vstack([terms, np.zeros(n_factors + 1)]).astype(np.float32)
    frames = np.zeros((len(means), n_factors + 1, n_factors + 1), np.float32)
    frames[:, :-1, :-1], frames[:, :-1, -1], frames[:, -1, -1] = roots[groups], means, 1
    identity = _in_lanes(np.tile(np.eye(n_factors), (WIDTH, 1, 1)))
    points = _in_lanes(point_sets(n_points, n_factors))
    longest = int(patterns.largest_sum(np.ones(len(patterns.terms.logit_item))))
    for block in patterns.blocks((n_points + longest) * n_factors, _VALUES_AT_ONCE):
        answers, size = _answers(patterns, block.rows), len(block.weights)
        lengths = np.diff(answers.starts)
        padded = np.full((_whole_lanes(size), max(lengths.max(), 1)), -1)
        padded[:size][np.arange(padded.shape[1]) < lengths[:, None]] = answers.terms
        own = frames[np.resize(patterns.law[block.rows], len(padded))]
        table = _in_lanes(terms.take(padded, axis=0) @ own)
        sets = (rng.integers(len(points)) + np.arange(len(table))) % len(points)
        in_order = np.arange(padded.size // WIDTH + 1)
        abilities, weights = _sample(
            Answers(in_order[:: padded.shape[1]].copy(), in_order, sets),
            Batches(table.reshape(1, -1, table.shape[-1]), identity, points),
        )
        standard = np.moveaxis(abilities, -1, 1).reshape(-1, n_factors, n_points)
        abilities = own[:, :-1, :-1] @ standard
        abilities += own[:, :-1, -1:]
        yield block.rows, abilities[:size], np.moveaxis(weights, -1, 1).reshape(-1, n_points)[:size]


def _sample(answers: Answers, batches: Batches) -> tuple[Floats, Floats]:
    """Return (pattern, factor, batch, point, lane) abilities, and weights summing to 1 by point."""
    size = len(answers.starts) - 1
    n_batches = len(batches.terms)
    n_factors = batches.roots.shape[1]
    n_points = batches.points.shape[1]
    work = Workspace(lane_zeros(3, n_factors), lane_zeros(2, n_factors, n_factors))
    sample = Sample(
        lane_zeros(size, n_factors, n_batches, n_points), lane_zeros(size, n_batches, n_points)
    )
    run_kernel(sample_abilities, answers, batches, work, sample)
    shape = (n_batches, n_points, WIDTH)
    weights = special.softmax(sample.log_weights.reshape(size, *shape), axis=2)
    return sample.abilities.reshape(size, n_factors, *shape), weights


@lru_cache(maxsize=2)
def point_sets(n_points: int, n_factors: int) -> Floats:
    """Return many sets of points, so that the errors of different patterns cancel."""
    return proposal_points(_POOL // n_points, n_points, n_factors)


def _all_logistic(patterns: Patterns) -> bool:
    return set(patterns.design.spec.families) == {CumulativeLogit()}


def _terms(patterns: Patterns, draws: Parameters) -> Floats:
    """Return the (..., term, factor + 1) terms of all successes and then all failures."""
    intercepts, slopes = patterns.design.spec.logit_rows(draws)
    terms = np.concatenate([slopes, intercepts[..., None]], axis=-1)
    return np.concatenate([terms, -terms], axis=-2)


def _roots(patterns: Patterns, draws: Parameters) -> Floats:
    return symmetric_root(patterns.design.spec.population.moments(draws)[1])


def _whole_lanes(count: int) -> int:
    return -(-count // WIDTH) * WIDTH


def _answers(patterns: Patterns, rows: slice) -> Answers:
    """List some patterns' terms: a success below each response, and a failure above it."""
    numbers = patterns.design.spec.logit_numbers
    below, above = bounding_thresholds(numbers)
    sides = np.stack([below, np.where(above < 0, -1, above + numbers.max() + 1)], axis=-1)
    responses = patterns.design.responses.select(patterns.examples[rows])
    terms = sides.reshape(-1, 2).take(responses.codes, axis=0)
    listed = np.cumulative_sum(terms.ravel() >= 0, include_initial=True)
    starts = listed[2 * np.cumulative_sum(responses.answered, include_initial=True)]
    return Answers(starts, terms[terms >= 0], np.zeros(len(starts) - 1, np.intp))


def _by_lane(lanes: Floats) -> Floats:
    """Return a view with the lanes on an axis of their own."""
    return lanes.reshape(*lanes.shape[:-1], -1, WIDTH)


def _in_lanes(values: Floats) -> Floats:
    """Spread the first axis of `values` over batches and lanes."""
    batched = np.moveaxis(values.reshape(-1, WIDTH, *values.shape[1:]), 1, -1)
    lanes = lane_zeros(*batched.shape[:-1])
    lanes.reshape(batched.shape)[:] = batched
    return lanes
