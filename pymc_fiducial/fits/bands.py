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
