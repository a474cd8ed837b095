"""Values of a model's parameters, and bounds on them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pymc_fiducial.array_types import Floats

#: Logistic slopes are about this many times their normal-ogive counterparts.
LOGISTIC_SCALE = 1.702


class Parameters(NamedTuple):
    """Values of a design's unknowns. All fields share any leading axes, such as chain and draw.

    The logit of a response above category ``k`` is
    ``intercepts[item, k] + slopes[item] @ abilities[person]``; in a regression it is
    ``offset[row] + predictors[row] @ coefficients``.
    """

    intercepts: Floats  #: (..., item, threshold); NaN outside `Design.thresholds`
    slopes: Floats  #: (..., item, factor), fixed entries included
    correlation: Floats  #: (..., factor, factor); the identity unless it is free
    coefficients: Floats  #: (..., predictor)
    abilities: Floats | None = None  #: (..., person, factor), with mean 0 and variance 1

    def apply(self, function: Callable[[Floats], Floats]) -> "Parameters":
        """Apply a function of the leading axes to every field."""
        abilities = None if self.abilities is None else function(self.abilities)
        intercepts, slopes, correlation, coefficients = map(function, self[:4])
        return Parameters(intercepts, slopes, correlation, coefficients, abilities)

    def loadings(self) -> Floats:
        """Return standardized loadings, (..., item, factor)."""
        variance = np.sum((self.slopes @ self.correlation) * self.slopes, axis=-1, keepdims=True)
        return self.slopes / np.sqrt(LOGISTIC_SCALE**2 + variance)


class Bounds(NamedTuple):
    """Supports that truncate the law. Each array ends in an axis (lower, upper); None is free."""

    intercepts: Floats | None = None  #: (item, threshold, 2)
    slopes: Floats | None = None  #: (item, factor, 2)
    difficulties: Floats | None = None  #: (item, threshold, 2), of -intercept / slope; one factor
    coefficients: Floats | None = None  #: (predictor, 2)
