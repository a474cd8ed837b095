"""Limits of draws: quantiles, and pointwise and simultaneous bands around a curve."""

import math
from bisect import bisect_left

import numpy as np
from numpy.typing import ArrayLike

from pymc_fiducial.array_types import Floats

#: What `bands` returns, in order.
BAND_NAMES = ("median", "lower", "upper", "simultaneous_lower", "simultaneous_upper")


def interval_levels(prob: float) -> tuple[float, float]:
    """Return the probabilities below the two ends of an equal-tailed interval."""
    return (1 - prob) / 2, (1 + prob) / 2


def quantiles(draws: Floats, levels: ArrayLike, n_axes: int = 1) -> Floats:
    """Return `numpy.quantile` over the first `n_axes`, several times as fast for many columns."""
    shape = draws.shape[n_axes:]
    columns = draws.reshape(math.prod(draws.shape[:n_axes]), math.prod(shape)).T.copy()
    columns.sort()
    places = np.multiply(levels, columns.shape[1] - 1)
    low, high = (columns[:, end(places).astype(int)] for end in (np.floor, np.ceil))
    values = np.where(np.isnan(columns[:, -1:]), np.nan, low + (high - low) * (places % 1))
    return values.T.reshape(len(places), *shape)


def median_and_limits(draws: Floats, prob: float, n_axes: int = 1) -> Floats:
    """Return the (3, ...) medians and ends of the intervals of draws on the first `n_axes`."""
    return quantiles(draws, [0.5, *interval_levels(prob)], n_axes)


def bands(curves: Floats, prob: float) -> Floats:
    """Return the (band, point) values of `BAND_NAMES` for (draw, point) curves.

    The limits are placed so that a further draw falls within them with probability `prob`. The
    simultaneous band is made of pointwise order statistics. It rests on ranks alone, so heavy tails
    do not distort it.
    """
    ordered = np.sort(np.ascontiguousarray(curves.T)).T
    n_draws = len(curves)

    def too_narrow(depth: int) -> bool:
        # Among the other curves alone, the limits at this depth lie one place further in.
        inside = (curves >= ordered[depth + 1]) & (curves <= ordered[-2 - depth])
        return bool(inside.all(axis=1).mean() < prob)

    depth = max(
        bisect_left(range(int((n_draws - 1) * (1 - prob) / 2)), True, key=too_narrow) - 1, 0
    )
    pointwise = np.quantile(ordered, [0.5, *interval_levels(prob)], axis=0, method="weibull")
    return np.vstack([pointwise, ordered[depth], ordered[-1 - depth]])
