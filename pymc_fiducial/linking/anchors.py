"""Drawing the anchors: a majority of items that agree on a link.

Each item gives its own estimate of the link. Anchors scatter around the true value by their errors
alone. The others may lie anywhere, and may well have moved together. Drawing the anchors from this
mixture, instead of choosing them once, carries any doubt about them into every interval.

That doubt is averaged over laws of the shifts, so it is right only on average over them. Many small
shifts in one direction are never the likeliest law, yet they move the link. So the link also gets
**leeway** to reach every law that the data do not reject, in the manner of Berger and Boos.
"""

from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import special

from pymc_fiducial.array_types import Bools, Floats

_SHARES = np.array([0.1, 0.25, 0.4])  # of items that are no anchors
_SIZES = 1.5 ** np.arange(1, 11)  # of their shifts, in typical errors
#: The mean and standard deviation of the shifts, in units of their size.
_SHAPES = ((1.0, 0.2), (-1.0, 0.2), (0.0, 1.0))
_STRAYS, _STRAY_SCALE = 0.1, 5.0  # some of those items follow a Cauchy law instead
_CANDIDATES = 25
#: The log likelihood ratio that bounds a 95% region for the share and the size of the shifts.
_REJECTED = special.chdtri(2, 0.05) / 2
_TORN = 4.0  # typical errors between the values that rival sets of anchors give


class Anchors(NamedTuple):
    """Draws of the anchors for one part of a link."""

    marks: Bools  #: (draw, item)
    squares: Floats  #: (draw, item): squared distances from the anchors, in standard errors
    leeway: Floats  #: (draw,): to add to the value that the anchors give
    torn: bool  #: whether two sets that lie far apart are both believable


def draw_anchors(values: Floats, weights: Floats, rng: np.random.Generator) -> Anchors:
    """Draw anchors, given the (draw, item) values of each item alone for one part of a link.

    `weights` are roughly their precisions.
    """
    # What all items share in a draw is the error of the sample's own mean or scale.
    weights = weights / weights.sum()
    contrasts = values - values @ weights[:, None]
    errors = np.sqrt(contrasts.var(axis=0) / np.maximum(1 - weights, 1e-6)) + 1e-12
    unit = np.mean(errors**-2.0) ** -0.5
    estimates, errors = contrasts.mean(axis=0) / unit, errors / unit

    middle = np.quantile(estimates, np.linspace(0.15, 0.85, _CANDIDATES))
    centres = np.union1d(middle, np.linspace(middle[0] - 1, middle[-1] + 1, _CANDIDATES))
    gaps = estimates - centres[:, None]
    agreeing = _normal(gaps, errors)
    strays = _STRAY_SCALE * errors / np.pi / (gaps**2 + (_STRAY_SCALE * errors) ** 2)
    laws = np.array([np.multiply(size, shape) for size, shape in product(_SIZES, _SHAPES)])

    def mixture(share: Floats, law: Floats, centre: np.ndarray | slice) -> Floats:
        shifted = _normal(gaps[centre] - law[..., :1], np.hypot(errors, law[..., 1:]))
        others = (1 - _STRAYS) * shifted + _STRAYS * strays[centre]
        return (1 - share) * agreeing[centre] + share * others

    logs = np.array([np.log(mixture(_SHARES[:, None, None], x, slice(None))).sum(-1) for x in laws])
    logs += np.log(np.gradient(centres))
    chances = special.softmax(logs)
    cells = rng.choice(chances.size, 2 * len(values), p=chances.ravel())
    law, share, centre = np.unravel_index(cells, chances.shape)
    shares = _SHARES[share, None]
    levels = rng.random((len(cells), len(errors))) * mixture(shares, laws[law], centre)
    anchors = levels < (1 - shares) * agreeing[centre]
    counts = anchors.sum(axis=1)
    enough = counts >= min(len(errors) // 2 + 1, np.quantile(counts, 0.8))
    kept = np.resize(np.flatnonzero(enough), len(values))
    squares = (gaps[centre[kept]] / errors) ** 2
    low, high = np.quantile(centres[centre[kept]], [0.05, 0.95])
    leeway = unit * rng.permutation(_leeway(logs.reshape(-1, len(centres)), centres, len(values)))
    return Anchors(majority(anchors[kept], squares), squares, leeway, bool(high - low > _TORN))


def _leeway(logs: Floats, centres: Floats, count: int) -> Floats:
    """Return offsets whose middle 95% span the centres under all laws that are not rejected.

    `logs` holds the (law, centre) log likelihoods.
    """
    evidence, means = special.logsumexp(logs, axis=1), special.softmax(logs, axis=1) @ centres
    offsets = means[evidence > evidence.max() - _REJECTED] - special.softmax(evidence) @ means
    scores = special.ndtri((np.arange(count) + 0.5) / count) / special.ndtri(0.975)
    return scores * np.where(scores > 0, offsets.max(initial=0), -offsets.min(initial=0))


def majority(anchors: Bools, distances: Floats) -> Bools:
    """Add the nearest items to each draw's anchors, until they are more than half of all."""
    ranks = np.where(anchors, -1, distances).argsort(axis=1).argsort(axis=1)
    return anchors | (ranks <= anchors.shape[1] // 2)


def _normal(gaps: Floats, scales: Floats) -> Floats:
    return np.exp(-0.5 * (gaps / scales) ** 2) / (np.sqrt(2 * np.pi) * scales)
