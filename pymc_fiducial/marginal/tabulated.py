"""Importance sampling of abilities for any item family and any number of factors."""

from collections.abc import Iterator

import numpy as np

from pymc_fiducial.array_types import Floats, Ints
from pymc_fiducial.compiled.cache import run_kernel
from pymc_fiducial.marginal.patterns import Patterns
from pymc_fiducial.marginal.quadrature import range_of_means
from pymc_fiducial.marginal.tabulated_kernel import (
    Items,
    Persons,
    Proposal,
    Sample,
    sample_tabulated,
)
from pymc_fiducial.model.parameters import Parameters

_KNOTS, _REACH = 161, 6.0  # the reach is in standard deviations
_VALUES_AT_ONCE = 2**19
#: Normal points are stretched by a hyperbolic sine at this rate. Their tails then cover a skewed
#: posterior, and one that guessing leaves as wide as the prior on one side.
_STRETCH = 0.3
_RIDGE = 1e-7  # lets factors correlate perfectly


def weighted_points(
    patterns: Patterns, draws: Parameters, normals: Floats, sets: Ints
) -> Iterator[tuple[slice, Floats, Floats]]:
    """Yield patterns' rows, (pattern, draw, factor, point) abilities, and their log weights.

    `draws` has one leading axis, and `normals` is (set, point, factor). The first pattern takes
    the (draw,) `sets`, and the others those that follow. The weights' mean over points is the
    pattern's marginal likelihood under a draw.
    """
    spec, (n_draws, _, n_factors) = patterns.design.spec, draws.slopes.shape
    items, n_points = _tabulate(patterns, draws), normals.shape[1]
    widening, angles = 1 + 0.2 / np.sqrt(n_factors), _STRETCH * normals
    points = widening / _STRETCH * np.sinh(angles)
    log_densities = -np.sum(normals**2 / 2 + np.log(widening * np.cosh(angles)), axis=-1)
    precisions = np.linalg.inv(spec.population.moments(draws)[1] + _RIDGE * np.eye(n_factors))
    constants = np.linalg.slogdet(precisions)[1].T / 2
    for block in patterns.blocks(n_draws * n_points * n_factors, _VALUES_AT_ONCE):
        responses = patterns.design.responses.select(patterns.examples[block.rows])
        size = len(block.weights)
        starts = np.cumulative_sum(responses.answered, include_initial=True)
        means = np.ascontiguousarray(spec.population.person_means(responses, draws))
        persons = Persons(starts, responses.codes, responses.groups.astype(int), means, precisions)
        own = (block.rows.start + np.arange(size)[:, None] + sets) % len(points)
        proposal = Proposal(points, log_densities, own)
        sample = Sample(
            np.empty((size, n_draws, n_factors, n_points)),
            np.empty((size, n_draws, n_points)),
            np.empty((3, n_factors)),
            np.empty((2, n_factors, n_factors)),
            np.empty(n_points),
        )
        run_kernel(sample_tabulated, persons, items, proposal, sample)
        yield block.rows, sample.abilities, sample.log_weights + constants[persons.groups, :, None]


def _tabulate(patterns: Patterns, draws: Parameters) -> Items:
    """Tabulate each item along its direction, over the abilities of all the patterns' laws."""
    spec, (n_draws, n_items, _) = patterns.design.spec, draws.slopes.shape
    low, high = range_of_means(patterns, draws)
    widest = np.sqrt(np.linalg.eigvalsh(spec.population.moments(draws)[1]).max(axis=(1, 2)))
    spacing = (2 * _REACH * widest + np.linalg.norm(high - low)) / (_KNOTS - 1)
    intercepts, slopes = spec.logit_rows(draws)
    # The last category of a nominal item may have no slope, so the steepest logit leads.
    directions, centre, middle = np.zeros(draws.slopes.shape), (low + high) / 2, _KNOTS // 2
    for form in spec.formats:
        own = slopes[:, form.logits]
        steepest = np.vecdot(own, own).argmax(axis=1)[:, None, :, None]
        directions[:, form.items] = np.take_along_axis(own, steepest, axis=1)[:, 0]
    directions /= np.linalg.norm(directions, axis=-1, keepdims=True) + 1e-300
    steps = np.vecdot(slopes, directions[:, spec.logit_item]) * spacing[:, None]
    at_centre, scaled = intercepts + slopes @ centre, directions / spacing[:, None, None]
    rows = [np.concatenate([scaled, middle - scaled @ centre[:, None]], axis=-1)]
    spans = np.tile(np.arange(n_items)[:, None, None] + [0, 1, 0], (1, spec.possible.shape[1], 1))
    tables = np.zeros((n_draws, *spec.possible.shape, _KNOTS), np.float32)
    for family, items, categories, logits in spec.formats:
        for table, values, step in zip(tables, at_centre[:, logits], steps[:, logits], strict=True):
            along = values[..., None] + step[..., None] * (np.arange(_KNOTS) - middle)
            table[items, categories] = np.log(family.probabilities(along) + 1e-300)
        for k in np.flatnonzero(family.nominal & (spec.map.loads[items].sum(axis=1) > 1)):
            first, numbers = sum(x.shape[1] for x in rows), logits[:, k]
            linear = np.concatenate([slopes[:, numbers], intercepts[:, numbers, None]], axis=-1)
            rows.append(np.asarray(family.log_odds(len(categories))) @ linear)
            spans[items[k], :, :2] = first, first + len(categories)
            spans[items[k], categories[:, k], 2] = first + np.arange(len(categories))
    return Items(
        spans.reshape(-1, 3),
        np.ascontiguousarray(np.concatenate(rows, axis=1)),
        tables.reshape(n_draws, -1, _KNOTS),
    )
