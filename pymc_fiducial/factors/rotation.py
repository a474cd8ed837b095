"""Rotating many loading matrices at once, by gradient projection (Jennrich 2001, 2002).

A rotation is a matrix ``T`` with columns of unit length. It turns uncorrelated abilities ``z``
into ``z T`` and loadings ``A`` into ``A inv(T)'``, and the new factors correlate by ``T' T``.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy

from pymc_fiducial.array_types import Bools, Floats, Ints
from pymc_fiducial.model.parameters import Parameters

_TOLERANCE = 1e-5  #: on the length of the projected gradient
_MOST_ITERATIONS = 500
_LONGEST_MOVE = 0.3  #: in radians, roughly; a longer one could leap to another minimum
_BATCH = 2**16  #: loadings handled together, so that the temporaries stay in the processor's cache
_STARTS, _CONSENSUS_ROUNDS = 100, 3
#: Debiasing leaves each direction this share of its variance, so that no two factors coincide.
_LEAST_VARIANCE = 0.1

#: Maps (matrix, factor, item) loadings to each matrix's criterion and its gradient.
type Objective = Callable[[Floats], tuple[Floats, Floats]]


class Criterion(NamedTuple):
    """What a rotation minimizes, and over which matrices."""

    objective: Objective
    oblique: bool
    target: Floats | None = None  #: (item, factor), NaN where unspecified; it names the factors


def crawford_ferguson(kappa: float) -> Objective:
    """Penalize items on several factors by ``1 - kappa`` and factors with many items by `kappa`."""

    def objective(loadings: Floats) -> tuple[Floats, Floats]:
        squares = loadings**2
        others = (1 - kappa) * squares.sum(axis=1, keepdims=True) - squares
        others += kappa * squares.sum(axis=2, keepdims=True)
        return _inner(squares, others) / 4, loadings * others

    return objective


def geomin(epsilon: float) -> Objective:
    """Sum over items the geometric mean of the squared loadings, each raised by `epsilon`."""

    def objective(loadings: Floats) -> tuple[Floats, Floats]:
        n_factors = loadings.shape[1]
        squares = loadings**2 + epsilon
        means = squares.prod(axis=1, keepdims=True) ** (1 / n_factors)
        return means.sum(axis=(1, 2)), loadings / squares * (2 / n_factors * means)

    return objective


def distance_to(target: Floats) -> Objective:
    """Sum squared differences from the entries of an (item, factor) target that are not NaN."""
    specified, values = ~np.isnan(target.T), np.nan_to_num(target.T)

    def objective(loadings: Floats) -> tuple[Floats, Floats]:
        difference = (loadings - values) * specified
        return _inner(difference, difference), 2 * difference

    return objective


def rotate_loadings(loadings: Floats, matrix: Floats) -> Floats:
    """Apply rotations to (..., item, factor) loadings or slopes."""
    return loadings @ np.linalg.inv(matrix).mT


def rotate_parameters(parameters: Parameters, matrix: Floats) -> Parameters:
    """Rotate slopes, correlations and abilities together, keeping every logit."""
    return parameters.transform(matrix, np.linalg.inv(matrix))


def best_rotation(loadings: Floats, criterion: Criterion) -> Floats:
    """Return the best rotation of one (item, factor) matrix from many starts.

    Factors come in order of decreasing sum of squared loadings and each has a positive sum,
    unless a target settles its place or sign.
    """
    n_factors = loadings.shape[1]
    noise = np.random.default_rng(0).normal(size=(_STARTS, n_factors, n_factors))
    copies = np.broadcast_to(loadings, (_STARTS, *loadings.shape))
    matrices, values, _ = minimize(copies, nearest_orthogonal(noise), criterion)
    matrix = matrices[values.argmin()]
    rotated = rotate_loadings(loadings, matrix)
    matrix = matrix * np.where((rotated.sum(axis=0) < 0) & _reflectable(criterion), -1, 1)
    if criterion.target is None:
        matrix = matrix[:, np.argsort(-np.sum(rotated**2, axis=0))]
    return matrix


def rotate_draws(
    loadings: Floats, criterion: Criterion, debias: bool = False
) -> tuple[Floats, Bools]:
    """Rotate (draw, item, factor) loadings of uncorrelated factors, with the same labels in all.

    Noise in the loadings pushes oblique axes apart, once in the estimate and again in each draw.
    A draw that is projected on the span of the mean keeps only the estimate's share. With
    `debias`, the factors' correlations are carried on from the draw's, past its projection's and
    as far again, to where there would be no noise.

    Returns
    -------
    matrices : (draw, factor, factor)
    converged : (draw,)
    """
    turns, centre = consensus(loadings)
    start = best_rotation(centre, criterion)
    matrices, _, converged = minimize(loadings, turns @ start, criterion)
    matrices = relabel(loadings, matrices, rotate_loadings(centre, start), criterion)
    if debias and criterion.oblique:
        projected = centre @ (np.linalg.pinv(centre) @ loadings)
        nearer = minimize(projected, matrices, criterion)[0]
        nearer = relabel(projected, nearer, rotate_loadings(projected, matrices), criterion)
        matrices = _correlate(matrices, 2 * nearer.mT @ nearer - matrices.mT @ matrices)
    return matrices, converged


def _correlate(matrices: Floats, correlations: Floats) -> Floats:
    """Open or close the axes of rotations until they have these correlations, where they can."""
    inverse = np.linalg.inv(matrices)
    values, vectors = np.linalg.eigh(inverse.mT @ correlations @ inverse)
    closed = np.sqrt(np.maximum(values, _LEAST_VARIANCE))[..., None] * (vectors.mT @ matrices)
    closed /= np.linalg.norm(closed, axis=1, keepdims=True)
    return nearest_orthogonal(matrices @ closed.mT) @ closed


def consensus(loadings: Floats) -> tuple[Floats, Floats]:
    """Turn (draw, item, factor) loadings toward their own mean, which lies on principal axes.

    Returns the orthogonal matrices and the mean of the turned draws.
    """
    # Unlike the mean of the draws as they come, this start does not depend on their orientation.
    sample = loadings[:: max(1, len(loadings) // 250)]
    n_factors = loadings.shape[-1]
    vectors, values, _ = np.linalg.svd(np.hstack(list(sample)), full_matrices=False)
    centre = vectors[:, :n_factors] * values[:n_factors]
    for _ in range(_CONSENSUS_ROUNDS):
        centre = np.mean(sample @ nearest_orthogonal(sample.mT @ centre), axis=0)
    turns = nearest_orthogonal(loadings.mT @ centre)
    centre = np.mean(loadings @ turns, axis=0)
    axes = np.linalg.svd(centre, full_matrices=False).Vh.T
    axes = axes * np.where((centre @ axes).sum(axis=0) < 0, -1, 1)
    return turns @ axes, centre @ axes


def nearest_orthogonal(matrices: Floats) -> Floats:
    """Return the orthogonal factor of each matrix's polar decomposition."""
    left, _, right = np.linalg.svd(matrices)
    return left @ right


