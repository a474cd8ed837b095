"""The probability of each response, given the parameters and an ability."""

import numpy as np
from scipy import special

from pymc_fiducial.array_types import Floats
from pymc_fiducial.model.design import Design
from pymc_fiducial.model.parameters import Parameters


def filled_intercepts(design: Design, intercepts: Floats) -> Floats:
    """Fill the NaN in (..., item, threshold) intercepts so that unused categories get no mass."""
    lowest = np.argmax(design.counts > 0, axis=1)
    filled = intercepts.copy()
    following = np.full(intercepts.shape[:-1], -np.inf)
    for k in reversed(range(intercepts.shape[-1])):
        absent = np.where(k < lowest, np.inf, following)
        following = filled[..., k] = np.where(np.isnan(filled[..., k]), absent, filled[..., k])
    return filled


def category_probabilities(design: Design, parameters: Parameters, abilities: Floats) -> Floats:
    """Return (..., point, item, category) probabilities at (..., point, factor) abilities.

    The leading axes of `parameters` and `abilities` broadcast against each other.
    """
    intercepts = filled_intercepts(design, parameters.intercepts)[..., None, :, :]
    logits = intercepts + (abilities @ parameters.slopes.mT)[..., None]
    probabilities = np.ones((*logits.shape[:-1], logits.shape[-1] + 1))
    # F(a) - F(b) = F(a) F(-b) (1 - exp(b - a)), which stays accurate in both tails.
    probabilities[..., 1:] = special.expit(logits)
    probabilities[..., :-1] *= special.expit(-logits)
    upper, lower = intercepts[..., :-1], intercepts[..., 1:]
    gaps = np.subtract(lower, upper, out=np.zeros(upper.shape), where=lower != upper)
    probabilities[..., 1:-1] *= -np.expm1(gaps)
    return probabilities
