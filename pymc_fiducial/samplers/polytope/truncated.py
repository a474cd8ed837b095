"""The truncated laws that the polytope Gibbs sampler draws from."""

import math

import numpy as np

from pymc_fiducial.array_types import Floats, Ints
from pymc_fiducial.compiled.options import inline, kernel
from pymc_fiducial.compiled.random import uniform


@inline
def logistic_below(random: Ints, limit: float) -> float:
    """Draw a standard logistic number below `limit`."""
    u = uniform(random)
    if limit < -40:  # an exponential tail, to within rounding
        return limit + math.log(u)
    return min(limit, math.log(u / (1.0 - u + math.exp(-limit))))


@kernel
def normal_outside(random: Ints, low: float, high: float, gaps: Floats, n_gaps: int) -> float:
    """Draw a standard normal number between `low` and `high`, and in none of the first gaps.

    `gaps` is (n_gaps + 2 or more, 2) and is overwritten. The result is NaN if rounding has left
    nothing to draw from.
    """
    if n_gaps == 0 and low < high and not low < 0 < high:
        return _normal_between(random, low, high)
    # An empty gap at zero keeps each piece on one side of it; the last gap ends the last piece.
    gaps[n_gaps, 0], gaps[n_gaps, 1] = 0.0, 0.0
    gaps[n_gaps + 1, 0], gaps[n_gaps + 1, 1] = high, np.inf
    _sort_rows(gaps, n_gaps + 2)
    total, chosen_low, chosen_high = 0.0, np.nan, np.nan
    for k in range(n_gaps + 2):
        if low < gaps[k, 0]:
            mass = abs(math.erfc(abs(low) * 0.5**0.5) - math.erfc(abs(gaps[k, 0]) * 0.5**0.5))
            total += mass
            if uniform(random) * total < mass:
                chosen_low, chosen_high = low, gaps[k, 0]
        low = max(low, gaps[k, 1])
    return _normal_between(random, chosen_low, chosen_high) if total > 0 else np.nan


@kernel
def _sort_rows(rows: Floats, size: int) -> None:
    for k in range(1, size):
        while k > 0 and rows[k - 1, 0] > rows[k, 0]:
            for side in range(2):
                rows[k - 1, side], rows[k, side] = rows[k, side], rows[k - 1, side]
            k -= 1


@kernel
def _normal_between(random: Ints, low: float, high: float) -> float:
    """Draw from an interval on one side of zero, under an exponential envelope (Robert, 1995)."""
    near = min(abs(low), abs(high))
    rate = (near + math.sqrt(near * near + 4.0)) / 2
    mass = -math.expm1(-rate * (high - low))
    while True:
        x = near - math.log1p(-mass * uniform(random)) / rate
        if uniform(random) < math.exp(-0.5 * (x - rate) ** 2):
            return x if high > 0 else -x
