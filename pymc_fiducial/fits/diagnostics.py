"""Rank-normalized R-hat and effective sample sizes of many quantities at once.

The definitions are those of Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021), and the
values equal ArviZ's. ArviZ loops over quantities in Python, which for a table of a few hundred
rows takes longer than sampling it.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from pymc_fiducial.array_types import Bools, Floats

DISAGREE = "chains disagree (high R-hat)"
_LARGEST_R_HAT = 1.05
_TAIL = 0.11  #: the tail ESS is the smaller of this quantile's and its mirror's, as in ArviZ
_FEWEST_DRAWS = 4
_FIRST_LAGS = 16  #: enough where chains mix well, and far quicker than all lags by the FFT
_BATCH = 2**16  #: values handled together, so that the temporaries stay in the processor's cache


class Diagnostics(NamedTuple):
    """One value for each quantity; NaN with too few draws, or for R-hat with one chain."""

    ess_bulk: Floats
    ess_tail: Floats
    r_hat: Floats

    @property
    def disagree(self) -> Bools:
        """Which quantities get the note `DISAGREE`."""
        return self.r_hat > _LARGEST_R_HAT

    @property
    def columns(self) -> dict[str, Floats]:
        """The values as a table shows them."""
        bulk, tail, r_hat = self
        return {"ess_bulk": bulk.round(), "ess_tail": tail.round(), "r_hat": r_hat}


def diagnose(draws: Floats) -> Diagnostics:
    """Diagnose draws of shape (chain, draw, quantity)."""
    n_chains, n_draws, n_quantities = draws.shape
    result = np.full((3, n_quantities), np.nan)
    if n_draws >= _FEWEST_DRAWS:
        size = n_chains * 2 * (n_draws // 2)
        scores = special.ndtri((np.arange(2, 2 * size + 1) / 2 - 3 / 8) / (size + 1 / 4))
        finite = np.flatnonzero(np.isfinite(draws).all(axis=(0, 1)))
        step = max(1, _BATCH // size)
        for start in range(0, len(finite), step):
            batch = finite[start : start + step]
            series = np.ascontiguousarray(np.moveaxis(draws[..., batch], -1, 0), dtype=float)
            with np.errstate(divide="ignore", invalid="ignore"):
                result[:, batch] = _diagnose_batch(series, scores)
    if n_chains < 2:
        result[2] = np.nan
    return Diagnostics(*result)


def _diagnose_batch(series: Floats, scores: Floats) -> Diagnostics:
    """Diagnose (quantity, chain, draw) series."""
    half = series.shape[-1] // 2
    halves = np.concatenate([series[..., :half], series[..., -half:]], axis=1)
    bulk, ordered = _normal_scores(halves, scores)
    size = ordered.shape[1]
    centre = ordered[:, size // 2 - 1 : size // 2 + 1].mean(axis=1)
    folded = _normal_scores(np.abs(halves - centre[:, None, None]), scores)[0]
    if series[0].size > size:  # the tails count an odd chain's middle draw too
        ordered = np.sort(series.reshape(len(series), -1))
    places = (np.array([_TAIL, 1 - _TAIL]) * (series[0].size - 1)).astype(int)
    low, high = ordered.T[places, :, None, None]
    return Diagnostics(
        ess_bulk=_ess(bulk),
        ess_tail=np.minimum(_ess(1.0 * (halves <= low)), _ess(1.0 * (halves <= high))),
        r_hat=np.fmax(_r_hat(bulk), _r_hat(folded)),
    )


def _normal_scores(series: Floats, scores: Floats) -> tuple[Floats, Floats]:
    """Return the scores of the values' ranks, ties sharing their mean rank, and the sorted values.

    `scores` lists those of the ranks 1, 1.5, 2 and so on.
    """
    values = series.reshape(len(series), -1)
    size = values.shape[1]
    order = (np.argsort(values, axis=1) + size * np.arange(len(values))[:, None]).ravel()
    ordered = values.ravel()[order]
    starts = np.empty(len(order), bool)
    starts[1:] = ordered[1:] != ordered[:-1]
    starts[::size] = True
    first = np.flatnonzero(starts)
    result = np.empty(len(order))
    if len(first) == len(order):
        result[order.reshape(values.shape)] = scores[::2]
    else:
        ties = np.diff(first, append=len(order))
        result[order] = np.repeat(scores[2 * (first % size) + ties - 1], ties)
    return result.reshape(series.shape), ordered.reshape(values.shape)


def _r_hat(series: Floats) -> Floats:
    n_draws = series.shape[-1]
    between = series.mean(axis=-1).var(axis=-1, ddof=1)
    within = series.var(axis=-1, ddof=1).mean(axis=-1)
    return np.sqrt(between / within + (n_draws - 1) / n_draws)


def _ess(series: Floats, n_lags: int = _FIRST_LAGS) -> Floats:
    """Sum autocorrelations by Geyer's initial monotone sequence, looking at `n_lags` first."""
    n_draws, size = series.shape[-1], series[0].size
    n_pairs = max(1, min(n_draws - 1, n_lags) // 2)
    correlations = _autocorrelations(series, 2 * n_pairs)
    pairs = correlations[:, ::2] + correlations[:, 1::2]
    ends = pairs <= 0
    unfinished = ~ends.any(axis=1) & (n_lags < n_draws)
    ends[:, -1] = True
    rows, end = np.arange(len(pairs)), ends.argmax(axis=1)
    kept = np.minimum.accumulate(pairs, axis=1).sum(axis=1, where=np.arange(n_pairs) < end[:, None])
    last = correlations[rows, 2 * end]
    last = np.where((last > 0) | (pairs[rows, end] >= 0), last, 0.0)
    time = np.maximum(2 * kept + last - 1, 1 / np.log10(size))
    ess = np.where(np.ptp(series, axis=(1, 2)) == 0, size, size / time)
    if unfinished.any():
        ess[unfinished] = _ess(series[unfinished], n_draws)
    return ess


def _autocorrelations(series: Floats, n_lags: int) -> Floats:
    """Return (quantity, lag) autocorrelations, which differences between chains raise."""
    n_draws = series.shape[-1]
    means = series.mean(axis=-1, keepdims=True)
    centred = series - means
    if n_lags <= _FIRST_LAGS:
        sums = [np.vecdot(centred[..., k:], centred[..., : n_draws - k]) for k in range(n_lags)]
        covariances = np.mean(sums, axis=-1).T / n_draws
    else:
        length = 2 ** (2 * n_draws - 1).bit_length()
        spectrum = np.fft.rfft(centred, length)
        power = (spectrum.real**2 + spectrum.imag**2).mean(axis=1)
        covariances = np.fft.irfft(power, length)[:, :n_lags] / n_draws
    within = covariances[:, :1] * n_draws / (n_draws - 1)
    correlations = 1 - (within - covariances) / (covariances[:, :1] + means.var(axis=1, ddof=1))
    correlations[:, 0] = 1
    return correlations
