"""Scoring the categories of nominal items from the data, so that each item has one loading.

Categories are scored by the persons who chose them, and persons by their categories, in turn. This
is correspondence analysis.
"""

import numpy as np
from scipy import sparse

from pymc_fiducial.array_types import Floats
from pymc_fiducial.model.responses import Responses
from pymc_fiducial.model.spec import ModelSpec

_ROUNDS = 40
_PRIOR_PERSONS = 2  # who draw a rare category's score toward zero
#: Labels whose order correlates so well with their scores, on average, are taken for a scale.
_ORDERED = 0.7


def category_contrasts(responses: Responses, spec: ModelSpec) -> Floats:
    """Return (item, category) weights: shares of the high categories less those of the low ones."""
    counts, items = responses.counts, np.arange(spec.n_items)
    shares = counts / counts.sum(axis=1, keepdims=True).clip(1)
    means = _category_means(responses, spec)
    means *= _directions(spec, means, shares)
    # An item's scores follow the direction in which its categories differ most.
    axes = np.linalg.svd(means * np.sqrt(shares)[..., None], full_matrices=False).Vh[:, :1]
    axes *= np.sign(axes[items, :, np.abs(axes[:, 0]).argmax(axis=1), None])
    weights = shares * np.vecdot(means, axes)
    sizes = np.abs(weights).sum(axis=1, keepdims=True) / 2
    ranks = spec.possible.cumsum(axis=1)
    ends = spec.possible * (1.0 * (ranks == ranks[:, -1:]) - (ranks == 1))
    return np.divide(weights, sizes, ends, where=sizes > 1e-9)


def _category_means(responses: Responses, spec: ModelSpec) -> Floats:
    """Return the (item, category, factor) mean scores of those who chose each, less the item's."""
    counts, loads = responses.counts[..., None], spec.map.loads[:, None]
    cells = np.ones(len(responses)), (responses.person, responses.codes)
    chosen = sparse.csr_array(cells, (len(responses.persons), counts.size))
    exploratory, items = loads.all(), np.argsort(list(map(str, responses.items))).argsort()
    means = np.random.default_rng(0).normal(size=(*counts.shape[:2], spec.n_factors))[items] * loads
    for _ in range(_ROUNDS):
        scores = chosen @ means.reshape(counts.size, -1) / responses.answered.clip(1)[:, None]
        scores -= scores.mean(axis=0)
        scores = np.linalg.qr(scores).Q if exploratory else scores
        scores /= scores.std(axis=0) + 1e-300
        means = (chosen.T @ scores).reshape(means.shape) / (counts + _PRIOR_PERSONS) * loads
        means -= np.sum(counts * means, 1, keepdims=True) / counts.sum(1, keepdims=True).clip(1)
    return means


def _directions(spec: ModelSpec, means: Floats, shares: Floats) -> Floats:
    """Return the (factor,) signs that make high scores stand for high abilities.

    The first of these decides: a bank's slopes, items with ordered categories, the order of the
    labels if the scores keep to it, and the most popular categories, as right answers tend to be.
    """
    nominal, weighted = spec.items_with("nominal"), shares[..., None] * means
    positions = np.arange(shares.shape[1]) - (shares @ np.arange(shares.shape[1]))[:, None]
    positions /= np.sqrt(np.sum(shares * positions**2, axis=1, keepdims=True)) + 1e-300
    trends = np.sum(weighted * positions[..., None], axis=1)
    spreads = np.sqrt(np.sum(weighted * means, axis=1))
    fixed = spec.map.fixed
    known = np.nansum(weighted[:, 1:] * fixed.category_slopes, axis=(0, 1))
    clues = np.array(
        [
            known + np.sum((trends * fixed.slopes)[~nominal], axis=0),
            trends[~nominal].sum(axis=0),
            trends.sum(axis=0) * (np.abs(trends.sum(axis=0)) > _ORDERED * spreads.sum(axis=0)),
            np.sum(shares[..., None] * weighted, axis=(0, 1)),
        ]
    )
    return np.where(np.choose((clues != 0).argmax(axis=0), clues) < 0, -1.0, 1.0)
