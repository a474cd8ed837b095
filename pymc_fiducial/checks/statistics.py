"""What the fit checks measure in responses, observed or replicated.

A **residual** is a response less its mean at a plausible ability. Sum scores and rest scores come
from the whole test, with missing responses simulated at that same ability.
"""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse, special

from pymc_fiducial.array_types import Floats, Ints
from pymc_fiducial.factors.reference import standard_scores
from pymc_fiducial.marginal.imputation import FEWEST_IN_PAIR, N_SETS, Imputed, population_nodes
from pymc_fiducial.model.design import Design
from pymc_fiducial.model.parameters import Parameters
from pymc_fiducial.model.probabilities import cell_logits
from pymc_fiducial.model.responses import Responses
from pymc_fiducial.model.simulate import simulate_responses
from pymc_fiducial.scoring.forms import sum_probabilities

_FEWEST_IN_GROUP = 10
_MOST_GROUPS = 10
# Rest scores are rounded to this many levels a standard deviation, as far as three of them.
_LEVELS_PER_SD = 16
_REACH = 3 * _LEVELS_PER_SD
_N_LEVELS = 2 * _REACH + 1
_SPARSE_BELOW = 0.05
#: Scores take in the most answered items, at most this many times as many as anyone answered.
_SCORED_AN_ANSWER = 4
_NODES_AT_ONCE = 256


class Statistics(NamedTuple):
    """Sums over persons, by block on a leading axis. Under the model each has a mean of zero."""

    scores: Floats  #: (score,): persons with each sum score, beyond those expected
    groups: Floats  #: (item, group): residuals within rest-score groups
    trends: Floats  #: (item, 1 + factor): residuals, and residuals times abilities
    products: Floats  #: (pair,): products of two items' residuals
    abilities: Floats  #: (1 + factor, 1 + factor): products of 1 and abilities, beyond expected


