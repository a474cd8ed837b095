"""Pointwise and simultaneous bands around draws of a curve."""

from bisect import bisect_left

import numpy as np

from pymc_fiducial.array_types import Floats

#: What `bands` returns, in order.
BAND_NAMES = ("median", "lower", "upper", "simultaneous_lower", "simultaneous_upper")


def interval_levels(prob: float) -> tuple[float, float]:
    """Return the probabilities below the two ends of an equal-tailed interval."""
    return (1 - prob) / 2, (1 + prob) / 2


def bands(curves: Floats, prob: float) -> Floats:
    """Return the (band, point) values of `BAND_NAMES` for (draw, point) curves.

    The simultaneous band is the narrowest band of pointwise order statistics that holds the whole
    of a share `prob` of the curves. It rests on ranks alone, so heavy tails do not distort it.
    """
    ordered = np.sort(np.ascontiguousarray(curves.T)).T
    n_draws = len(curves)

    def too_narrow(depth: int) -> bool:
        inside = (curves >= ordered[depth]) & (curves <= ordered[-1 - depth])
        return bool(inside.all(axis=1).mean() < prob)

    depth = bisect_left(range(int((n_draws - 1) * (1 - prob) / 2) + 1), True, key=too_narrow) - 1
    pointwise = np.quantile(ordered, [0.5, *interval_levels(prob)], axis=0)
    return np.vstack([pointwise, ordered[depth], ordered[-1 - depth]])
