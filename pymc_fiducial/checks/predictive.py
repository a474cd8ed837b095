"""Judging observed statistics by their replicates.

Replicates are sums of blocks of simulated persons, which they share, so that a few data sets' worth
of persons serves them all. A fit reproduces some features of its data, such as each item's mean,
while blocks vary in them. So each statistic is first freed of those features, by a regression over
the blocks.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import eigsh

from pymc_fiducial.array_types import Floats, Ints
from pymc_fiducial.checks.statistics import FitStatistics, Statistics
from pymc_fiducial.marginal.imputation import Imputed, batch_size
from pymc_fiducial.progress import track

N_BLOCKS = 512
_MOST_BLOCKS_A_REPLICATE, _FEWEST_IN_BLOCK = 32, 12
_PAIRS_AT_ONCE = 512
_MOST_IN_DENSE_MATRIX = 150


class Replicates(NamedTuple):
    """The statistics of the observed persons, and then of each block of simulated ones."""

    observed: Imputed
    statistics: Statistics  #: (1 + block, ...)
    weights: Floats  #: (replicate, block): what each replicate takes of each block

    @classmethod
    def simulate(
        cls,
        observed: Imputed,
        measures: FitStatistics,
        count: int,
        rng: np.random.Generator,
        progressbar: bool,
    ) -> Self:
        """Measure the observed persons and `count` replicates of them."""
        n_persons = observed.design.n_persons
        taken = np.clip(n_persons // _FEWEST_IN_BLOCK, 1, _MOST_BLOCKS_A_REPLICATE)
        length = round(n_persons / taken)
        parts = map(measures.measure, observed.batches(measures.width))
        measured = [Statistics._make(map(sum, zip(*parts, strict=True)))]
        step = max(1, batch_size(measures.width) // length)
        for start in track(range(0, N_BLOCKS, step), "Replicating", show=progressbar):
            n_blocks = min(step, N_BLOCKS - start)
            measured.append(measures.measure(observed.replicate(n_blocks * length, rng), n_blocks))
        chosen = rng.permuted(np.tile(np.arange(N_BLOCKS) < taken, (count, 1)), axis=1)
        # Centring the blocks takes the share `taken / N_BLOCKS` from the variance of their sums.
        scale = np.sqrt(n_persons / (taken * length) / (1 - taken / N_BLOCKS))
        statistics = Statistics._make(map(np.concatenate, zip(*measured, strict=True)))
        return cls(observed, statistics, scale * chosen)

    def adjust(self, values: Floats, features: Floats) -> Floats:
        """Free (1 + block, unit, k) values of (1 + block, unit, c) features.

        The result is by data set: first the observed one, then its replicates.
        """
        values, features = (np.moveaxis(x, 0, 1) for x in (values, features))
        spread = features[:, 1:].std(axis=1, keepdims=True)
        features = features / np.where(spread > 1e-6, spread, np.inf)
        y, x = (
            part[:, 1:] - part[:, 1:].mean(axis=1, keepdims=True) for part in (values, features)
        )
        slopes = np.linalg.pinv(x.mT @ x, 1e-8, hermitian=True) @ (x.mT @ y)
        # The blocks are closer to a regression that was fitted to them than new ones would be.
        widening = N_BLOCKS / (N_BLOCKS - 1 - np.sum(spread > 1e-6, axis=-1, keepdims=True))
        replicates = np.tensordot(self.weights, widening * (y - x @ slopes), (1, 1))
        observed = values[:, :1] - features[:, :1] @ slopes
        return np.concatenate([np.moveaxis(observed, 0, 1), replicates])


class Comparison(NamedTuple):
    """By data set: adjusted statistics, and how far they stray from the replicates."""

    residuals: Floats  #: (data set, ...) sums over persons
    discrepancies: Floats  #: (data set, unit), comparable across units


def compare_sum_scores(replicates: Replicates, counts: Floats) -> Comparison:
    """Compare the counts of sum scores, by an Anderson-Darling distance between distributions."""
    excess, total = replicates.statistics.scores, float(counts.sum())
    scores = np.arange(len(counts)) - np.average(np.arange(len(counts)), weights=counts)
    rows = replicates.observed.design.spec.map
    fitted = [rows.free_intercepts.any(), rows.free.any()]
    features = excess @ np.column_stack([scores, scores**2]) * fitted
    residuals = replicates.adjust(excess[:, None], features[:, None])[:, 0]
    below = _count_scores(np.cumsum(residuals, axis=1), np.cumsum(counts), total)
    return Comparison(residuals, (below**2 @ (counts - excess[0]) / total)[:, None])


def compare_items(replicates: Replicates, sums: Floats, sizes: Floats) -> Comparison:
    """Compare each item's sums in rest-score groups, by their sum of squared z-scores."""
    spec, statistics = replicates.observed.design.spec, replicates.statistics
    fitted = np.column_stack([spec.map.free_intercepts.any(axis=1), spec.map.own_slopes])
    residuals = replicates.adjust(statistics.groups, statistics.trends * fitted)
    z = _count_scores(residuals, sums, sizes * (len(spec.labels.categories) - 1))
    # The cube root makes sums of different numbers of squares about equally normal.
    return Comparison(residuals, standardize(np.cbrt(np.sum(z**2, axis=-1))))


