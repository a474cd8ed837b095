"""Values of a model's parameters, and bounds on them."""

from collections.abc import Callable, Iterator
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from pymc_fiducial.array_types import Floats

#: Logistic slopes are about this many times their normal-ogive counterparts.
LOGISTIC_SCALE = 1.702


class Parameters(NamedTuple):
    """Values of a model's unknowns. All fields share any leading axes, such as chain and draw.

    The logit of a response above category ``k`` is
    ``intercepts[item, k] + slopes[item] @ abilities[person]``; in a regression it is
    ``offset[row] + predictors[row] @ coefficients``.
    """

    intercepts: Floats  #: (..., item, threshold); NaN outside `ModelSpec.thresholds`
    slopes: Floats  #: (..., item, factor), fixed entries included
    correlation: Floats  #: (..., factor, factor); the identity unless it is free
    coefficients: Floats  #: (..., predictor)
    abilities: Floats | None = None  #: (..., person, factor), on the reference's scale
    # The next three are None for one standard population. Groups include the reference.
    group_means: Floats | None = None  #: (..., group, factor), at the covariates' means
    group_covariances: Floats | None = None  #: (..., group, factor, factor), given the covariates
    regression: Floats | None = None  #: (..., covariate, factor): of the abilities
    # The last two are None unless the parameter map has random effects.
    effects: Floats | None = None  #: (..., effect)
    effect_sd: Floats | None = None  #: (..., 1)

    def apply(self, function: Callable[[Floats], Floats]) -> "Parameters":
        """Apply a function of the leading axes to every field."""
        return Parameters._make(None if values is None else function(values) for values in self)

    def each(self, count: int | None = None) -> Iterator["Parameters"]:
        """Yield the values along the first axis: all, or `count` of them, starting over at need."""
        for index in np.arange(count or len(self.slopes)) % len(self.slopes):
            yield self.apply(itemgetter(index))

    def select(self, items: Any) -> "Parameters":
        """Keep some items."""
        intercepts, slopes = self.intercepts[..., items, :], self.slopes[..., items, :]
        return self._replace(intercepts=intercepts, slopes=slopes)

    def transform(self, matrix: Floats, inverse: Floats) -> "Parameters":
        """Multiply the abilities by (..., factor, factor) matrices, keeping every logit."""
        rows = {name: getattr(self, name) for name in ("abilities", "group_means", "regression")}
        changed = {name: values @ matrix for name, values in rows.items() if values is not None}
        if self.group_covariances is not None:
            each = matrix[..., None, :, :]
            changed["group_covariances"] = each.mT @ self.group_covariances @ each
        correlation = matrix.mT @ self.correlation @ matrix
        return self._replace(slopes=self.slopes @ inverse.mT, correlation=correlation, **changed)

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

    def select(self, items: Any) -> "Bounds":
        """Keep some items."""
        by_item = {name: x for name, x in self._asdict().items() if name != "coefficients"}
        return self._replace(**{name: x[items] for name, x in by_item.items() if x is not None})
