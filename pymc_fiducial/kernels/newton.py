"""The Newton proposal, for one point in scalars or for sixteen in lanes.

With gradient ``g`` and curvature ``H``, a step is normal with mean ``drift * inv(H) g`` and
covariance ``spread**2 * inv(H)``. For a persistence ``p``, ``drift = 1 - p`` and
``spread**2 = 1 - p**2`` leave a normal target unchanged; no drift is a random walk.
"""

import math
from typing import Any

from numpy import ndarray

from pymc_fiducial.kernels.compiled import kernel


@kernel
def cholesky(matrix: ndarray, size: int) -> Any:
    """Factor the lower triangle in place, and return the factor's log determinant."""
    log_determinant = 0.0 * matrix[0, 0]
    for a in range(size):
        for b in range(a + 1):
            rest = matrix[a, b]
            for c in range(b):
                rest -= matrix[a, c] * matrix[b, c]
            matrix[a, b] = rest / matrix[b, b] if b < a else math.sqrt(max(rest, 1e-30))
        log_determinant += math.log(matrix[a, a])
    return log_determinant


@kernel
def solve_lower(factor: ndarray, vector: ndarray, size: int) -> None:
    """Divide a vector by a lower triangular factor, in place."""
    for a in range(size):
        rest = vector[a]
        for b in range(a):
            rest -= factor[a, b] * vector[b]
        vector[a] = rest / factor[a, a]


@kernel
def solve_upper(factor: ndarray, vector: ndarray, size: int) -> None:
    """Divide a vector by the transpose of a lower triangular factor, in place."""
    for a in range(size - 1, -1, -1):
        rest = vector[a]
        for b in range(a + 1, size):
            rest -= factor[b, a] * vector[b]
        vector[a] = rest / factor[a, a]


@kernel
def newton_move(
    gradient: ndarray,
    hessian: ndarray,
    step: ndarray,
    size: int,
    drift: Any,
    spread: Any,
    back: bool,
) -> Any:
    """Return the log density of a proposal, overwriting `gradient` and `hessian`.

    Going forward, `step` holds standard normal noise and becomes the step. Going `back`, from
    the proposed point, the density is that of undoing `step`.
    """
    log_density = cholesky(hessian, size)
    solve_lower(hessian, gradient, size)
    # Far from the mode a full Newton step overshoots, so its length is capped.
    length = 0.0 * log_density
    for a in range(size):
        length += gradient[a] * gradient[a]
    pull = drift * min((math.sqrt(size) + 3.0) / math.sqrt(length), 1.0)

    for a in range(size):
        if back:
            whitened = pull * gradient[a]
            for b in range(a, size):
                whitened += hessian[b, a] * step[b]
            noise = whitened / spread
        else:
            noise = step[a]
            step[a] = pull * gradient[a] + spread * noise
        log_density -= 0.5 * noise * noise
    if not back:
        solve_upper(hessian, step, size)
    return log_density
