"""The first- and second-order margins of a test, with their covariance and derivatives.

The margins are each item's shares of its categories above the lowest, then the mean products of
the **scores** of pairs of items. An ordered item's one score is its position on the scale. A
nominal item has one for each category above the lowest.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from pymc_fiducial.array_types import Floats, Ints
from pymc_fiducial.factors.pairs import cross_products
from pymc_fiducial.marginal.imputation import FEWEST_IN_PAIR, N_SETS, Imputed
from pymc_fiducial.model.design import Design
from pymc_fiducial.model.parameters import Parameters
from pymc_fiducial.model.probabilities import category_probabilities, format_logits
from pymc_fiducial.model.responses import Responses

_NODES_AT_ONCE = 1024


class Moments(NamedTuple):
    """One person's contribution to the margins."""

    mean: Floats  #: (margin,)
    jacobian: Floats  #: (margin, logit, feature)
    covariance: Floats  #: (margin, margin)


class Margins:
    """The margins that some persons' responses can show.

    Attributes
    ----------
    items, values : (score,) and (score, category): each score's item, and its values. An item's
        scores have a mean of 0 and the identity as covariance among these persons.
    pairs, together : (2, pair) scores, and (pair,) how many persons answered both items.
    rates : (item, item) the share of persons who answered both.
    complete : whether everyone answered every item once.
    size : the number of margins.
    """

    def __init__(self, design: Design) -> None:
        self._spec, responses = design.spec, design.responses
        self._shares = np.pad(design.spec.thresholds, ((0, 0), (1, 0)))
        self.items, self.values = _scores(design)
        together = sparse.coo_array(cross_products(responses, np.ones(len(responses)))).toarray()
        self.rates = together / design.n_persons
        self.complete = bool((self.rates == 1).all())
        np.fill_diagonal(self.rates, responses.counts.sum(axis=1) / design.n_persons)
        shown = np.triu(together, 1) >= (1 if self.complete else FEWEST_IN_PAIR)
        self.pairs = np.array(np.nonzero(shown[np.ix_(self.items, self.items)]))
        self.together = together[*self.items[self.pairs]]
        self.size = int(self._shares.sum()) + len(self.together)

    def observed(self, responses: Responses) -> tuple[Floats, Floats]:
        """Return the (person, share) indicators and (person, score) scores; zero if missing."""
        chosen = _chosen(responses)
        return chosen[:, self._shares], self._means(chosen)

    def expected(
        self, parameters: Parameters, nodes: Floats, weights: Floats, features: Floats
    ) -> Moments:
        """Integrate the margins over a population, given as weighted (node, factor) abilities.

        Derivatives are for adding (node, feature) `features` to a logit. With missing responses,
        the covariance is that of `contributions` if abilities were known and losses independent.
        """
        spec, pairs, rates = self._spec, self.pairs, self.rates
        chances = category_probabilities(spec, parameters, nodes)
        means, (share_item, share_category) = self._means(chances), np.nonzero(self._shares)
        n_shares = len(share_item)

        mean, covariance = np.zeros(self.size), np.zeros((self.size, self.size))
        for start in range(0, len(nodes), _NODES_AT_ONCE):
            some = slice(start, start + _NODES_AT_ONCE)
            products = means[some, pairs[0]] * means[some, pairs[1]]
            given = np.hstack([chances[some, share_item, share_category], products])
            mean += weights[some] @ given
            given *= np.sqrt(weights[some, None])
            covariance += given.T @ given
        covariance -= np.outer(mean, mean)

        # Given the abilities items are independent, so what varies then is one item's or pair's.
        first, second = np.nonzero(self.items[:, None] == self.items)
        squares = self.values[first] * self.values[second]
        within = (
            np.vecdot(chances[:, self.items[first]], squares) - means[:, first] * means[:, second]
        )
        numbers = np.full((len(self.items),) * 2, -1)
        numbers[*pairs] = np.arange(n_shares, self.size)
        a, b = np.nonzero(numbers[np.ix_(first, first)] >= 0)
        both = ((within.T * weights) @ within)[a, b] / rates[
            self.items[first[a]], self.items[first[b]]
        ]
        covariance[numbers[first[a], first[b]], numbers[second[a], second[b]]] += both

        jacobian = np.zeros((self.size, len(spec.logit_item), features.shape[1]))
        for j in range(spec.n_items):
            shares = np.flatnonzero(share_item == j)
            side, pair = np.nonzero(self.items[pairs] == j)
            rows, own = np.r_[shares, n_shares + pair], pairs[side, pair]
            others = means[:, pairs[1 - side, pair]]
            ((form, logits),) = format_logits(spec.select([j]), parameters.select([j]), nodes)
            gradients = form.family.gradients(logits[..., 0])
            for c, by_logit in zip(form.categories[:, 0], gradients, strict=True):
                alone = (share_category[shares] == c) - chances[:, j, share_category[shares]]
                deviations = np.hstack([alone, (self.values[own, c] - means[:, own]) * others])
                weighted = deviations.T * (weights * chances[:, j, c])
                covariance[np.ix_(rows, rows)] += weighted @ deviations / rates[j, j]
                for logit, gradient in zip(
                    np.flatnonzero(spec.logit_item == j), by_logit, strict=True
                ):
                    jacobian[rows, logit] += weighted @ (gradient[:, None] * features)
        return Moments(mean, jacobian, covariance)

    def contributions(self, imputed: Imputed) -> Floats:
        """Return (person, margin) values, which for complete responses are the observed ones.

        Each is the model's value at the person's abilities, plus the residuals of the responses
        that were given, which stand in for the missing ones by the inverse of their response rates.
        """
        chosen, own, pairs = _chosen(imputed.design.responses), np.diag(self.rates), self.pairs
        chances = category_probabilities(self._spec, imputed.parameters, imputed.abilities)
        means, average = np.moveaxis(self._means(chances), 0, 1), chances.mean(axis=0)
        given = chosen.sum(axis=-1, keepdims=True)
        shares = average + (chosen - given * average) / own[:, None]
        residuals = self._means(chosen)[:, None] - given[:, self.items].mT * means
        filled = means + residuals / own[self.items]
        extra = 1 / self.rates[*self.items[pairs]] - 1 / own[self.items[pairs]].prod(axis=0)
        products = (filled.mT @ filled)[:, *pairs] + extra * (residuals.mT @ residuals)[:, *pairs]
        return np.hstack([shares[:, self._shares], products / N_SETS])

    def correlations(self, margins: Floats) -> Floats:
        """Return the (pair,) correlations that some margins imply."""
        shares, possible = np.zeros(self._shares.shape), self._spec.possible
        shares[self._shares], products = np.split(margins, [self._shares.sum()])
        shares[np.arange(len(shares)), possible.argmax(axis=1)] = 1 - shares.sum(axis=1)
        means = self._means(shares)
        variances = np.maximum(np.vecdot(shares[self.items], self.values**2) - means**2, 1e-12)
        spreads = np.sqrt(variances[self.pairs].prod(axis=0))
        return (products - means[self.pairs].prod(axis=0)) / spreads

    def _means(self, chances: Floats) -> Floats:
        """Return (..., score) means under (..., item, category) chances."""
        return np.einsum("...sc,sc->...s", chances[..., self.items, :], self.values)


def _chosen(responses: Responses) -> Floats:
    chosen = np.zeros((len(responses.persons), *responses.counts.shape))
    np.add.at(chosen, (responses.person, responses.item, responses.category), 1.0)
    return chosen


def _scores(design: Design) -> tuple[Ints, Floats]:
    spec, tables = design.spec, []
    counts = np.maximum(design.responses.counts, 0.5) * spec.possible
    for count, nominal in zip(counts, spec.items_with("nominal"), strict=True):
        positions, shares = np.arange(len(count)), count / count.sum()
        values = positions == positions[count > 0][1:, None] if nominal else positions[None]
        values = values - (values @ shares)[:, None]
        tables.append(np.linalg.solve(np.linalg.cholesky((values * shares) @ values.T), values))
    return np.repeat(np.arange(spec.n_items), list(map(len, tables))), np.vstack(tables)
