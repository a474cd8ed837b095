"""What the fit checks measure in a set of responses, observed or replicated."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse, special

from pymc_fiducial.array_types import Floats, Ints
from pymc_fiducial.model.design import Design

#: Two items are compared only if this many persons answered both.
FEWEST_IN_PAIR = 20
_FEWEST_IN_GROUP = 10
_MOST_GROUPS = 10
# Rest scores are rounded to this many levels a standard deviation, as far as three of them.
_LEVELS_PER_SD = 16
_REACH = 3 * _LEVELS_PER_SD
_N_LEVELS = 2 * _REACH + 1
_SPARSE_BELOW = 0.05


class Statistics(NamedTuple):
    """Summaries of one set of responses. Several sets stack along a leading axis."""

    sum_counts: Floats  #: (score,): how many persons have each sum score
    means: Floats  #: (item,): the mean category position
    trends: Floats  #: (item,): the covariance of the standardized response with its rest score
    group_means: Floats  #: (item, group): means within rest-score groups; NaN if empty
    correlations: Floats  #: (pair,)
    selection: Floats  #: (item,): how much higher its respondents score than all persons do


class Ruler:
    """Measures any responses to a design's cells, by the groups and pairs of the observed ones.

    Parameters
    ----------
    design
        The observed responses.
    directions
        (item, factor) loadings on uncorrelated factors. An item counts toward another's rest
        score by the cosine between their rows: with one factor 1, or -1 if it is reversed.
    pairs
        Whether to measure item pairs.

    Attributes
    ----------
    group_sizes : (item, group) persons in each observed rest-score group, padded with zeros.
    pairs : (2, pair) the items of each pair that enough persons answered.
    pair_sizes : (pair,) how many persons answered both.
    incomplete : whether some respondent lacks a response.
    """

    def __init__(self, design: Design, directions: Floats, pairs: bool = True) -> None:
        responses = design.responses
        self._shape = (design.n_persons, design.n_items)
        self._person, self._item = (
            responses.person.astype(np.intp),
            responses.item.astype(np.intp),
        )
        self._n_categories = len(design.spec.labels.categories)
        self._respondents = responses.counts.sum(axis=1)
        answered = np.bincount(self._person, minlength=design.n_persons)
        self._present = np.flatnonzero(answered)
        self._answered = np.maximum(answered, 1)[:, None]
        self._given = self._table(np.ones(len(self._item))).tocsr()
        self.incomplete = self._given.nnz < len(self._present) * design.n_items
        self._n_scores = answered.max() * (self._n_categories - 1) + 1

        lengths = np.linalg.norm(directions, axis=1, keepdims=True)
        self._directions = directions / np.maximum(lengths, 1e-12)
        self._cell_directions = self._directions[self._item]
        means = responses.counts @ np.arange(self._n_categories) / self._respondents
        self._centre = means[self._item]
        self._scale = 1 / np.maximum(answered - 1, 1)[self._person]
        squares = np.bincount(self._item, self._rest_scores(responses.category)[0] ** 2)
        spread = np.maximum(np.sqrt(squares / self._respondents), 1e-6)
        self._scale *= _LEVELS_PER_SD / spread[self._item]
        self._origin = self._item * _N_LEVELS + _REACH
        sizes = self._tally(responses.category, self._rest_scores(responses.category)[0]).sum(
            axis=-1
        )
        groups = np.array([_group_levels(row) for row in sizes])
        self._members = (groups[:, None, :] == np.arange(groups.max() + 1)[:, None]).astype(float)
        self.group_sizes = np.einsum("igl,il->ig", self._members, sizes).astype(int)

        self.pairs, self.pair_sizes = np.zeros((2, 0), np.intp), np.zeros(0, int)
        if pairs:
            together = sparse.coo_array(self._cross_product(np.ones(len(self._item))))
            together.sum_duplicates()
            enough = (together.row < together.col) & (together.data >= FEWEST_IN_PAIR)
            self.pairs = np.array(together.coords, np.intp)[:, enough]
            self.pair_sizes = together.data[enough].astype(int)

    def measure(self, response: Ints) -> Statistics:
        """Summarize (cell,) category positions."""
        sums = np.bincount(self._person, response, self._shape[0])[self._present]
        sum_counts = np.bincount(sums.astype(np.intp), minlength=self._n_scores).astype(float)

        rest, totals = self._rest_scores(response)
        tally = self._tally(response, rest)
        positions = np.arange(self._n_categories)
        shares = tally.sum(axis=1) / self._respondents[:, None]
        means = shares @ positions
        deviations = positions - means[:, None]
        spread = np.sqrt(np.sum(shares * deviations**2, axis=1, keepdims=True))
        standardized = deviations / np.maximum(spread, 1e-6)
        levels = np.arange(-_REACH, _REACH + 1) / _LEVELS_PER_SD
        trends = np.sum((levels @ tally) * standardized, axis=1) / self._respondents

        grouped = self._members @ tally
        sizes = grouped.sum(axis=-1)
        group_means = grouped @ positions / np.where(sizes > 0, sizes, np.nan)

        correlations = np.zeros(0)
        if len(self.pair_sizes):
            values = standardized.ravel()[self._item * self._n_categories + response]
            correlations = self._cross_product(values)[*self.pairs] / self.pair_sizes

        scores = totals / self._answered
        gaps = self._given.T @ scores / self._respondents[:, None] - scores[self._present].mean(
            axis=0
        )
        selection = np.sum(gaps * self._directions, axis=1)
        return Statistics(
            sum_counts, means, trends, group_means, correlations.astype(np.float32), selection
        )

    def _rest_scores(self, response: Ints) -> tuple[Floats, Floats]:
        """Return each cell's mean keyed response to other items, and (person, factor) totals."""
        centred = np.subtract(response, self._centre)
        totals = self._table(centred) @ self._directions
        rest = np.einsum("cf,cf->c", totals.take(self._person, axis=0), self._cell_directions)
        return (rest - centred) * self._scale, totals

    def _tally(self, response: Ints, rest: Floats) -> Floats:
        """Count the responses by (item, level of the rest score, category)."""
        levels = np.rint(rest).clip(-_REACH, _REACH).astype(np.intp)
        shape = (self._shape[1], _N_LEVELS, self._n_categories)
        codes = (self._origin + levels) * self._n_categories + response
        return np.bincount(codes, minlength=np.prod(shape)).reshape(shape).astype(float)

    def _table(self, values: Floats) -> sparse.coo_array:
        return sparse.coo_array((values, (self._person, self._item)), shape=self._shape)

    def _cross_product(self, values: Floats) -> Any:
        """Return (item, item) sums over persons of products of (cell,) values, dense or sparse."""
        table = self._table(values.astype(np.float32))
        if len(values) < _SPARSE_BELOW * np.prod(self._shape):
            return (table.T @ table).tocsr()
        dense = table.toarray()
        return dense.T @ dense


def _group_levels(sizes: Floats) -> Ints:
    """Number the group of each level, given how many persons it has.

    The groups are about equally wide on a normal scale, so the outer ones stay well in the tails.
    """
    total = sizes.sum()
    wanted = int(np.clip(round(0.7 * np.cbrt(total)), 4, _MOST_GROUPS))
    shares = special.ndtr(np.linspace(-1.0, 1.0, wanted - 1) * (0.6 + 0.1 * wanted))
    below = np.cumsum(sizes)
    starts = np.zeros(len(sizes) + 1, int)
    placed = 0.0
    for share in shares:
        last = np.argmin(np.abs(below - share * total))
        if min(below[last] - placed, total - below[last]) >= _FEWEST_IN_GROUP:
            # Empty levels between two groups are shared out, for replicates that land there.
            following = np.searchsorted(below, below[last], side="right")
            starts[(last + following + 1) // 2] = 1
            placed = below[last]
    return np.cumsum(starts[:-1])
