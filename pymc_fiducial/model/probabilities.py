"""What the items' families say of responses at given abilities."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from pymc_fiducial.array_types import Floats, Ints
from pymc_fiducial.model.design import Design
from pymc_fiducial.model.parameters import Parameters
from pymc_fiducial.model.spec import Format, ModelSpec

_CELLS_AT_ONCE = 2**14  # so that their temporaries stay in the processor's cache


def format_logits(
    spec: ModelSpec, parameters: Parameters, abilities: Floats
) -> Iterator[tuple[Format, Floats]]:
    """Yield each format with its (logit, ..., point, item) logits at some abilities.

    The leading axes of `parameters` and of the (..., point, factor) `abilities` broadcast.
    """
    intercepts, slopes = spec.logit_rows(parameters)
    for form in spec.formats:
        effects = abilities[..., None, :, :] @ slopes[..., form.logits, :].mT
        yield form, np.moveaxis(intercepts[..., form.logits][..., None, :] + effects, -3, 0)


def category_probabilities(spec: ModelSpec, parameters: Parameters, abilities: Floats) -> Floats:
    """Return (..., point, item, category) probabilities; zero where an item lacks the category."""
    result = np.zeros((*spec.possible.shape[::-1], *_points(parameters, abilities)))
    for form, logits in format_logits(spec, parameters, abilities):
        result[form.categories, form.items] = np.moveaxis(form.family.probabilities(logits), -1, 1)
    return np.moveaxis(result, (0, 1), (-1, -2))


def sum_probabilities(
    spec: ModelSpec, parameters: Parameters, abilities: Floats, points: Ints | None = None
) -> Floats:
    """Return the (sum, point) chances of the sums of category positions, from 0 to the highest.

    This is the recursion of Lord and Wingersky, at (point, factor) abilities. Any (item, category)
    `points` take the place of the positions.
    """
    points = np.indices(spec.possible.shape)[1] if points is None else points
    items = np.moveaxis(category_probabilities(spec, parameters, abilities), 0, -1)
    sums = np.ones((1, len(abilities)))
    for chances, own, possible in zip(items, points, spec.possible, strict=True):
        before, sums = sums, np.zeros((len(sums) + own[possible].max(), len(abilities)))
        for k, chance in zip(own[possible], chances[possible], strict=True):
            sums[k : k + len(before)] += before * chance
    return sums


def cell_logits(
    design: Design, parameters: Parameters
) -> Iterator[tuple[Format, Ints | slice, Ints, Floats]]:
    """Yield each format, its cells, their items' places in it, and their (logit, cell) logits.

    `parameters` is one value with abilities, without leading axes.
    """
    assert parameters.abilities is not None
    person, item = design.responses.person, design.responses.item
    intercepts, slopes = design.spec.logit_rows(parameters)
    for form in design.spec.formats:
        places = np.full(design.n_items, -1)
        places[form.items] = np.arange(len(form.items))
        cells = slice(None) if places.min() >= 0 else np.flatnonzero(places[item] >= 0)
        own = places[item[cells]]
        logits = intercepts[form.logits].take(own, axis=1)
        for by_logit, abilities in zip(slopes.T, parameters.abilities.T, strict=True):
            logits += by_logit[form.logits].take(own, axis=1) * abilities[person[cells]]
        yield form, cells, own, logits


def response_probabilities(design: Design, parameters: Parameters) -> Floats:
    """Return the (cell,) probability of each response, as in `cell_logits`."""
    whole, ranks = design.responses, design.ranks
    result, step = np.zeros(len(whole)), max(_CELLS_AT_ONCE, design.spec.possible.size)
    for start in range(0, len(whole), step):
        span = slice(start, start + step)
        some = replace(whole, person=whole.person[span], item=whole.item[span])
        for form, cells, _, logits in cell_logits(replace(design, responses=some), parameters):
            probabilities = form.family.probabilities(logits)
            result[span][cells] = np.take_along_axis(
                probabilities, ranks[span][None, cells], axis=0
            )[0]
    return result


def logit_information(spec: ModelSpec, parameters: Parameters, abilities: Floats) -> Floats:
    """Return (..., point, item) Fisher information about the sum of slopes times abilities."""
    result = np.zeros((*_points(parameters, abilities), spec.n_items))
    own = parameters.slopes[..., spec.logit_item, :]
    along = np.vecdot(spec.logit_rows(parameters)[1], own) / np.maximum(np.vecdot(own, own), 1e-300)
    for (family, items, _, numbers), logits in format_logits(spec, parameters, abilities):
        multiples = np.moveaxis(along[..., numbers], -2, 0)[..., None, :]
        multiples = np.expand_dims(multiples, tuple(range(1, 1 + logits.ndim - multiples.ndim)))
        slopes = np.sum(family.gradients(logits) * multiples, axis=1)
        result[..., items] = np.sum(family.probabilities(logits) * slopes**2, axis=0)
    return result


def _points(parameters: Parameters, abilities: Floats) -> tuple[int, ...]:
    return np.broadcast_shapes((*parameters.slopes.shape[:-2], 1), abilities.shape[:-1])


def factor_information(weights: Floats, slopes: Floats, correlation: Floats, factor: int) -> Floats:
    """Return (draw, point): how much some items together raise the precision of one factor.

    `weights` is their (draw, point, item) `logit_information`, `slopes` is (draw, item, factor)
    and `correlation` (draw, factor, factor). With one factor this is the usual sum over items.
    With several, what the other factors could explain just as well is left out.
    """
    n_draws, n_items, n_factors = slopes.shape
    if n_factors == 1:
        return (weights @ slopes**2)[..., 0]
    if n_items == 1:
        covariances = slopes @ correlation
        explained = covariances[..., factor] ** 2
        left = np.sum(covariances * slopes, axis=-1) - explained
        return weights[..., 0] * explained / (1 + weights[..., 0] * left)
    outer = (slopes[..., None] * slopes[..., None, :]).reshape(n_draws, n_items, -1)
    fisher = (weights @ outer).reshape(n_draws, -1, n_factors, n_factors)
    prior = correlation[:, None]
    variances = np.linalg.solve(np.eye(n_factors) + prior @ fisher, prior[..., [factor]])
    return 1 / variances[..., factor, 0] - 1
