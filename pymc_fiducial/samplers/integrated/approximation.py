"""A normal approximation to a law, from its log density and gradient at chosen points."""

from collections.abc import Callable

import numpy as np
from scipy import optimize

from pymc_fiducial.array_types import Floats

#: Gives the log densities and gradients at (point, coordinate) points.
type Probe = Callable[[Floats], tuple[Floats, Floats]]

_DIFFERENCE = 0.2  # a step, in spreads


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


def covariance_root(
    probe: Probe, mode: Floats, scale: Floats, flattest: float, central: bool
) -> Floats:
    """Return the Cholesky factor of the inverse curvature, given rough spreads in `scale`."""
    steps = np.diag(_DIFFERENCE * scale)
    back = steps if central else 0 * steps[:1]
    behind, ahead = (probe(mode + x)[1] for x in (-back, steps))
    curvature = (behind - ahead) / (steps + back).sum(axis=1, keepdims=True)
    values, vectors = np.linalg.eigh((curvature + curvature.T) / 2)
    return np.linalg.cholesky(vectors / np.maximum(np.abs(values), flattest) @ vectors.T)