class FitStatistics:
    """Measures any persons' responses, by the groups and pairs of the observed ones.

    Attributes
    ----------
    score_counts : (score,) observed persons with each sum score.
    group_sizes, group_sums : (item, group) the number and sum of the observed responses in each
        rest-score group, padded with zeros.
    pairs : (2, pair) the items of each pair that enough persons answered, if `pairs` is true.
    pair_sizes : (pair,) how many persons answered both.
    width : about how many values measuring takes for a person and a set.
    """

    def __init__(self, observed: Imputed, pairs: bool, rng: np.random.Generator) -> None:
        design, parameters = observed.design, observed.parameters
        responses, self._rng = design.responses, rng
        respondents, longest = responses.counts.sum(axis=1), responses.answered.max()
        self._sparse = len(responses) < _SPARSE_BELOW * design.n_persons * design.n_items
        self._scored = np.argsort(-respondents, kind="stable")[: _SCORED_AN_ANSWER * longest]
        self.width = max(len(self._scored), int(longest))
        self.pairs, self.pair_sizes = np.zeros((2, 0), np.intp), np.zeros(0, int)
        given = self._table(responses, np.ones((1, len(responses))))
        self._repeated = given.max() > 1
        if pairs:
            together = sparse.coo_array(given.T @ given)
            together.sum_duplicates()
            enough = (together.row < together.col) & (together.data >= FEWEST_IN_PAIR)
            self.pairs = np.array(together.coords, np.intp)[:, enough]
            self.pair_sizes = together.data[enough].astype(int)

        # An item counts toward another's rest score by the cosine between their loadings.
        directions = parameters.slopes @ design.spec.population.root(parameters)
        lengths = np.linalg.norm(directions, axis=1, keepdims=True)
        self._directions = directions / np.maximum(lengths, 1e-12)
        self._score_shares = score_distribution(design, parameters, self._scored)
        scored = [self._score(some) for some in observed.batches(self.width)]
        sums, rest = (np.hstack(parts) for parts in zip(*scored, strict=True))
        self.score_counts = np.bincount(sums.ravel(), minlength=len(self._score_shares)) / len(sums)

        item, n_items = responses.item, design.n_items
        self._centre = np.bincount(item, rest.mean(axis=0)) / respondents
        squares = np.bincount(item, np.mean((rest - self._centre[item]) ** 2, axis=0))
        self._scale = _LEVELS_PER_SD / np.maximum(np.sqrt(squares / respondents), 1e-6)
        levels = self._levels(item, rest)
        sizes = _tally(levels, 1.0, n_items * _N_LEVELS).reshape(n_items, -1)
        groups = np.array([_group_levels(row) for row in sizes])
        self._shape = (n_items, int(groups.max()) + 1)
        self._group = (groups + self._shape[1] * np.arange(n_items)[:, None]).ravel()
        self.group_sizes, self.group_sums = (
            _tally(self._group[levels], values, math.prod(self._shape)).reshape(self._shape)
            for values in (1.0, responses.category)
        )

    def measure(self, imputed: Imputed, n_blocks: int = 1) -> Statistics:
        """Sum over each of some equally long runs of persons."""
        design, parameters, abilities = imputed
        responses, length = design.responses, design.n_persons // n_blocks
        residuals = np.tile(responses.category.astype(float), (N_SETS, 1))
        for row, drawn in zip(residuals, abilities, strict=True):
            for form, cells, own, logits in cell_logits(
                design, parameters._replace(abilities=drawn)
            ):
                chances = form.family.probabilities(logits)
                row[cells] -= np.einsum("kc,kc->c", form.categories.take(own, axis=1), chances)

        sums, rest = self._score(imputed)
        block, n_scores = np.arange(design.n_persons) // length, len(self._score_shares)
        counts = _tally(sums + n_scores * block, 1.0, n_blocks * n_scores).reshape(n_blocks, -1)
        size = math.prod(self._shape)
        codes = self._group[self._levels(responses.item, rest)] + size * block[responses.person]
        groups = _tally(codes, residuals, n_blocks * size).reshape(-1, *self._shape)

        table = self._table(responses, residuals)
        by_block = np.moveaxis(abilities, 0, 1).reshape(n_blocks, length * N_SETS, -1)
        terms = np.insert(by_block, 0, 1.0, axis=-1)
        trends, products = [], []
        for k, features in enumerate(terms):
            rows = table[k * len(features) : (k + 1) * len(features)]
            trends.append(rows.T @ features)
            products.append((rows.T @ rows)[*self.pairs] if self.pairs.size else ())
        moments = np.eye(terms.shape[-1])
        moments[1:, 1:] = parameters.correlation
        return Statistics(
            counts - length * self._score_shares,
            groups,
            np.array(trends) / N_SETS,
            np.array(products, np.float32) / N_SETS,
            terms.mT @ terms / N_SETS - length * moments,
        )

    def correlations(self, responses: Responses) -> tuple[Floats, Floats]:
        """Return the (pair,) correlations, and the (item,) standard deviations that scale them."""
        scores = standard_scores(responses)
        spread = np.bincount(responses.item, scores * responses.category) / responses.counts.sum(1)
        table = self._table(responses, scores[None])
        sums = (table.T @ table)[*self.pairs] if self.pairs.size else np.zeros(0)
        return sums / self.pair_sizes, np.maximum(spread, 1e-6)

    def _score(self, imputed: Imputed) -> tuple[Ints, Floats]:
        """Return (set, person) sum scores and (set, cell) rest scores: one set if none differ."""
        design, parameters, abilities = imputed
        responses, n_persons = design.responses, design.n_persons
        column = np.full(design.n_items, -1)
        column[self._scored] = np.arange(len(self._scored))
        columns = column[responses.item]
        # A last column of zeros stands for the items that are not scored.
        table = np.full((1, n_persons, len(self._scored) + 1), -1)
        # Of the trials in a binomial count, one at random stands for the item.
        order = self._rng.permutation(len(columns)) if self._repeated else slice(None)
        table[0, responses.person[order], columns[order]] = responses.category[order]
        table[..., -1] = 0
        if (table < 0).any():
            table = table.repeat(N_SETS, axis=0)
            row, missing = np.nonzero(table.reshape(N_SETS * n_persons, -1) < 0)
            cells = replace(responses, person=row, item=self._scored[missing], category=missing)
            truth = parameters._replace(abilities=abilities.reshape(N_SETS * n_persons, -1))
            table[table < 0] = simulate_responses(Design(cells, design.spec), truth, self._rng)
        totals = table[..., :-1] @ self._directions[self._scored]
        rest = np.einsum(
            "scf,cf->sc", totals.take(responses.person, axis=1), self._directions[responses.item]
        )
        return table.sum(axis=-1), rest - table[:, responses.person, columns]

    def _levels(self, item: Ints, rest: Floats) -> Ints:
        """Return the flat (item, level) position of each rest score."""
        levels = np.rint((rest - self._centre[item]) * self._scale[item]).clip(-_REACH, _REACH)
        return levels.astype(np.intp) + (item.astype(np.intp) * _N_LEVELS + _REACH)

    def _table(self, responses: Responses, values: Floats) -> Any:
        """Spread (set, cell) values over (person and set, item), dense or sparse."""
        rows = len(values) * responses.person.astype(np.intp) + np.arange(len(values))[:, None]
        cells = (rows.ravel(), np.tile(responses.item, len(values)))
        shape = (len(values) * len(responses.persons), len(responses.items))
        table = sparse.coo_array((values.ravel(), cells), shape)
        return table.tocsr() if self._sparse else table.toarray()


def score_distribution(design: Design, parameters: Parameters, items: Ints) -> Floats:
    """Return the (score,) chances of the sums of some items."""
    nodes, weights = population_nodes(design, parameters)
    spec, own = design.spec.select(items), parameters.select(items)
    top = len(spec.labels.categories) - 1
    total = np.zeros(top * len(items) + 1)
    for start in range(0, len(nodes), _NODES_AT_ONCE):
        some = slice(start, start + _NODES_AT_ONCE)
        shares = sum_probabilities(spec, own, nodes[some]) @ weights[some]
        total[: len(shares)] += shares
    return total


def _tally(codes: Ints, values: Floats | Ints | float, size: int) -> Floats:
    """Sum values by their (set, ...) codes, and average over the sets."""
    if len(codes) == 1 and np.ndim(values) == 2:
        values = np.mean(values, axis=0)
    weights = np.broadcast_to(values, codes.shape).ravel()
    return np.bincount(codes.ravel(), weights, size) / len(codes)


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
