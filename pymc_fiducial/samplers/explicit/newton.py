"""The Newton proposal, for one point in scalars or for sixteen in lanes.

With gradient ``g``, curvature ``H`` and persistence ``p``, a step is normal with mean
``(1 - p) inv(H) g`` and covariance ``(1 - p**2) inv(H)``, which leaves a normal target unchanged.
"""

import math
from typing import Any

from numpy import ndarray

from pymc_fiducial.compiled.matrices import solve_lower, solve_upper
from pymc_fiducial.compiled.options import kernel


@kernel
def newton_move(
    gradient: ndarray,
    factor: ndarray,
    step: ndarray,
    size: int,
    persistence: Any,
    back: bool,
) -> Any:
    """Return the log density of a proposal, less the log determinant of `factor`.

    `factor` is the Cholesky factor of the curvature, and `gradient` is overwritten. Going
    forward, `step` holds standard normal noise and becomes the step. Going `back`, from the
    proposed point, the density is that of undoing `step`.
    """
    solve_lower(factor, gradient, size)
    # Far from the mode a full Newton step overshoots, so its length is capped.
    length = log_density = 0.0 * gradient[0]
    for a in range(size):
        length += gradient[a] * gradient[a]
    spread = math.sqrt(1.0 - persistence * persistence)
    pull = (1.0 - persistence) * min((math.sqrt(size) + 3.0) / math.sqrt(length), 1.0)

    for a in range(size):
        if back:
            whitened = pull * gradient[a]
            for b in range(a, size):
                whitened += factor[b, a] * step[b]
            noise = whitened / spread
        else:
            noise = step[a]
            step[a] = pull * gradient[a] + spread * noise
        log_density -= 0.5 * noise * noise
    if not back:
        solve_upper(factor, step, size)
    return log_density
