"""Log likelihoods with their exact first and second derivatives.

Both kinds are functions of `coefficients`: the numbers that enter the logits linearly.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse, special

from pymc_fiducial.array_types import Floats, Ints
from pymc_fiducial.marginal import quadrature as marginal
from pymc_fiducial.marginal.patterns import Block, Patterns, Table
from pymc_fiducial.ml.clusters import find_clusters
from pymc_fiducial.ml.moments import (
    mean_scores,
    second_moments,
    side_by_side,
    weighted_square,
)
from pymc_fiducial.model.design import Design
from pymc_fiducial.model.parameters import Parameters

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
        assert design.predictors is not None
        self._predictors = design.predictors
        self._offset = 0.0 if design.offset is None else design.offset
        self._successes = np.bincount(design.person, design.response, design.n_persons)
        self._failures = np.bincount(design.person, minlength=design.n_persons) - self._successes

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

    boundaries: Ints
    span: slice  #: its coefficients among all
    curves: marginal.Curves
    terms: Floats  #: (node, 1 + factor)
    success: Floats  #: (boundary, node)


class MarginalLikelihood:
    """The likelihood of an item response model, with the abilities integrated out.

    Its coefficients are each boundary's intercept and slopes on *independent* factors.
    """

    def __init__(self, design: Design) -> None:
        self._clusters = find_clusters(design)
        self._patterns = Patterns(design)
        self._n_factors = design.n_factors
        self.dimensions = self._clusters.dimensions
        item = self._patterns.item
        self._boundaries = [np.flatnonzero(np.isin(item, own)) for own in self._clusters.items]
        cells = [
            np.meshgrid(boundaries, np.r_[0, 1 + self._clusters.shared, 1 + factors])
            for boundaries, factors in zip(self._boundaries, self._clusters.factors, strict=True)
        ]
        self._boundary, self._term = np.hstack([np.reshape(pair, (2, -1)) for pair in cells])
        self._ends = np.cumsum([0] + [pair[0].size for pair in cells])
        # A middle category lies between a boundary and the next one of the same item.
        self._middle = np.flatnonzero(item[:-1] == item[1:])
        intercept = np.flatnonzero(self._term == 0)[np.argsort(self._boundary[self._term == 0])]
        unit = sparse.eye_array(len(self._term), format="csr")
        self._to_gaps = unit[intercept[self._middle]] - unit[intercept[self._middle + 1]]

    def coefficients(self, parameters: Parameters) -> Floats:
        """Return the (..., coefficient) argument of `derivatives`, for independent factors."""
        intercepts = parameters.intercepts[..., self._patterns.thresholds, None]
        table = np.concatenate([intercepts, parameters.slopes[..., self._patterns.item, :]], -1)
        return table[..., self._boundary, self._term]

    def derivatives(self, coefficients: Floats, tolerance: float) -> Derivatives:
        """Evaluate the log likelihood, which is minus infinity if intercepts are out of order."""
        size = len(coefficients)
        value, gradient = 0.0, np.zeros(size)
        moments, squares, cross_product = np.zeros((3, size, size))
        gaps = self._to_gaps @ coefficients
        if (gaps <= 0).any():
            return Derivatives(-np.inf, gradient, moments, cross_product)
        shared_log_prior, parts, accuracy = self._tabulate(coefficients, tolerance)
        n_nodes = sum(len(part.terms) for part in parts)
        for block in self._patterns.blocks(n_nodes + self._patterns.width, _BLOCK_SIZE):
            logs, scores, moment = _integrate(block, shared_log_prior, parts)
            square = weighted_square(scores, block.weights)
            value += float(block.weights @ logs)
            moments += moment
            squares += square
            if len(gaps):
                middle = block.trials[:, self._middle] * block.trials[:, self._middle + 1]
                counts, rates = block.weights @ middle, np.exp(-gaps) / -np.expm1(-gaps)
                value += float(counts @ np.log(-np.expm1(-gaps)))
                curvature = self._to_gaps.T * (counts * rates * (1 + rates))
                moments -= (curvature @ self._to_gaps).toarray()
                scores = scores + (middle * rates) @ self._to_gaps
                square = weighted_square(scores, block.weights)
            gradient += block.weights @ scores
            cross_product += square
        return Derivatives(value, gradient, moments - squares, cross_product, accuracy)

    def _tabulate(
        self, coefficients: Floats, tolerance: float
    ) -> tuple[Floats, list[_Part], float]:
        """Return the shared nodes' log weights, the clusters on their grids, and the accuracy."""
        table = np.zeros((len(self._patterns.item), 1 + self._n_factors))
        table[self._boundary, self._term] = coefficients
        intercepts, slopes = table[:, 0], table[:, 1:]
        shared, radius = self._clusters.shared, marginal.grid_radius(tolerance)
        wanted = marginal.grid_spacing(self._patterns, slopes, tolerance)
        grids = [np.r_[shared, factors] for factors in self._clusters.factors]
        widening = max(marginal.widening(wanted[factors], radius) for factors in grids)
        spacing = _RUNG ** np.round(np.log(widening * wanted) / np.log(_RUNG))
        outer = marginal.grid_nodes(spacing[shared], radius)
        parts = []
        for k, (boundaries, factors) in enumerate(zip(self._boundaries, grids, strict=True)):
            inner = marginal.grid_nodes(spacing[factors[len(shared) :]], radius)
            nodes = np.hstack([outer.repeat(len(inner), axis=0), np.tile(inner, (len(outer), 1))])
            log_prior = np.tile(marginal.normal_log_weights(inner), len(outer))
            own_slopes = slopes[np.ix_(boundaries, factors)]
            curves = marginal.tabulate(intercepts[boundaries], own_slopes, nodes, log_prior)
            terms = np.column_stack([np.ones(len(nodes)), nodes])
            span = slice(self._ends[k], self._ends[k + 1])
            parts.append(_Part(boundaries, span, curves, terms, -np.expm1(curves.log_failure)))
        return marginal.normal_log_weights(outer), parts, tolerance ** (1 / widening**2)


