"""How many sweeps a chain needs between the draws that it keeps."""

import math

import numpy as np

from pymc_fiducial.array_types import Floats
from pymc_fiducial.samplers.protocol import SECOND, STORING

_DECAYED = 0.3  # an autocorrelation that a short run can still tell from noise
_LAGS = 12  # draws: as far as such a run can see

# Lags between draws. They leave a correlation of 0.2, at which two chains of 1,000 draws give
# R-hat below 1.01; where that would take minutes, 0.4 still gives 850 effective draws.
_WANTED, _LEAST, _AFFORDABLE = 1.35, 0.75, 5e-3 * SECOND
_LONGEST_DRAW = 0.1 * SECOND  # past it, slow mixing shows in the diagnostics instead of the wait
_SHORTEST_DRAW = 0.4 * STORING  # nobody notices this much, and it insures against slow tails
_MOST_SWEEPS = 1000


def worst_autocorrelation(series: Floats, max_lag: int) -> Floats:
    """Return the largest autocorrelation of any column of (draw, column), at lags 1 to `max_lag`.

    Ranks stand in for the heavy-tailed values. Their distances from the middle count too, since
    a chain that overshoots can cross the centre often and still be slow in the tails.
    """
    n = len(series)
    ranks = np.empty(series.T.shape, np.float32)
    order = np.argsort(series.T, kind="stable")  # ties stay in order, so that sticking shows
    np.put_along_axis(ranks, order, np.arange(n) - (n - 1) / 2, axis=1)
    scores = np.vstack([ranks, np.abs(ranks) - np.abs(ranks[0]).mean()])
    scores /= np.linalg.norm(scores, axis=1, keepdims=True)
    found = np.array([np.vecdot(scores[:, k:], scores[:, :-k]) for k in range(1, max_lag + 1)])
    # Noise lifts the largest of several near-equal estimates.
    rivals = np.sum(found > found.max(axis=1, keepdims=True) - 2 / np.sqrt(n), axis=1)
    return found.max(axis=1) - np.log(rivals) / (2 * np.sqrt(n))


def lag_of_decay(series: Floats) -> float:
    """Return the lag, interpolated, where every column has decayed, or else the last one seen."""
    worst = np.concatenate([[1.0], worst_autocorrelation(series, _LAGS)])
    below = np.flatnonzero(worst <= _DECAYED)
    if not len(below):
        return _LAGS
    before, after = np.log(np.maximum(worst[below[0] - 1 : below[0] + 1], 0.01))
    return float(below[0] - 1 + (before - np.log(_DECAYED)) / (before - after))


def most_sweeps(cost: float) -> int:
    """Return the most sweeps, of `cost` operations each, to spend on one draw."""
    return int(np.clip(_LONGEST_DRAW / cost, 1, _MOST_SWEEPS))


def sweeps_per_draw(lag: float, cost: float) -> int:
    """Choose the sweeps that give the most effective draws a second, of those that give enough."""
    wanted = _WANTED * lag * (lag * cost <= _AFFORDABLE)
    fewest = max(math.ceil(_LEAST * lag), round(wanted), math.ceil(_SHORTEST_DRAW / cost))
    sweeps = np.arange(min(fewest, most_sweeps(cost)), most_sweeps(cost) + 1)
    correlation = _DECAYED ** (sweeps / lag)
    rate = (1 - correlation) / (1 + correlation) / (STORING + sweeps * cost)
    return int(sweeps[rate.argmax()])