def minimize(
    loadings: Floats, starts: Floats, criterion: Criterion
) -> tuple[Floats, Floats, Bools]:
    """Descend from each start to a local minimum, with Barzilai and Borwein's step lengths.

    Returns the rotations, their values of the criterion, and whether each converged.
    """
    size = max(1, _BATCH // loadings[0].size)
    transposed = np.ascontiguousarray(loadings.mT)

    def evaluate(which: Ints, matrices: Floats) -> list[Floats]:
        parts = [
            _evaluate(transposed[which[i : i + size]], matrices[i : i + size], criterion)
            for i in range(0, len(which), size)
        ]
        return [np.concatenate(part) for part in zip(*parts, strict=True)]

    matrices = starts.copy()
    values, gradients = evaluate(np.arange(len(starts)), matrices)
    ceilings, steps = values.copy(), np.ones(len(values))
    for _ in range(_MOST_ITERATIONS):
        lengths = np.sqrt(_inner(gradients, gradients))
        (active,) = np.nonzero(lengths > _TOLERANCE)
        if not len(active):
            break
        step = np.minimum(steps[active], _LONGEST_MOVE / lengths[active])
        trial = _project(matrices[active] - step[:, None, None] * gradients[active], criterion)
        value, gradient = evaluate(active, trial)
        # These steps need room to go uphill, so they must only beat a mean of recent values.
        better = value <= ceilings[active] - 1e-4 * step * lengths[active] ** 2
        moved, changed = trial - matrices[active], gradient - gradients[active]
        secant = np.abs(_inner(moved, changed)) / (_inner(changed, changed) + 1e-300)
        steps[active] = np.where(better, secant, step / 4)
        kept = active[better]
        matrices[kept], values[kept] = trial[better], value[better]
        gradients[kept] = gradient[better]
        ceilings[kept] = 0.8 * ceilings[kept] + 0.2 * values[kept]
    return matrices, values, _inner(gradients, gradients) <= _TOLERANCE**2


def _evaluate(loadings: Floats, matrices: Floats, criterion: Criterion) -> tuple[Floats, Floats]:
    """Return the criterion of (matrix, factor, item) loadings, and its projected gradient."""
    inverse = np.linalg.inv(matrices) if criterion.oblique else matrices.mT
    rotated = inverse @ loadings
    values, gradient = criterion.objective(rotated)
    products = gradient @ rotated.mT
    if not criterion.oblique:
        return values, matrices @ (products.mT - products) / 2
    full = -inverse.mT @ products
    return values, full - matrices * np.sum(matrices * full, axis=1, keepdims=True)


def _project(matrices: Floats, criterion: Criterion) -> Floats:
    if criterion.oblique:
        return matrices / np.linalg.norm(matrices, axis=1, keepdims=True)
    return nearest_orthogonal(matrices)


def relabel(loadings: Floats, matrices: Floats, reference: Floats, criterion: Criterion) -> Floats:
    """Undo any exchange or reflection of factors that happened on the way to a minimum."""
    overlap = reference.mT @ rotate_loadings(loadings, matrices)
    if criterion.target is None:
        in_place = np.abs(overlap).argmax(axis=2) == np.arange(reference.shape[-1])
        for draw in np.flatnonzero(~in_place.all(axis=1)):
            _, order = scipy.optimize.linear_sum_assignment(-np.abs(overlap[draw]))
            matrices[draw], overlap[draw] = matrices[draw][:, order], overlap[draw][:, order]
    reflected = (np.diagonal(overlap, axis1=1, axis2=2) < 0) & _reflectable(criterion)
    return matrices * np.where(reflected, -1, 1)[:, None, :]


def _reflectable(criterion: Criterion) -> Bools:
    """Tell which factors can change sign without changing the criterion."""
    if criterion.target is None:
        return np.array(True)
    return ~np.nan_to_num(criterion.target).any(axis=0)


def _inner(first: Floats, second: Floats) -> Floats:
    return np.einsum("nij,nij->n", first, second)
