"""Log likelihoods with their first and second derivatives.

Both kinds are functions of `coefficients`: the numbers that enter the logits linearly.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from pymc_fiducial.array_types import Floats, Ints
from pymc_fiducial.marginal import quadrature
from pymc_fiducial.marginal.patterns import Block, Patterns, Table
from pymc_fiducial.marginal.terms import terms_of
from pymc_fiducial.ml.clusters import find_clusters
from pymc_fiducial.ml.moments import (
    Tabulated,
    expected_curvature,
    mean_scores,
    second_moments,
    side_by_side,
    weighted_square,
)
from pymc_fiducial.model.design import Design
from pymc_fiducial.model.responses import Responses

_BLOCK_SIZE = 2**20
#: Spacings come from a ladder with this ratio, so that the grid holds still near a maximum.
_RUNG = 2**0.125


class Derivatives(NamedTuple):
    """A log likelihood at one point."""

    value: float
    gradient: Floats
    hessian: Floats
    cross_product: Floats  #: the sum of the outer products of the persons' scores
    accuracy: float = 0.0  #: the order of the quadrature's error in one person's likelihood


class RegressionLikelihood:
    """The likelihood of a logistic regression, with each trial as one person."""

    dimensions = 0

    def __init__(self, responses: Responses) -> None:
        assert responses.predictors is not None
        self._predictors = responses.predictors
        self._offset = 0.0 if responses.offset is None else responses.offset
        self._successes = np.bincount(responses.person, responses.category, len(responses.persons))
        self._failures = responses.answered - self._successes

    def by_row(self, coefficients: Floats) -> Floats:
        """Return the (..., row) log likelihoods of (..., predictor) coefficients."""
        logits = self._offset + coefficients @ self._predictors.T
        right, wrong = special.log_expit(logits), special.log_expit(-logits)
        return self._successes * right + self._failures * wrong

    def derivatives(self, coefficients: Floats, tolerance: float) -> Derivatives:
        """Evaluate the log likelihood, which needs no quadrature and so no tolerance."""
        predictors, successes, failures = self._predictors, self._successes, self._failures
        logits = self._offset + predictors @ coefficients
        p, q = special.expit(logits), special.expit(-logits)
        return Derivatives(
            float(self.by_row(coefficients).sum()),
            (successes * q - failures * p) @ predictors,
            -weighted_square(predictors, (successes + failures) * p * q),
            weighted_square(predictors, successes * q**2 + failures * p**2),
        )


class _Part(NamedTuple):
    """A cluster of items, tabulated on its grid. The shared factors' nodes vary slowest."""

    span: slice  #: its coefficients among all
    intercepts: Floats  #: (logit,)
    logits: Floats  #: (logit, node)
    log_prior: Floats  #: (1, node): of its own factors
    curves: quadrature.Curves
    table: Tabulated


