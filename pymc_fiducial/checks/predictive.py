"""Judging observed statistics by their replicates.

Replicates are sums of blocks of simulated persons, which they share, so that a few data sets' worth
of persons serves them all. A fit reproduces some features of its data, such as each item's mean,
while blocks vary in them. So each statistic is first freed of those features, by a regression over
the blocks.
"""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import eigsh

from pymc_fiducial.array_types import Floats, Ints
from pymc_fiducial.checks.statistics import FitStatistics, Statistics
from pymc_fiducial.marginal.imputation import Imputed, batch_size
from pymc_fiducial.progress import track
from pymc_fiducial.subsets import places_within

N_BLOCKS = 512
_MOST_BLOCKS_A_REPLICATE, _FEWEST_IN_BLOCK = 32, 12
_UNITS_AT_ONCE = 256
#: In persons. A response too rare to occur in any block leaves its sum with almost no spread, and
#: then its mere absence from the data would stand out.
_LEAST_SPREAD = 0.1
_MOST_IN_DENSE_MATRIX = 150


class Replicates(NamedTuple):
    """The statistics of the observed persons, and then of each block of simulated ones."""

    observed: Imputed
    measures: FitStatistics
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
        return cls(observed, measures, statistics, scale * chosen)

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


class Departures(NamedTuple):
    """By data set: adjusted statistics, and how far they stray from the replicates."""

    residuals: Floats  #: (data set, ...) sums over persons
    discrepancies: Floats  #: (data set, unit), comparable across units


def compare_sum_scores(replicates: Replicates) -> Departures:
    """Compare the counts of sum scores, by an Anderson-Darling distance between distributions."""
    by_group, spec = replicates.statistics.scores, replicates.observed.design.spec
    counts, excess = replicates.measures.score_counts, by_group.sum(axis=1)
    total, scores = float(counts.sum()), np.arange(counts.shape[1], dtype=float)
    scores -= counts.sum(axis=0) @ scores / total
    fitted = np.array([spec.map.free_intercepts.any(), spec.map.free.any()])
    moments = by_group @ np.column_stack([scores, scores**2])
    moments *= fitted | spec.population.free_groups.any()
    # A fit also reproduces how the groups' moments change from the low groups to the high ones.
    levels = counts @ scores / np.maximum(counts.sum(axis=1), 1)
    features = np.hstack([moments.sum(axis=1), levels @ moments])
    residuals, counts = replicates.adjust(excess[:, None], features[:, None])[:, 0], counts.sum(0)
    below = _count_scores(np.cumsum(residuals, axis=1), np.cumsum(counts), total)
    return Departures(residuals, (below**2 @ (counts - excess[0]) / total)[:, None])


def compare_items(replicates: Replicates) -> Departures:
    """Compare each item's sums in rest-score bands, by their sum of squared z-scores."""
    measures = replicates.measures
    residuals = replicates.adjust(replicates.statistics.bands, _own_gradients(replicates))
    most = measures.band_sizes * measures.scores.values.max(axis=1, keepdims=True)
    z = _count_scores(residuals, measures.band_sums, most)
    # The cube root makes sums of different numbers of squares about equally normal.
    return Departures(residuals, standardize(np.cbrt(np.sum(z**2, axis=-1))))


def compare_groups(replicates: Replicates, cells: Ints) -> Departures:
    """Compare the sums of some (2, cell) items and groups, by their z-scores."""
    statistics, measures = replicates.statistics, replicates.measures
    gradients, everyone = _own_gradients(replicates), statistics.abilities.sum(axis=1)

    def parts(some: slice) -> tuple[Floats, Floats]:
        item, group = cells[:, some]
        slopes = measures.scores.slopes[item]
        own, pooled = statistics.abilities[:, group], everyone[:, None]
        moments = [_along(x, slopes, slopes) for x in (own, pooled)]
        return statistics.groups[:, item, group], np.concatenate([gradients[:, item], *moments], -1)

    return _compare_singly(replicates, parts, cells.shape[1])


