"""Values of a model's parameters, and bounds on them."""

from collections.abc import Callable, Iterator
from math import prod
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from pymc_fiducial.array_types import Floats

#: Logistic slopes are about this many times their normal-ogive counterparts.
LOGISTIC_SCALE = 1.702


class Rows(NamedTuple):
    """An array for each kind of item parameter. A kind that no item has takes no room."""

    intercepts: np.ndarray  #: (..., item, threshold)
    slopes: np.ndarray  #: (..., item, factor)
    guesses: np.ndarray  #: (..., item, 1 or 0)
    category_slopes: np.ndarray  #: (..., item, threshold or 0, factor)

    @classmethod
    def of(cls, intercepts: np.ndarray, slopes: np.ndarray) -> "Rows":
        """Return the rows of items that have nothing else."""
        return cls(intercepts, slopes, slopes[..., :0], slopes[..., None, :][..., :0, :])

    def select(self, items: Any) -> "Rows":
        """Keep some items."""
        return Rows._make(x[(slice(None),) * (self.slopes.ndim - 2) + (items,)] for x in self)

    def join(self) -> np.ndarray:
        """List every (..., entry), kind by kind and item by item."""
        lead = self.slopes.shape[:-2]
        return np.concatenate([x.reshape(*lead, prod(x.shape[len(lead) :])) for x in self], -1)

    def split(self, entries: np.ndarray) -> "Rows":
        """Invert `join`, to arrays like these, which have no leading axes."""
        parts = np.split(entries, np.cumsum([x.size for x in self[:-1]]), axis=-1)
        pairs = zip(parts, self, strict=True)
        return Rows._make(part.reshape(entries.shape[:-1] + x.shape) for part, x in pairs)


class Parameters(NamedTuple):
    """Values of a model's unknowns. All fields share any leading axes, such as chain and draw.

    The logit at threshold ``k`` is ``intercepts[item, k] + slopes[item] @ abilities[person]``,
    with the exceptions of `ModelSpec.logit_rows`. A regression's is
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
    # The next two are None unless the parameter map has random effects.
    effects: Floats | None = None  #: (..., effect)
    effect_sd: Floats | None = None  #: (..., 1)
    # The last two are None unless some item has them, and NaN for the other items.
    guesses: Floats | None = None  #: (..., item): the logits of the chances to guess right
    #: (..., item, threshold, factor) of nominal items, whose `slopes` are their last category's.
    category_slopes: Floats | None = None

    @property
    def rows(self) -> Rows:
        """The items' parameters alone."""
        *lead, n_factors = self.slopes.shape
        return Rows(
            self.intercepts,
            self.slopes,
            np.empty((*lead, 0)) if self.guesses is None else self.guesses[..., None],
            np.empty((*lead, 0, n_factors))
            if self.category_slopes is None
            else self.category_slopes,
        )

    def with_rows(self, rows: Rows) -> "Parameters":
        """Replace the items' parameters."""
        return self._replace(
            intercepts=rows.intercepts,
            slopes=rows.slopes,
            guesses=rows.guesses[..., 0] if rows.guesses.shape[-1] else None,
            category_slopes=rows.category_slopes if rows.category_slopes.shape[-2] else None,
        )

    def apply(self, function: Callable[[Floats], Floats]) -> "Parameters":
        """Apply a function of the leading axes to every field."""
        return Parameters._make(None if values is None else function(values) for values in self)

    def each(self, count: int | None = None) -> Iterator["Parameters"]:
        """Yield the values along the first axis: all, or `count` of them, starting over at need."""
        for index in np.arange(count or len(self.slopes)) % len(self.slopes):
            yield self.apply(itemgetter(index))

    def select(self, items: Any) -> "Parameters":
        """Keep some items."""
        return self.with_rows(self.rows.select(items))

    def transform(self, matrix: Floats, inverse: Floats) -> "Parameters":
        """Multiply the abilities by (..., factor, factor) matrices, keeping every logit."""
        rows = {name: getattr(self, name) for name in ("abilities", "group_means", "regression")}
        changed = {name: values @ matrix for name, values in rows.items() if values is not None}
        if self.group_covariances is not None:
            each = matrix[..., None, :, :]
            changed["group_covariances"] = each.mT @ self.group_covariances @ each
        if self.category_slopes is not None:
            changed["category_slopes"] = self.category_slopes @ inverse.mT[..., None, :, :]
        correlation = matrix.mT @ self.correlation @ matrix
        return self._replace(slopes=self.slopes @ inverse.mT, correlation=correlation, **changed)

    def loadings(self, scales: Floats | float = LOGISTIC_SCALE) -> Floats:
        """Return (..., item, factor) standardized loadings, given `ModelSpec.link_scales`."""
        variance = np.sum((self.slopes @ self.correlation) * self.slopes, axis=-1, keepdims=True)
        return self.slopes / np.sqrt(scales**2 + variance)


class Bounds(NamedTuple):
    """Supports that truncate the law. Each array ends in an axis (lower, upper); None is free."""

    intercepts: Floats | None = None  #: (item, threshold, 2)
    slopes: Floats | None = None  #: (item, factor, 2)
    difficulties: Floats | None = None  #: (item, threshold, 2), of -intercept / slope; one factor
    coefficients: Floats | None = None  #: (predictor, 2)
    guesses: Floats | None = None  #: (item, 1, 2), of their logits

    def select(self, items: Any) -> "Bounds":
        """Keep some items."""
        by_item = {name: x for name, x in self._asdict().items() if name != "coefficients"}
        return self._replace(**{name: x[items] for name, x in by_item.items() if x is not None})
