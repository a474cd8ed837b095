"""Newton's method within limits, with a trust radius for each item.

Items are nearly independent, and with few responses each has a likelihood far from quadratic. One
radius for all would move every item at the pace of the worst.
"""

import numpy as np
from scipy import linalg

from pymc_fiducial.array_types import Bools, Floats, Ints
from pymc_fiducial.ml.likelihood import Derivatives
from pymc_fiducial.ml.surface import Surface

_LEAST_ODDS = 1e-8  # of a guess
_FIRST_RADIUS, _WIDEST_RADIUS = 2.0, 100.0
#: The surface has tiny steps where the grid changes, so some failures in a row end a climb.
_PATIENCE = 8
_RIDGE = 1e-7  # lets a model that is not identified, and so has flat directions, converge


def climb(
    surface: Surface, start: Floats, tolerance: float, gain: float, budget: int
) -> tuple[Floats, Derivatives, float]:
    """Climb until a Newton step would add less than `gain`, or for `budget` steps.

    Returns the point, the derivatives there, and what a further step would add.
    """
    coordinates, guesses = surface.coordinates, surface.coordinates.guesses
    blocks = np.unique(coordinates.items, return_inverse=True)[1]

    # A guess moves as its odds, in which a maximum at zero is one on a limit.
    def point(values: Floats) -> Floats:
        return np.log(values, out=values.copy(), where=guesses)

    def in_odds(found: Derivatives, values: Floats) -> Derivatives:
        rates = 1 / np.where(guesses, values, 1.0)
        hessian = (found.hessian - np.diag(found.gradient * guesses)) * np.outer(rates, rates)
        return found._replace(gradient=found.gradient * rates, hessian=hessian)

    def free(values: Floats, direction: Floats) -> Bools:
        return np.where(direction > 0, values < upper, values > lower)

    lower, upper = np.where(guesses, _LEAST_ODDS, coordinates.lower), coordinates.upper
    values = np.exp(start, out=start.copy(), where=guesses)
    best = surface.at(start, tolerance)
    if not np.isfinite(best.value):
        raise ValueError("The model's bounds leave no room for a graded item's ordered intercepts.")
    here, radii, failures = in_odds(best, values), np.full(blocks.max() + 1, _FIRST_RADIUS), 0
    for _ in range(budget):
        moving = free(values, here.gradient)
        # The last term is the rounding error of the log likelihood itself.
        if failures == _PATIENCE or _gain(here, moving) < gain + 1e-13 * abs(here.value):
            break
        step = _step(here, moving, blocks, radii)
        while (pressing := ~free(values, step) & (step != 0)).any():
            moving &= ~pressing
            step = _step(here, moving, blocks, radii)
        trial = _within(values, step, lower, upper, blocks)
        found = surface.at(point(trial), tolerance)
        there = in_odds(found, trial)
        radii = _new_radii(radii, trial - values, here, there, blocks)
        if there.value > here.value:
            values, best, here, failures = trial, found, there, 0
        else:
            failures += 1
    return point(values), best, _gain(here, free(values, here.gradient), 100 * _RIDGE)


def _step(here: Derivatives, moving: Bools, blocks: Ints, radii: Floats) -> Floats:
    """Return a Newton step, damped so that each block goes uphill and not far beyond its radius."""
    gradient, blocks = here.gradient[moving], blocks[moving]
    information = _information(here, moving, _RIDGE / 100)
    for block in np.unique(blocks):
        (own,) = np.nonzero(blocks == block)
        lowest = np.linalg.eigvalsh(information[np.ix_(own, own)])[0]
        information[own, own] += np.linalg.norm(gradient[own]) / radii[block] - min(lowest, 0)
    try:
        factor = linalg.cho_factor(information)
    except linalg.LinAlgError:
        scales = np.sqrt(np.diag(information)) + 1e-8
        lowest = linalg.eigvalsh(information / np.outer(scales, scales), subset_by_index=(0, 0))[0]
        factor = linalg.cho_factor(information + np.diag(scales**2) * (_RIDGE - 2 * lowest))
    step = np.zeros(len(moving))
    step[moving] = linalg.cho_solve(factor, gradient)
    return step


def _within(values: Floats, step: Floats, lower: Floats, upper: Floats, blocks: Ints) -> Floats:
    """Take a step, but stop each block just on the first limit that it meets."""
    limits, shares = np.where(step > 0, upper, lower), np.ones(blocks.max() + 1)
    room = np.divide(limits - values, step, out=np.full(len(step), np.inf), where=step != 0)
    np.minimum.at(shares, blocks, room)
    return np.where(room <= shares[blocks], limits, values + shares[blocks] * step)


def _new_radii(
    radii: Floats, step: Floats, here: Derivatives, there: Derivatives, blocks: Ints
) -> Floats:
    """Narrow the blocks that gained much less than promised, as their gradients tell."""
    lengths, change = np.sqrt(np.bincount(blocks, step**2)), here.hessian @ step
    promised = np.bincount(blocks, step * (here.gradient + change / 2))
    shortfall = np.bincount(blocks, step * (here.gradient + change - there.gradient)) / 3
    poor = shortfall > np.maximum(promised, promised.mean()) / 2
    if there.value > here.value:
        return np.where(poor, lengths, np.minimum(2 * radii, _WIDEST_RADIUS))
    if poor.any() and np.isfinite(there.value):
        return np.where(poor, lengths / 2, radii / 2)
    return np.minimum(radii, lengths.max() + 1e-12) / 4


def _gain(here: Derivatives, moving: Bools, ridge: float = _RIDGE) -> float:
    """Return what a Newton step would gain; infinity if the point is near no maximum."""
    try:
        factor = linalg.cho_factor(_information(here, moving, ridge))
    except linalg.LinAlgError:
        return np.inf
    return float(here.gradient[moving] @ linalg.cho_solve(factor, here.gradient[moving])) / 2


def _information(here: Derivatives, moving: Bools, ridge: float) -> Floats:
    information = -here.hessian[np.ix_(moving, moving)]
    return information + ridge * np.diag(1 + np.abs(np.diag(information)))
