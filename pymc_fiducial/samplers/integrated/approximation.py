"""A normal approximation to a law, from its log density and gradient at chosen points."""

from collections.abc import Callable

import numpy as np
from scipy import linalg, optimize, special

from pymc_fiducial.array_types import Floats, Ints

#: Gives the log densities and gradients at (point, coordinate) points.
type Probe = Callable[[Floats], tuple[Floats, Floats]]
#: Multiplies (vector, coordinate) vectors, of about a spread, by minus the second derivatives.
type Product = Callable[[Floats], Floats]

_DIFFERENCE = 0.2  # a step, in spreads
_REPEATS = 8  # of random signs; the other items then blur an item's own curvature by 3%
_BLOCK, _DEPTH = 4, 6  # vectors that search for what joins the items, and their iterations
_PROFILE = np.array([-4, -2, 0, 2, 4])  # spreads from the mode


def find_mode(probe: Probe, start: Floats, root: Floats) -> Floats:
    """Climb from a start, given a rough covariance's `root`."""
    height = probe(start[None])[0][0]

    def objective(step: Floats) -> tuple[float, Floats]:
        density, gradient = probe((start + root @ step)[None])
        return min(height - density[0], 1e3), -gradient[0] @ root

    options = {"gtol": 0.05, "maxfun": 60}
    found = optimize.minimize(
        objective, np.zeros(root.shape[1]), jac=True, method="L-BFGS-B", options=options
    )
    return start + root @ found.x if found.fun < 0 else start


def differences(probe: Probe, point: Floats, central: bool) -> Product:
    """Return the curvature at a point, as differences of the gradient give it."""
    here = probe(point[None])[1]

    def times(vectors: Floats) -> Floats:
        steps = _DIFFERENCE * vectors
        behind = probe(point - steps)[1] if central else here
        return (behind - probe(point + steps)[1]) / (_DIFFERENCE * (1 + central))

    return times


def covariance_root(times: Product, scale: Floats, blocks: Ints, flattest: float) -> Floats:
    """Return the Cholesky factor of the inverse curvature, given rough spreads in `scale`.

    `blocks` numbers the runs of coordinates that belong together. With many runs, their own
    curvatures and a few directions that join them take far fewer gradients than all entries.
    """
    places = np.arange(len(blocks)) - np.searchsorted(blocks, blocks)
    if len(scale) < 2 * (_REPEATS * (places.max() + 1) + _BLOCK * _DEPTH):
        return _inverse_root(times(np.diag(scale)) / scale[:, None], flattest)
    rng = np.random.default_rng(0)
    signs = np.tile(places == np.c_[: places.max() + 1], (_REPEATS, 1))
    signs = signs * rng.choice([-1, 1], signs.shape)
    own = (signs / scale).T @ times(signs * scale) / _REPEATS
    root = _inverse_root(own * (blocks == blocks[:, None]), flattest)

    # Whitened by that, the curvature is the identity plus a rest of low rank (block Lanczos).
    axes, rests = np.empty((2, 0, len(scale)))
    latest = rng.normal(size=(_BLOCK, len(scale)))
    for _ in range(_DEPTH):
        axes = np.vstack([axes, np.linalg.qr(np.vstack([axes, latest]).T).Q.T[len(axes) :]])
        latest = times(axes[-_BLOCK:] @ root.T / _DIFFERENCE) @ root * _DIFFERENCE - axes[-_BLOCK:]
        rests = np.vstack([rests, latest])
    whitened = np.eye(len(scale)) + axes.T @ (2 * rests - rests @ axes.T @ axes)
    inverse = linalg.solve_triangular(root, np.eye(len(scale)), lower=True)
    return _inverse_root(inverse.T @ whitened @ inverse, flattest)


def _inverse_root(curvature: Floats, flattest: float) -> Floats:
    values, vectors = np.linalg.eigh((curvature + curvature.T) / 2)
    return np.linalg.cholesky(vectors / np.maximum(np.abs(values), flattest) @ vectors.T)


def widen(probe: Probe, mode: Floats, root: Floats, ridges: Ints) -> tuple[Floats, Floats]:
    """Return a mean and a root that allow for the skewed laws of the coordinates in `ridges`."""
    lines = root[ridges] / np.linalg.norm(root[ridges], axis=1, keepdims=True) @ root.T
    shares = special.softmax([probe(mode + x * lines)[0] for x in _PROFILE], axis=0)
    means = _PROFILE @ shares
    # A ridge bends away from a line, which so shows about the root of how much wider it is.
    variances = np.maximum(_PROFILE**2 @ shares - means**2, 1) ** 2
    return mode + means @ lines, np.linalg.cholesky(
        root @ root.T + lines.T * (variances - 1) @ lines
    )