class MarginalLikelihood:
    """The likelihood of one group's responses, with the abilities integrated out.

    Its coefficients are each logit's intercept and slopes on *independent* factors of variance 1.
    A mean ``m`` adds ``m @ z - m @ m / 2`` to a person's log density. So in each cluster a
    covariate is one more logit, without terms: its regression is the slopes, its value the weight.

    Attributes
    ----------
    dimensions : those of its largest grid.
    row, feature : (coefficient,) each one's logit or covariate, and 0 or 1 + its factor.
    shares : (coefficient,) the part of that number which it is.
    """

    def __init__(self, design: Design) -> None:
        self._spec, self._patterns = design.spec, Patterns(design)
        self._clusters = clusters = find_clusters(design.spec)
        self.dimensions, terms = clusters.dimensions, self._patterns.terms
        values, examples = design.responses.covariates, self._patterns.examples
        self._covariates = np.zeros((len(examples), 0)) if values is None else values[examples]
        extra = self._covariates.shape[1]
        self._terms = [
            terms_of(design.spec.select(own) if len(clusters.items) > 1 else design.spec, extra)
            for own in clusters.items
        ]
        self._own = [np.flatnonzero(np.isin(terms.logit_item, own)) for own in clusters.items]
        self._columns = [np.flatnonzero(np.isin(terms.term_item, own)) for own in clusters.items]
        cells = [
            np.meshgrid(
                np.r_[own, terms.n_logits + np.arange(extra)],
                np.r_[0, 1 + clusters.shared, 1 + factors],
            )
            for own, factors in zip(self._own, clusters.factors, strict=True)
        ]
        self.row, self.feature = np.hstack([np.reshape(pair, (2, -1)) for pair in cells])
        self._ends = np.cumsum([0] + [pair[0].size for pair in cells])
        # The clusters take equal shares of the regression on a factor that they share.
        self._regressors = np.flatnonzero((self.row >= terms.n_logits) & (self.feature > 0))
        self.shares = np.ones(len(self.row))
        shared = np.isin(self.feature[self._regressors], 1 + clusters.shared)
        self.shares[self._regressors[shared]] /= len(cells)

    def derivatives(self, coefficients: Floats, tolerance: float) -> Derivatives:
        """Evaluate the log likelihood, which is minus infinity if intercepts are out of order."""
        patterns, n_logits = self._patterns, self._patterns.terms.n_logits
        value, gradient = 0.0, np.zeros(len(coefficients))
        moments, cross_product = np.zeros((2, len(gradient), len(gradient)))
        rows = np.zeros((n_logits + self._covariates.shape[1], 1 + self._spec.n_factors))
        rows[self.row, self.feature] = coefficients / self.shares
        if not patterns.terms.allows(rows[:, 0]):
            return Derivatives(-np.inf, gradient, moments, cross_product)
        means = self._covariates @ rows[n_logits:, 1:]
        shared_log_prior, parts, accuracy = self._tabulate(
            coefficients, rows[:n_logits, 1:], means, tolerance
        )
        # The derivatives of m @ m / 2, which does not vary over the posterior.
        own = self._regressors
        columns, factor = self._covariates[:, self.row[own] - n_logits], self.feature[own] - 1
        pulls, mixed = columns * means[:, factor], np.zeros((len(gradient), len(own)))
        expected: list[Floats] = [np.zeros(part.curves.values.shape) for part in parts]
        n_nodes = sum(len(part.curves.nodes) for part in parts)
        for block in patterns.blocks(n_nodes + patterns.width, _BLOCK_SIZE):
            logs, scores, moment = _integrate(self._split(block), shared_log_prior, parts, expected)
            value += float(block.weights @ (logs - np.sum(means[block.rows] ** 2, axis=1) / 2))
            gradient += block.weights @ scores
            moments += moment
            cross_product += weighted_square(scores, block.weights)
            mixed += scores.T @ (block.weights[:, None] * pulls[block.rows])
        for part, counts in zip(parts, expected, strict=True):
            moments[part.span, part.span] += expected_curvature(part.logits, counts, part.table)
        hessian, square = moments - cross_product, np.ix_(own, own)
        gradient[own] -= patterns.weights @ pulls
        hessian[square] -= weighted_square(columns, patterns.weights) * (factor[:, None] == factor)
        cross_product[:, own] -= mixed
        cross_product[own] -= mixed.T
        cross_product[square] += weighted_square(pulls, patterns.weights)
        return Derivatives(value, gradient, hessian, cross_product, accuracy)

    def _split(self, block: Block) -> list[Block]:
        """Keep each cluster's share of the responses, and add the covariates."""
        blocks = [block]
        if len(self._terms) > 1:
            blocks = [
                block._replace(linear=block.linear[:, logits], counts=block.counts[:, columns])
                for logits, columns in zip(self._own, self._columns, strict=True)
            ]
        if (covariates := self._covariates[block.rows]).size:
            return [own._replace(linear=side_by_side([own.linear, covariates])) for own in blocks]
        return blocks

    def _tabulate(
        self, coefficients: Floats, slopes: Floats, means: Floats, tolerance: float
    ) -> tuple[Floats, list[_Part], float]:
        """Return the shared nodes' log weights, the clusters on their grids, and the accuracy."""

        def radius(factors: Ints) -> float:
            farthest = np.sum(means[:, factors] ** 2, axis=1).max()
            return quadrature.grid_radius(tolerance) + float(np.sqrt(farthest))

        shared = self._clusters.shared
        wanted = quadrature.grid_spacing(
            self._patterns, quadrature.steepness(self._spec, slopes), tolerance
        )
        grids = [np.r_[shared, factors] for factors in self._clusters.factors]
        widening = max(quadrature.widening(wanted[factors], radius(factors)) for factors in grids)
        spacing = _RUNG ** np.round(np.log(widening * wanted) / np.log(_RUNG))
        outer = quadrature.grid_nodes(spacing[shared], radius(shared))
        parts = []
        for k, (terms, factors) in enumerate(zip(self._terms, self._clusters.factors, strict=True)):
            span = slice(self._ends[k], self._ends[k + 1])
            rows = coefficients[span].reshape(-1, terms.n_logits).T
            inner = quadrature.grid_nodes(spacing[factors], radius(factors))
            nodes = np.hstack([outer.repeat(len(inner), axis=0), np.tile(inner, (len(outer), 1))])
            log_prior = np.tile(_log_weights(inner), (1, len(outer)))
            logits = rows[:, :1] + rows[:, 1:] @ nodes.T
            curves = quadrature.Curves(rows[:, 1:], nodes, terms.values(logits))
            table = Tabulated(terms, np.c_[np.ones(len(nodes)), nodes], terms.gradients(logits))
            parts.append(_Part(span, rows[:, 0], logits, log_prior, curves, table))
        return _log_weights(outer), parts, tolerance ** (1 / widening**2)