def compare_pairs(replicates: Replicates, pairs: Ints) -> Comparison:
    """Compare the products of the residuals of (2, pair) items, by their z-scores."""
    spec, slopes = replicates.observed.design.spec, replicates.observed.parameters.slopes
    statistics, loads = replicates.statistics, np.insert(spec.map.loads, 0, True, axis=1)
    order = np.argsort(~loads, axis=1, kind="stable")[:, : loads.sum(axis=1).max()]
    by_item = np.take_along_axis(statistics.trends * loads, order[None], axis=-1)
    # All items together also reproduce the abilities' means, variances and free correlations.
    fitted = np.eye(spec.n_factors, dtype=bool) | spec.population.correlated
    means = statistics.abilities[:, 0, 1:] @ slopes.T
    covariances = slopes @ (statistics.abilities[:, 1:, 1:] * fitted)
    by_item = np.concatenate([by_item, means[..., None]], axis=-1)
    residuals = np.empty((1 + len(replicates.weights), pairs.shape[1]), np.float32)
    for start in range(0, pairs.shape[1], _PAIRS_AT_ONCE):
        some = slice(start, start + _PAIRS_AT_ONCE)
        first, second = pairs[:, some]
        between = np.sum(covariances[:, first] * slopes[second], axis=-1, keepdims=True)
        features = np.concatenate([by_item[:, first], by_item[:, second], between], axis=-1)
        residuals[:, some] = replicates.adjust(statistics.products[:, some, None], features)[..., 0]
    return Comparison(residuals, standardize(residuals))


def largest_eigenvalues(z: Floats, pairs: Ints) -> Floats:
    """Return (data set, 1) largest eigenvalues of the matrices of (data set, pair) z-scores.

    A missing factor adds to the matrix the outer product of its loadings.
    """
    items, cells = np.unique(pairs, return_inverse=True)
    size, largest = len(items), np.empty((len(z), 1))
    for k, values in enumerate(z):
        if size <= _MOST_IN_DENSE_MATRIX:
            upper = np.zeros((size, size))
            upper[*cells] = values
            largest[k] = np.linalg.eigvalsh(upper, "U")[-1]
        else:
            half = sparse.csr_array((values.astype(float), tuple(cells)), (size, size))
            largest[k] = eigsh(half + half.T, 1, which="LA", v0=np.ones(size), tol=1e-3)[0]
    return largest


def standardize(values: Floats) -> Floats:
    """Return z-scores among the replicates, and zeros for values that vary by rounding only."""
    spread = values[1:].std(axis=0)
    return (values - values[1:].mean(axis=0)) / np.where(spread > 1e-6, spread, np.inf)


def p_values(discrepancies: Floats) -> tuple[Floats, Floats]:
    """Return each unit's p-value on its own, and against the worst unit of each data set."""
    observed = discrepancies[0] - 1e-9
    worst = discrepancies.max(axis=1, keepdims=True, initial=-np.inf)
    return (discrepancies >= observed).mean(axis=0), (worst >= observed).mean(axis=0)


def _count_scores(residuals: Floats, observed: Floats, most: Floats | float) -> Floats:
    """Return z-scores of counts, after Anscombe's transformation takes out most of their skew."""
    counts = np.clip(observed - residuals[0] + residuals, 0, most)
    return standardize(np.arcsin(np.sqrt((counts + 3 / 8) / (most + 3 / 4))))