def compare_pairs(replicates: Replicates, pairs: Ints) -> Departures:
    """Compare the products of the residuals of (2, pair) items, by their z-scores."""
    spec, measures, statistics = replicates.observed.design.spec, *replicates[1:3]
    # An item's own curve is the matter of its own check, so here even a fixed one counts as fitted.
    entries, multiples = spec.logit_entries
    used = (multiples != 0) & np.insert(spec.map.loads, 0, True, axis=1)[spec.logit_item]
    entries, first = np.unique(entries[used], return_index=True)
    owners = spec.logit_item[np.nonzero(used)[0][first]]
    gradients = _by_item(_entry_gradients(replicates)[:, entries], owners, spec.n_items)
    # All items together also reproduce the abilities' means, variances and free correlations.
    correlated = spec.population.any_correlated
    fitted = np.pad(np.eye(spec.n_factors, dtype=bool) | correlated, (1, 0), constant_values=True)
    abilities = statistics.abilities * fitted
    asked = measures.group_sizes / np.maximum(measures.group_sizes.max(axis=0), 1)

    def parts(some: slice) -> tuple[Floats, Floats]:
        first, second = pairs[:, some]
        shares = np.minimum(asked[first], asked[second])
        moments = np.einsum("bgde,pg->bpde", abilities, shares, optimize=True)
        shared = _along(moments, measures.scores.slopes[first], measures.scores.slopes[second])
        features = [gradients[:, first], gradients[:, second], shared]
        return statistics.products[:, some], np.concatenate(features, axis=-1)

    return _compare_singly(replicates, parts, pairs.shape[1])


def _compare_singly(
    replicates: Replicates, parts: Callable[[slice], tuple[Floats, Floats]], count: int
) -> Departures:
    """Adjust many units, a few at a time. `parts` gives their values and their features."""
    residuals = np.empty((1 + len(replicates.weights), count), np.float32)
    for start in range(0, count, _UNITS_AT_ONCE):
        values, features = parts(some := slice(start, start + _UNITS_AT_ONCE))
        residuals[:, some] = replicates.adjust(values[..., None], features)[..., 0]
    return Departures(residuals, standardize(residuals))


def _along(moments: Floats, first: Floats, second: Floats) -> Floats:
    """Return (block, unit, 3): the abilities' means along two slopes, and their covariance."""
    means = moments[..., 0, 1:]
    between = np.vecdot(np.matvec(moments[..., 1:, 1:], first), second)
    return np.stack([np.vecdot(means, first), np.vecdot(means, second), between], axis=-1)


def _entry_gradients(replicates: Replicates) -> Floats:
    """Return the (block, entry) gradients of the log likelihood."""
    spec, gradients = replicates.observed.design.spec, replicates.statistics.gradients
    entries, multiples = spec.logit_entries
    result = np.zeros((spec.map.weights.shape[0], len(gradients)))
    np.add.at(result, entries, np.moveaxis(gradients * multiples, 0, -1))
    return result.T


def _own_gradients(replicates: Replicates) -> Floats:
    """Return (block, item, k) gradients by each item's own parameters, which a fit makes zero."""
    spec = replicates.observed.design.spec
    own = ~spec.map.shared
    gradients = _entry_gradients(replicates) @ spec.map.weights
    return _by_item(gradients[:, own], spec.map.owners[own], spec.n_items)


def _by_item(values: Floats, owners: Ints, n_items: int) -> Floats:
    """Arrange (block, column) values as (block, item, k), padded with zeros."""
    places = places_within(owners)
    result = np.zeros((len(values), n_items, places.max(initial=0) + 1))
    result[:, owners, places] = values
    return result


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


def standardize(values: Floats, least: Floats | float = _LEAST_SPREAD) -> Floats:
    """Return z-scores among the replicates, whose spread counts as at least `least`."""
    return (values - values[1:].mean(axis=0)) / np.maximum(values[1:].std(axis=0), least)


def p_values(discrepancies: Floats) -> tuple[Floats, Floats]:
    """Return each unit's p-value on its own, and against the worst unit of each data set."""
    observed = discrepancies[0] - 1e-9
    worst = discrepancies.max(axis=1, keepdims=True, initial=-np.inf)
    return (discrepancies >= observed).mean(axis=0), (worst >= observed).mean(axis=0)


def _count_scores(residuals: Floats, observed: Floats, most: Floats | float) -> Floats:
    """Return z-scores of counts, after Anscombe's transformation takes out most of their skew."""
    counts = np.clip(observed - residuals[0] + residuals, 0, most)
    return standardize(
        np.arcsin(np.sqrt((counts + 3 / 8) / (most + 3 / 4))), _LEAST_SPREAD / np.sqrt(most + 3 / 4)
    )
