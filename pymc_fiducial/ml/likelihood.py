"""Log likelihoods with their first and second derivatives.

Both kinds are functions of `coefficients`: the numbers that enter the logits linearly.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from pymc_fiducial.array_types import Floats
from pymc_fiducial.marginal import quadrature
from pymc_fiducial.marginal.patterns import Block, Patterns, Table
from pymc_fiducial.marginal.terms import Terms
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
from pymc_fiducial.model.parameters import Parameters
from pymc_fiducial.model.population import lattice_log_weights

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

    def __init__(self, design: Design) -> None:
        responses = design.responses
        assert responses.predictors is not None
        self._predictors = responses.predictors
        self._offset = 0.0 if responses.offset is None else responses.offset
        self._successes = np.bincount(responses.person, responses.category, design.n_persons)
        self._failures = np.bincount(responses.person, minlength=design.n_persons) - self._successes

    def coefficients(self, parameters: Parameters) -> Floats:
        """Return the (..., coefficient) argument of `derivatives`."""
        return parameters.coefficients

    def derivatives(self, coefficients: Floats, tolerance: float) -> Derivatives:
        """Evaluate the log likelihood, which needs no quadrature and so no tolerance."""
        predictors, successes, failures = self._predictors, self._successes, self._failures
        logits = self._offset + predictors @ coefficients
        p, q = special.expit(logits), special.expit(-logits)
        return Derivatives(
            float(successes @ special.log_expit(logits) + failures @ special.log_expit(-logits)),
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
    """The likelihood of an item response model, with the abilities integrated out.

    Its coefficients are each logit's intercept and slopes on *independent* factors.
    """

    def __init__(self, design: Design) -> None:
        self._spec, self._patterns = design.spec, Patterns(design)
        self._clusters = clusters = find_clusters(design.spec)
        self.dimensions, terms = clusters.dimensions, self._patterns.terms
        self._terms = [Terms(design.spec.select(own)) for own in clusters.items]
        self._logits = [np.flatnonzero(np.isin(terms.logit_item, own)) for own in clusters.items]
        self._columns = [np.flatnonzero(np.isin(terms.term_item, own)) for own in clusters.items]
        cells = [
            np.meshgrid(logits, np.r_[0, 1 + clusters.shared, 1 + factors])
            for logits, factors in zip(self._logits, clusters.factors, strict=True)
        ]
        self._logit, self._feature = np.hstack([np.reshape(pair, (2, -1)) for pair in cells])
        self._ends = np.cumsum([0] + [pair[0].size for pair in cells])

    def coefficients(self, parameters: Parameters) -> Floats:
        """Return the (..., coefficient) argument of `derivatives`, for independent factors."""
        intercepts = parameters.intercepts[..., self._spec.thresholds, None]
        slopes = parameters.slopes[..., self._patterns.terms.logit_item, :]
        return np.concatenate([intercepts, slopes], axis=-1)[..., self._logit, self._feature]

    def derivatives(self, coefficients: Floats, tolerance: float) -> Derivatives:
        """Evaluate the log likelihood, which is minus infinity if intercepts are out of order."""
        value, gradient = 0.0, np.zeros(len(coefficients))
        moments, cross_product = np.zeros((2, len(gradient), len(gradient)))
        rows = np.zeros((len(self._patterns.terms.logit_item), 1 + self._spec.n_factors))
        rows[self._logit, self._feature] = coefficients
        if not self._patterns.terms.allows(rows[:, 0]):
            return Derivatives(-np.inf, gradient, moments, cross_product)
        shared_log_prior, parts, accuracy = self._tabulate(rows[:, 0], rows[:, 1:], tolerance)
        expected: list[Floats] = [np.zeros(part.curves.values.shape) for part in parts]
        n_nodes = sum(len(part.curves.nodes) for part in parts)
        for block in self._patterns.blocks(n_nodes + self._patterns.width, _BLOCK_SIZE):
            logs, scores, moment = _integrate(self._split(block), shared_log_prior, parts, expected)
            value += float(block.weights @ logs)
            gradient += block.weights @ scores
            moments += moment
            cross_product += weighted_square(scores, block.weights)
        for part, counts in zip(parts, expected, strict=True):
            moments[part.span, part.span] += expected_curvature(part.logits, counts, part.table)
        return Derivatives(value, gradient, moments - cross_product, cross_product, accuracy)

    def _split(self, block: Block) -> list[Block]:
        """Keep each cluster's share of the responses."""
        if len(self._terms) == 1:
            return [block]
        return [
            block._replace(linear=block.linear[:, logits], counts=block.counts[:, columns])
            for logits, columns in zip(self._logits, self._columns, strict=True)
        ]

    def _tabulate(
        self, intercepts: Floats, slopes: Floats, tolerance: float
    ) -> tuple[Floats, list[_Part], float]:
        """Return the shared nodes' log weights, the clusters on their grids, and the accuracy."""
        shared, radius = self._clusters.shared, quadrature.grid_radius(tolerance)
        wanted = quadrature.grid_spacing(self._patterns, slopes, tolerance)
        grids = [np.r_[shared, factors] for factors in self._clusters.factors]
        widening = max(quadrature.widening(wanted[factors], radius) for factors in grids)
        spacing = _RUNG ** np.round(np.log(widening * wanted) / np.log(_RUNG))
        outer = quadrature.grid_nodes(spacing[shared], radius)
        parts = []
        for k, (terms, own, factors) in enumerate(
            zip(self._terms, self._logits, grids, strict=True)
        ):
            inner = quadrature.grid_nodes(spacing[factors[len(shared) :]], radius)
            nodes = np.hstack([outer.repeat(len(inner), axis=0), np.tile(inner, (len(outer), 1))])
            log_prior = np.tile(lattice_log_weights(inner, inner), (1, len(outer)))
            own_slopes = slopes[np.ix_(own, factors)]
            logits = intercepts[own, None] + own_slopes @ nodes.T
            curves = quadrature.Curves(own_slopes, nodes, terms.values(logits))
            table = Tabulated(terms, np.c_[np.ones(len(nodes)), nodes], terms.gradients(logits))
            span = slice(self._ends[k], self._ends[k + 1])
            parts.append(_Part(span, intercepts[own], logits, log_prior, curves, table))
        return lattice_log_weights(outer, outer), parts, tolerance ** (1 / widening**2)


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
