"""What the fit checks measure in responses, observed or replicated.

A **residual** is a response's score less its mean at a plausible ability. Sum and rest scores come
from the whole test of the person's group, with missing responses simulated at that same ability.
A **band** is a range of an item's rest scores.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse, special

from pymc_fiducial.array_types import Floats, Ints
from pymc_fiducial.checks.item_scores import ItemScores, sum_score_shares
from pymc_fiducial.factors.pairs import cross_products, product_table
from pymc_fiducial.factors.reference import centred_points, standard_scores
from pymc_fiducial.marginal.imputation import FEWEST_IN_PAIR, N_SETS, Imputed
from pymc_fiducial.model.design import Design
from pymc_fiducial.model.probabilities import cell_logits
from pymc_fiducial.model.responses import Responses
from pymc_fiducial.model.simulate import simulate_responses

_FEWEST_IN_BAND = 10
_MOST_BANDS = 10
# Rest scores are rounded to this many levels a standard deviation, as far as three of them.
_LEVELS_PER_SD = 16
_REACH = 3 * _LEVELS_PER_SD
_N_LEVELS = 2 * _REACH + 1
#: Scores take in the most answered items, at most this many times as many as anyone answered.
_SCORED_AN_ANSWER = 4


class Statistics(NamedTuple):
    """Sums over persons, by block on a leading axis. Under the model each has a mean of zero."""

    scores: Floats  #: (group, score): persons with each sum score, beyond those expected
    bands: Floats  #: (item, band): residuals
    groups: Floats  #: (item, group): residuals
    products: Floats  #: (pair,): products of two items' residuals
    gradients: Floats  #: (logit, 1 + factor): of the log likelihood, by intercept and slopes
    abilities: Floats  #: (group, 1 + factor, 1 + factor): excess products of 1 and centred ones


class FitStatistics:
    """Measures any persons' responses, by the bands and pairs of the observed ones.

    Attributes
    ----------
    scores : the `ItemScores`.
    score_counts : (group, score) observed persons with each sum score.
    band_sizes, band_sums : (item, band) the number and sum of the observed scores, or zeros.
    group_sizes, group_sums : (item, group) the same.
    pairs : (2, pair) the items of each pair that enough persons answered, if `pairs` is true.
    pair_sizes : (pair,) how many persons answered both.
    width : about how many values measuring takes for a person and a set.
    """

    def __init__(self, observed: Imputed, pairs: bool, rng: np.random.Generator) -> None:
        design, parameters = observed.design, observed.parameters
        responses, population, self._rng = design.responses, design.spec.population, rng
        respondents, longest = responses.counts.sum(axis=1), responses.answered.max()
        self._column, self._tests = _tests(design, _SCORED_AN_ANSWER * longest)
        self.width = max(self._tests.shape[1], int(longest))
        self.pairs, self.pair_sizes = np.zeros((2, 0), np.intp), np.zeros(0, int)
        self._repeated = responses.table().max() > 1
        if pairs:
            together = sparse.coo_array(cross_products(responses, np.ones(len(responses))))
            together.sum_duplicates()
            enough = (together.row < together.col) & (together.data >= FEWEST_IN_PAIR)
            enough &= (design.constant[np.array(together.coords)] < 0).all(axis=0)
            self.pairs = np.array(together.coords, np.intp)[:, enough]
            self.pair_sizes = together.data[enough].astype(int)

        # An item counts toward another's rest score by the cosine between their loadings.
        self.scores = ItemScores.of(design.spec, parameters)
        directions = self.scores.slopes @ population.root(parameters)
        lengths = np.linalg.norm(directions, axis=1, keepdims=True)
        self._directions = directions / np.maximum(lengths, 1e-12)
        self._shares = sum_score_shares(design, parameters, self.scores.values, self._tests)
        scored = [self._score(some) for some in observed.batches(self.width)]
        sums, rest = (np.hstack(parts) for parts in zip(*scored, strict=True))
        self.score_counts = _tally((responses.groups, sums), 1.0, self._shares.shape)

        item, n_items = responses.item, design.n_items
        self._centre = np.bincount(item, rest.mean(axis=0)) / respondents
        squares = np.bincount(item, np.mean((rest - self._centre[item]) ** 2, axis=0))
        self._scale = _LEVELS_PER_SD / np.maximum(np.sqrt(squares / respondents), 1e-6)
        levels = self._levels(item, rest)
        sizes = _tally((item, levels), 1.0, (n_items, _N_LEVELS))
        self._band = np.array([_band_levels(row) for row in sizes])
        bands = (item, self._band[item, levels]), (n_items, int(self._band.max()) + 1)
        groups = (item, responses.groups[responses.person]), (n_items, population.n_groups)
        self.band_sizes, self.band_sums, self.group_sizes, self.group_sums = (
            _tally(places, values, shape)
            for places, shape in (bands, groups)
            for values in (1.0, self.scores.values.take(responses.codes))
        )

    def measure(self, imputed: Imputed, n_blocks: int = 1) -> Statistics:
        """Sum over each of some equally long runs of persons."""
        design, parameters, abilities = imputed
        responses, population = design.responses, design.spec.population
        length, person, item = design.n_persons // n_blocks, responses.person, responses.item
        block, group = np.arange(design.n_persons) // length, responses.groups
        residuals, gradients = self._residuals(imputed, block)
        sums, rest = self._score(imputed)
        counts = _tally((block, group, sums), 1.0, (n_blocks, *self._shares.shape))
        bands, groups = (
            _tally((block[person], item, places), residuals, (n_blocks, *like.shape))
            for places, like in [
                (self._band[item, self._levels(item, rest)], self.band_sizes),
                (group[person], self.group_sizes),
            ]
        )
        products = np.zeros((n_blocks, len(self.pair_sizes)), np.float32)
        if products.size:
            rows = (N_SETS * person.astype(np.intp) + np.arange(N_SETS)[:, None]).ravel()
            sets = replace(
                responses,
                person=rows,
                item=np.tile(item, N_SETS),
                persons=range(N_SETS * len(block)),
            )
            table = product_table(sets, residuals.ravel())
            for k in range(n_blocks):
                some = table[k * length * N_SETS : (k + 1) * length * N_SETS]
                products[k] = (some.T @ some)[*self.pairs] / N_SETS

        centred = abilities - population.person_means(responses, parameters)
        terms = np.moveaxis(np.insert(centred, 0, 1.0, axis=-1), 0, 1)
        excess = terms.mT @ terms / N_SETS
        excess[:, 0, 0] = 0.0
        excess[:, 1:, 1:] -= population.moments(parameters)[1][group]
        moments = np.zeros((n_blocks, population.n_groups, *excess.shape[1:]))
        np.add.at(moments, (block, group), excess)
        counts -= counts.sum(axis=-1, keepdims=True) * self._shares
        return Statistics(counts, bands, groups, products, gradients, moments)

    def correlations(self, responses: Responses) -> tuple[Floats, Floats]:
        """Return the (pair,) correlations, and the (item,) standard deviations that scale them."""
        scores = standard_scores(responses, self.scores.values)
        sums = cross_products(responses, scores)[*self.pairs] if self.pairs.size else np.zeros(0)
        spread = centred_points(responses, self.scores.values)[1]
        return sums / self.pair_sizes, np.maximum(spread, 1e-6)

    def _residuals(self, imputed: Imputed, block: Ints) -> tuple[Floats, Floats]:
        """Return the (set, cell) residuals, and the gradients of each (person,) block."""
        design, parameters, abilities = imputed
        responses, ranks, n_logits = design.responses, design.ranks, len(design.spec.logit_item)
        residuals = np.tile(self.scores.values.take(responses.codes).astype(float), (N_SETS, 1))
        gradients = np.zeros(((block[-1] + 1) * n_logits, 1 + design.n_factors))
        for row, drawn in zip(residuals, abilities, strict=True):
            at = parameters._replace(abilities=drawn)
            for form, cells, own, logits in cell_logits(design, at):
                scores = self.scores.values[form.items, form.categories].take(own, axis=1)
                row[cells] -= np.einsum("kc,kc->c", scores, form.family.probabilities(logits))
                rates = form.family.gradients(logits)[ranks[cells], :, np.arange(len(own))]
                person = responses.person[cells, None]
                places = np.broadcast_arrays(form.logits.T[own] + n_logits * block[person], person)
                entries = rates.ravel(), [x.ravel() for x in places]
                by_person = sparse.coo_array(entries, (len(gradients), design.n_persons))
                gradients += by_person @ np.insert(drawn, 0, 1.0, axis=1)
        return residuals, gradients.reshape(block[-1] + 1, n_logits, -1) / N_SETS

    def _score(self, imputed: Imputed) -> tuple[Ints, Floats]:
        """Return (set, person) sum scores and (set, cell) rest scores: one set if none differ."""
        design, parameters, abilities = imputed
        responses, n_persons = design.responses, design.n_persons
        columns, tests = self._column[responses.item], self._tests[responses.groups]
        # A last column of zeros stands for the items that are not scored.
        table = np.pad(-(tests >= 0).astype(int), ((0, 0), (0, 1)))[None]
        # Of the trials in a binomial count, one at random stands for the item.
        order = self._rng.permutation(len(columns)) if self._repeated else slice(None)
        scores = self.scores.values.take(responses.codes)
        table[0, responses.person[order], columns[order]] = scores[order]
        table[..., -1] = 0
        if (table < 0).any():
            table = table.repeat(N_SETS, axis=0)
            row, missing = np.nonzero(table.reshape(N_SETS * n_persons, -1) < 0)
            item = tests[row % n_persons, missing]
            cells = Design(replace(responses, person=row, item=item, category=item), design.spec)
            truth = parameters._replace(abilities=abilities.reshape(N_SETS * n_persons, -1))
            table[table < 0] = self.scores.values[item, simulate_responses(cells, truth, self._rng)]
        totals = (table[:, :, None, :-1] @ self._directions[tests])[:, :, 0]
        rest = np.einsum(
            "scf,cf->sc", totals.take(responses.person, axis=1), self._directions[responses.item]
        )
        return table.sum(axis=-1), rest - table[:, responses.person, columns]

    def _levels(self, item: Ints, rest: Floats) -> Ints:
        """Return the level of each rest score."""
        levels = np.rint((rest - self._centre[item]) * self._scale[item]).clip(-_REACH, _REACH)
        return levels.astype(np.intp) + _REACH


def _tests(design: Design, most: int) -> tuple[Ints, Ints]:
    """Return each item's column in the sum scores, and the (group, column) items; -1 is none.

    The columns are the `most` answered items, and the parts of an item with DIF share one.
    """
    _, source = design.responses.distinct_sources()
    answers = np.bincount(source, design.responses.counts.sum(axis=1))
    column = np.argsort(np.argsort(-answers, kind="stable"))[source]
    tests = np.full((design.spec.population.n_groups, min(most, len(answers))), -1)
    for group, test in enumerate(tests):
        (items,) = np.nonzero(design.spec.items_of(group) & (column < most))
        test[column[items]] = items
    return np.where(column < most, column, -1), tests


def _tally(
    places: tuple[Ints, ...], values: Floats | Ints | float, shape: tuple[int, ...]
) -> Floats:
    """Sum values by their places in an array, and average over any leading axis of sets."""
    codes = np.atleast_2d(np.ravel_multi_index(places, shape))
    if len(codes) == 1 and np.ndim(values) == 2:
        values = np.mean(values, axis=0)
    weights = np.broadcast_to(values, codes.shape).ravel()
    return np.bincount(codes.ravel(), weights, math.prod(shape)).reshape(shape) / len(codes)


def _band_levels(sizes: Floats) -> Ints:
    """Number the band of each level, given how many persons it has.

    The bands are about equally wide on a normal scale, so the outer ones stay well in the tails.
    """
    total = sizes.sum()
    wanted = int(np.clip(round(0.7 * np.cbrt(total)), 4, _MOST_BANDS))
    shares = special.ndtr(np.linspace(-1.0, 1.0, wanted - 1) * (0.6 + 0.1 * wanted))
    below = np.cumsum(sizes)
    starts = np.zeros(len(sizes) + 1, int)
    placed = 0.0
    for share in shares:
        last = np.argmin(np.abs(below - share * total))
        if min(below[last] - placed, total - below[last]) >= _FEWEST_IN_BAND:
            # Empty levels between two bands are shared out, for replicates that land there.
            following = np.searchsorted(below, below[last], side="right")
            starts[(last + following + 1) // 2] = 1
            placed = below[last]
    return np.cumsum(starts[:-1])
