"""How many sweeps a chain needs between the draws that it keeps."""

import numpy as np

from pymc_fiducial.array_types import Floats

_DECAYED = 0.3  # an autocorrelation that a short run can still tell from noise
_LAGS = 12

# (microseconds to decay, correlation left between draws). At 0.2, two chains of 1,000 draws give
# R-hat below 1.01; where that takes minutes, 0.4 still gives 850 effective draws. Sweeps that cost
# next to nothing insure against a heavy tail's slow excursions, which a short run misses.
_LEVELS = ((25, 0.02), (5_000, 0.2), (np.inf, 0.4))
_LONGEST_DRAW = 100_000  # past it, slow mixing shows in the diagnostics instead of the wait
_FREE = 24  # microseconds of sweeps that nobody notices beside storing a draw
_STORING = 60  # microseconds for a draw besides its sweeps, with its share of a run's setting up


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
    """Return the lag, interpolated, where every column's autocorrelation has decayed.

    It is infinite if that takes more than a few draws.
    """
    worst = np.concatenate([[1.0], worst_autocorrelation(series, _LAGS)])
    below = np.flatnonzero(worst <= _DECAYED)
    if not len(below):
        return np.inf
    before, after = np.log(np.maximum(worst[below[0] - 1 : below[0] + 1], 0.01))
    return float(below[0] - 1 + (before - np.log(_DECAYED)) / (before - after))


def most_sweeps(cost: float) -> int:
    """Return the most sweeps, of `cost` microseconds each, to spend on one draw."""
    return int(np.clip(_LONGEST_DRAW / cost, 1, 1000))


def sweeps_per_draw(lag: float, cost: float, cautious: bool = False) -> int:
    """Choose the sweeps that give the most effective draws a second, of those that give enough.

    With `cautious`, enough is what it is for the cheapest sweeps.
    """
    sweeps = np.arange(1, most_sweeps(cost) + 1)
    correlation = _DECAYED ** (sweeps / lag)
    enough = correlation <= next(
        level for limit, level in _LEVELS if cautious or lag * cost <= limit
    )
    enough &= sweeps * cost >= _FREE
    rate = (1 - correlation) / (1 + correlation) / (_STORING + sweeps * cost)
    return int(sweeps[np.argmax(rate * enough)] if enough.any() else sweeps[-1])
