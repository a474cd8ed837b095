"""Fisher information about one factor, the others being unknown."""

import numpy as np

from pymc_fiducial.array_types import Floats


def logit_information(probabilities: Floats) -> Floats:
    """Return what a response tells about its logit, from (..., category) probabilities."""
    at_most = np.cumsum(probabilities, axis=-1)
    # The derivative of log P(k) is P(below k) - P(above k).
    return np.sum(probabilities * (2 * at_most - probabilities - 1) ** 2, axis=-1)


def factor_information(weights: Floats, slopes: Floats, correlation: Floats, factor: int) -> Floats:
    """Return (draw, point): how much some items together raise the precision of one factor.

    `weights` is their (draw, point, item) `logit_information`, `slopes` is (draw, item, factor)
    and `correlation` (draw, factor, factor). With one factor this is the usual sum over items.
    With several, what the other factors could explain just as well is left out.
    """
    n_draws, n_items, n_factors = slopes.shape
    if n_factors == 1:
        return (weights @ slopes**2)[..., 0]
    if n_items == 1:
        covariances = slopes @ correlation
        explained = covariances[..., factor] ** 2
        left = np.sum(covariances * slopes, axis=-1) - explained
        return weights[..., 0] * explained / (1 + weights[..., 0] * left)
    outer = (slopes[..., None] * slopes[..., None, :]).reshape(n_draws, n_items, -1)
    fisher = (weights @ outer).reshape(n_draws, -1, n_factors, n_factors)
    prior = correlation[:, None]
    variances = np.linalg.solve(np.eye(n_factors) + prior @ fisher, prior[..., [factor]])
    return 1 / variances[..., factor, 0] - 1
