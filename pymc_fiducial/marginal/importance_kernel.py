"""Importance sampling of abilities from sixteen posteriors at a time, one in each lane.

Abilities are independent standard normals here, and a person's likelihood is a product of
logistic functions of *terms*, each an intercept and slopes with the sign of the response.
"""

import math
from typing import NamedTuple

import numpy as np

from pymc_fiducial.compiled.lanes import Lanes, as_lanes, broadcast, exp, largest, log
from pymc_fiducial.compiled.matrices import cholesky, copy, solve_lower, solve_upper
from pymc_fiducial.compiled.options import kernel

_MOST_STEPS = 40
_NEAR_ENOUGH = 0.2  # standard deviations


class Answers(NamedTuple):
    """Which terms make up each response pattern."""

    starts: np.ndarray  #: (pattern + 1,) positions in `terms`
    terms: np.ndarray  #: (entry,)
    point_sets: np.ndarray  #: (pattern,): the set of points for its first batch; others follow


class Batches(NamedTuple):
    """The numbers that differ from lane to lane, such as draws of the item parameters."""

    terms: np.ndarray  #: (batch, term, factor + 1), the intercept last
    roots: np.ndarray  #: (batch, factor, factor): takes independent abilities to correlated ones
    points: np.ndarray  #: (set, point, factor), standard normal


class Workspace(NamedTuple):
    """Scratch lanes."""

    vectors: np.ndarray  #: (3, factor)
    matrices: np.ndarray  #: (2, factor, factor)


class Sample(NamedTuple):
    """The output, in lanes."""

    abilities: np.ndarray  #: (pattern, factor, batch, point)
    log_weights: np.ndarray  #: (pattern, batch, point), plus a constant for each batch and lane


@kernel
def sample_abilities(answers: Answers, batches: Batches, work: Workspace, sample: Sample) -> None:
    """Move the standard points onto a normal approximation of each posterior, and weigh them."""
    terms, roots = as_lanes(batches.terms), as_lanes(batches.roots)
    points, vectors = as_lanes(batches.points), as_lanes(work.vectors)
    abilities, log_weights = as_lanes(sample.abilities), as_lanes(sample.log_weights)
    matrices = as_lanes(work.matrices)
    mean, point, factor = vectors[0], vectors[1], matrices[0]
    n_factors = len(mean)
    # A proposal a little wider than the approximation covers a skewed posterior's long side.
    widening = 1 + 0.4 / math.sqrt(n_factors)
    for pattern in range(len(answers.starts) - 1):
        own = answers.terms[answers.starts[pattern] : answers.starts[pattern + 1]]
        for d in range(n_factors):
            mean[d] = broadcast(0.0)
        _set_identity(factor)
        for batch in range(len(terms)):
            # Later batches start from the one before, whose covariance is already near.
            for step in range(_MOST_STEPS):
                distance = _improve(terms[batch], own, vectors, matrices)
                if distance < _NEAR_ENOUGH and step >= (1 if batch else 3):
                    break
            for k in range(points.shape[1]):
                standard = points[answers.point_sets[pattern] + batch, k]
                copy(standard, point)
                solve_upper(factor, point, n_factors)
                for d in range(n_factors):
                    point[d] = mean[d] + widening * point[d]
                log_joint = _log_joint(terms[batch], own, point)
                log_weights[pattern, batch, k] = log_joint + 0.5 * _dot(standard, standard)
                for d in range(n_factors):
                    abilities[pattern, d, batch, k] = _dot(roots[batch, d], point)


@kernel
def _improve(terms: Lanes, own: np.ndarray, vectors: Lanes, matrices: Lanes) -> float:
    """Take a damped Newton step for the mean and renew the precision's Cholesky factor.

    Each logistic function is averaged, as if a probit, over the current normal law. Laplace's
    approximation would see the curvature at one point only, which misleads for steep items.
    Returns the length of the longest full step, in standard deviations.
    """
    mean, gradient, solved = vectors[0], vectors[1], vectors[2]
    factor, precision = matrices[0], matrices[1]
    n_factors = len(mean)
    _set_identity(precision)
    for d in range(n_factors):
        gradient[d] = -mean[d]
    for index in own:
        term = terms[index]
        copy(term[:n_factors], solved)
        solve_lower(factor, solved, n_factors)
        shrink = 1.0 / math.sqrt(1.0 + math.pi / 8 * _dot(solved, solved))
        miss = 1.0 / (1.0 + exp(min(shrink * (term[n_factors] + _dot(term, mean)), 30.0)))
        curvature = shrink * miss * (1.0 - miss)
        for d in range(n_factors):
            gradient[d] += miss * term[d]
            scaled = curvature * term[d]
            for e in range(d + 1):
                precision[d, e] += scaled * term[e]
    cholesky(precision, n_factors)
    for d in range(n_factors):
        copy(precision[d], factor[d])
    solve_lower(factor, gradient, n_factors)
    distance = math.sqrt(_dot(gradient, gradient)) + 1e-3
    solve_upper(factor, gradient, n_factors)
    damping = log(1.0 + distance) / distance
    for d in range(n_factors):
        mean[d] += damping * gradient[d]
    return largest(distance)


@kernel
def _log_joint(terms: Lanes, own: np.ndarray, point: Lanes) -> Lanes:
    value = -0.5 * _dot(point, point)
    product = broadcast(1.0)
    for count in range(len(own)):
        term = terms[own[count]]
        logit = term[len(point)] + _dot(term, point)
        value += min(logit, 0.0)
        product *= 1.0 + exp(-abs(logit))
        if count % 64 == 63:
            value -= log(product)
            product = broadcast(1.0)
    return value - log(product)


@kernel
def _dot(longer: Lanes, vector: Lanes) -> Lanes:
    total = broadcast(0.0)
    for d in range(len(vector)):
        total += longer[d] * vector[d]
    return total


@kernel
def _set_identity(matrix: Lanes) -> None:
    for d in range(len(matrix)):
        for e in range(d + 1):
            matrix[d, e] = broadcast(1.0 if d == e else 0.0)
