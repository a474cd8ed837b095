"""How many sweeps a chain needs between the draws that it keeps."""

import numpy as np

from pymc_fiducial.design import Floats


def worst_autocorrelation(series: Floats, max_lag: int) -> Floats:
    """Return the largest autocorrelation of any column of (draw, column), at lags 1 to `max_lag`.

    Ranks stand in for the heavy-tailed values. Their distances from the middle count too, since
    a chain that overshoots can cross the centre often and still be slow in the tails.
    """
    n = len(series)
    ranks = np.empty(series.T.shape, np.float32)
    np.put_along_axis(ranks, np.argsort(series.T), np.arange(n) - (n - 1) / 2, axis=1)
    scores = np.vstack([ranks, np.abs(ranks) - np.abs(ranks[0]).mean()])
    scores /= np.linalg.norm(scores, axis=1, keepdims=True)
    products = [np.vecdot(scores[:, lag:], scores[:, :-lag]) for lag in range(1, max_lag + 1)]
    return np.max(products, axis=1)


def lag_of_decay(series: Floats, level: float) -> float:
    """Return the lag, interpolated, where every column's autocorrelation has fallen to `level`.

    It is infinite if that takes more than an eighth of the series.
    """
    worst = np.concatenate([[1.0], worst_autocorrelation(series, len(series) // 8)])
    below = np.flatnonzero(worst <= level)
    if not len(below):
        return np.inf
    before, after = np.log(np.maximum(worst[below[0] - 1 : below[0] + 1], 0.01))
    return float(below[0] - 1 + (before - np.log(level)) / (before - after))
