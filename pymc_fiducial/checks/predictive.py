"""Judging observed statistics by their replicates.

Every array here has a leading axis of data sets: first the observed one, then its replicates.

A fit reproduces some features of its data by construction, such as each item's mean, while
replicates vary in them. Left in, that variation makes predictive checks timid. So each statistic
is first adjusted, by a regression over the data sets, to the observed value of those features.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from pymc_fiducial.array_types import Floats, Ints
from pymc_fiducial.checks.statistics import Statistics
from pymc_fiducial.model.spec import ModelSpec

_PAIRS_AT_ONCE = 512


class Comparison(NamedTuple):
    """Adjusted statistics, and how far each data set strays from the others."""

    values: Floats  #: (data set, ...) on the statistic's own scale
    discrepancies: Floats  #: (data set, unit), comparable across units; large is bad


def adjust(values: Floats, features: Floats) -> Floats:
    """Shift (data set, unit, k) values to the first data set's (data set, unit, c) features."""
    centred = np.moveaxis(standardize(features), 0, 1)
    targets = np.moveaxis(values - values.mean(axis=0), 0, 1)
    weights = np.linalg.pinv(centred.mT @ centred, 1e-8, hermitian=True) @ (centred.mT @ targets)
    return values - np.moveaxis((centred - centred[:, :1]) @ weights, 0, 1)


def standardize(values: Floats) -> Floats:
    """Return z-scores over the data sets, and zeros for values that vary by rounding only."""
    spread = values.std(axis=0)
    return (values - values.mean(axis=0)) / np.where(spread > 1e-6, spread, np.inf)


def p_values(discrepancies: Floats) -> tuple[Floats, Floats]:
    """Return each unit's p-value on its own, and against the worst unit of each data set."""
    observed = discrepancies[0] - 1e-9
    worst = discrepancies.max(axis=1, keepdims=True, initial=-np.inf)
    return (discrepancies >= observed).mean(axis=0), (worst >= observed).mean(axis=0)


def compare_sum_scores(spec: ModelSpec, statistics: Statistics) -> Comparison:
    """Compare the counts of sum scores, by an Anderson-Darling distance between distributions."""
    counts = statistics.sum_counts
    total = counts[0].sum()
    scores = np.arange(counts.shape[1])
    mean = counts @ scores / total
    spread = np.sqrt(np.maximum(counts @ scores**2 / total - mean**2, 0.0))
    features = np.column_stack([mean, spread] if spec.map.free.any() else [mean])[:, None]
    below = adjust(_to_angle(np.cumsum(counts, axis=1), total)[:, None], features)[:, 0]
    distance = standardize(below) ** 2 @ counts.mean(axis=0) / total
    values = _from_angle(adjust(_to_angle(counts, total)[:, None], features)[:, 0], total)
    return Comparison(values, distance[:, None])


def largest_gap(counts: Floats) -> float:
    """Return how far the observed distribution of (data set, score) counts is from the expected."""
    below = np.cumsum(counts, axis=1) / counts.sum(axis=1, keepdims=True)
    return float(np.abs(below[0] - below[1:].mean(axis=0)).max())


def compare_items(spec: ModelSpec, statistics: Statistics, group_sizes: Ints) -> Comparison:
    """Compare each item's means in rest-score groups, by their sum of squared z-scores."""
    used = group_sizes > 0
    sizes = np.maximum(group_sizes, 1)
    means = np.where(used, statistics.group_means, 0.0)
    means = np.where(np.isnan(means), np.nanmean(means, axis=0), means)
    most = sizes * (len(spec.labels.categories) - 1)
    features = np.stack([statistics.means, statistics.trends * spec.map.own_slopes.any(1)], -1)
    angles = adjust(_to_angle(means * sizes, most), features)
    # The cube root makes sums of different numbers of squares about equally normal.
    discrepancies = standardize(np.cbrt(np.sum(standardize(angles) ** 2, axis=-1)))
    return Comparison(np.where(used, _from_angle(angles, most) / sizes, np.nan), discrepancies)


def compare_pairs(
    spec: ModelSpec, statistics: Statistics, pairs: Ints, loadings: Floats
) -> Comparison:
    """Compare the correlations of (2, pair) items, by their absolute z-scores."""
    correlations = statistics.correlations
    # What fitting a slope reproduces: the item's correlations with the others, by their loadings.
    cells = (np.tile(np.arange(pairs.shape[1]), 2), pairs.ravel())
    shape = (pairs.shape[1], spec.n_items)
    weights = (
        sparse.csr_array((column[pairs[::-1]].ravel(), cells), shape)
        for column in loadings.T.astype(np.float32)
    )
    sums = np.stack([correlations @ weight for weight in weights], axis=-1)
    by_item = np.concatenate([statistics.means[..., None], sums * spec.map.own_slopes], axis=-1)
    # Free factor correlations and a common slope reproduce the same sums over whole factors.
    shared = spec.map.tied.any() | (
        spec.population.correlated & ~np.eye(spec.n_factors, dtype=bool)
    )
    by_factor = loadings @ (loadings.T @ sums * shared)
    values = np.empty_like(correlations)
    for start in range(0, pairs.shape[1], _PAIRS_AT_ONCE):
        some = slice(start, start + _PAIRS_AT_ONCE)
        first, second = pairs[:, some]
        between = np.sum(by_factor[:, first] * loadings[second], axis=-1, keepdims=True)
        features = np.concatenate([by_item[:, first], by_item[:, second], between], axis=-1)
        values[:, some] = adjust(correlations[:, some, None].astype(float), features)[..., 0]
    return Comparison(values, np.abs(standardize(values)))


def compare_selection(statistics: Statistics) -> Comparison:
    """Compare how far each item's respondents differ from all persons, over all items."""
    squares = standardize(statistics.selection) ** 2
    return Comparison(statistics.selection, squares.mean(axis=1, keepdims=True))


def _to_angle(count: Floats, most: Floats | Ints) -> Floats:
    """Anscombe's transformation, which takes most of the skew out of a count."""
    return np.arcsin(np.sqrt((count + 3 / 8) / (most + 3 / 4)))


def _from_angle(angle: Floats, most: Floats | Ints) -> Floats:
    return np.clip(np.sin(angle.clip(0, np.pi / 2)) ** 2 * (most + 3 / 4) - 3 / 8, 0, most)