def _integrate(
    block: Block, shared_log_prior: Floats, parts: list[_Part]
) -> tuple[Floats, Table, Floats]:
    """Return the patterns' log likelihoods and scores, and the sum of `second_moments`.

    The factors of middle categories are left out.
    """
    n_shared = len(shared_log_prior)
    blocks = [block.columns(part.boundaries) if len(parts) > 1 else block for part in parts]
    log_shared, constant, posteriors = shared_log_prior, 0.0, []
    for own, part in zip(blocks, parts, strict=True):
        joint = marginal.log_joint(own, part.curves).reshape(len(block.weights), n_shared, -1)
        given_shared, log_total = marginal.normalize(joint)
        posteriors.append(given_shared)
        log_shared = log_shared + log_total
        constant = constant + own.successes @ part.curves.intercepts
    shared, logs = marginal.normalize(log_shared)
    moments = np.zeros((parts[-1].span.stop,) * 2)
    scores = 0.0
    # Given the shared factors, clusters are independent: their scores' means just multiply.
    for node in range(n_shared):
        tables = []
        for own, part, posterior in zip(blocks, parts, posteriors, strict=True):
            nodes = slice(node * posterior.shape[2], (node + 1) * posterior.shape[2])
            terms, success = part.terms[nodes], part.success[:, nodes]
            tables.append(mean_scores(own, posterior[:, node], terms, success))
        given_node = side_by_side(tables)
        scores = given_node * shared[:, node, None] + scores
        if len(parts) > 1:
            moments += weighted_square(given_node, block.weights * shared[:, node])
    for own, part, posterior in zip(blocks, parts, posteriors, strict=True):
        if n_shared > 1:
            posterior *= shared[:, :, None]
        flat = posterior.reshape(len(logs), -1)
        moments[part.span, part.span] = second_moments(own, flat, part.terms, part.success)
    return logs + constant, scores, moments