def _log_weights(nodes: Floats) -> Floats:
    """Return a lattice's standard normal log weights, which sum to one."""
    logs = -0.5 * np.sum(nodes**2, axis=1)
    return logs - np.log(np.exp(logs).sum())


def _integrate(
    blocks: list[Block], shared_log_prior: Floats, parts: list[_Part], expected: list[Floats]
) -> tuple[Floats, Table, Floats]:
    """Return the patterns' log likelihoods, scores and `second_moments`; add to `expected`."""
    n_shared, weights = len(shared_log_prior), blocks[0].weights
    log_shared, constant, posteriors = shared_log_prior, 0.0, []
    for own, part in zip(blocks, parts, strict=True):
        joint = quadrature.log_joint(own, part.curves, np.ones((len(weights), 1)), part.log_prior)
        given_shared, log_total = quadrature.normalize(joint.reshape(len(weights), n_shared, -1))
        posteriors.append(given_shared)
        log_shared = log_shared + log_total
        constant = constant + own.linear @ part.intercepts
    shared, logs = quadrature.normalize(log_shared)
    moments = np.zeros((parts[-1].span.stop,) * 2)
    scores = 0.0
    # Given the shared factors, clusters are independent: their scores' means just multiply.
    for node in range(n_shared):
        tables = []
        for own, part, posterior in zip(blocks, parts, posteriors, strict=True):
            nodes = slice(node * posterior.shape[2], (node + 1) * posterior.shape[2])
            terms, features, gradients = part.table
            table = Tabulated(terms, features[nodes], gradients[:, nodes])
            tables.append(mean_scores(own, posterior[:, node], table))
        given_node = side_by_side(tables)
        scores = given_node * shared[:, node, None] + scores
        if len(parts) > 1:
            moments += weighted_square(given_node, weights * shared[:, node])
    for own, part, posterior, total in zip(blocks, parts, posteriors, expected, strict=True):
        if n_shared > 1:
            posterior *= shared[:, :, None]
        flat = posterior.reshape(len(logs), -1)
        moments[part.span, part.span], counts = second_moments(own, flat, part.table)
        total += counts
    return logs + constant, scores, moments
