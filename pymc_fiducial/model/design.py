"""A model and its data as plain arrays: the language that all layers share."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from pymc_fiducial.array_types import Bools, Floats, Ints
from pymc_fiducial.model.parameters import Bounds, Parameters


class Labels(NamedTuple):
    """The user's names along each axis. Their lengths are the design's sizes."""

    persons: Any  #: any sized sequence, such as a range or a pandas index
    items: tuple[Hashable, ...]
    factors: tuple[Hashable, ...]
    categories: tuple[Hashable, ...] = (0, 1)  #: threshold ``k`` is named after category ``k + 1``
    predictors: tuple[Hashable, ...] = ()


@dataclass(frozen=True, eq=False)
class Design:
    """Observed responses, one cell each, and the structure of the model for them.

    A missing response has no cell. A person may have no cell at all, or several for one binary
    item (a binomial count). A logistic regression is one item without factors or intercept,
    whose "persons" are the rows of `predictors`.
    """

    person: Ints  #: (cell,)
    item: Ints  #: (cell,)
    response: Ints  #: (cell,), a position in ``labels.categories``
    free: Bools  #: (item, factor): which slopes are estimated
    labels: Labels
    fixed: Floats | None = None  #: (item, factor): the other slopes' values, if not all zero
    common_slope: bool = False  #: one factor, and all items share one free slope
    lkj_eta: float | None = None  #: shape of the correlations' LKJ law; None if uncorrelated
    predictors: Floats | None = None  #: (person, predictor), any constant column included
    offset: Floats | None = None  #: (person,), in a regression
    bounds: Bounds = field(default_factory=Bounds)

    @property
    def n_persons(self) -> int:
        """The number of persons, with or without responses."""
        return len(self.labels.persons)

    @property
    def n_items(self) -> int:
        """The number of items."""
        return self.free.shape[0]

    @property
    def n_factors(self) -> int:
        """The number of factors."""
        return self.free.shape[1]

    @property
    def correlated(self) -> bool:
        """Whether the factors' correlations are free."""
        return self.lkj_eta is not None

    @property
    def ordinal(self) -> bool:
        """Whether the scale has more than two categories."""
        return len(self.labels.categories) > 2

    @cached_property
    def fixed_slopes(self) -> Floats:
        """(item, factor): the value of each slope that is not free, and zero where it is."""
        return np.where(self.free, 0.0, 0.0 if self.fixed is None else self.fixed)

    @cached_property
    def loads(self) -> Bools:
        """(item, factor): which slopes can differ from zero."""
        return self.free | (self.fixed_slopes != 0)

    @cached_property
    def codes(self) -> Ints:
        """(cell,): its flat position in any (item, category) table."""
        return self.item.astype(np.intp, copy=False) * len(self.labels.categories) + self.response

    @cached_property
    def counts(self) -> Ints:
        """(item, category): how often each category was chosen."""
        width = len(self.labels.categories)
        return np.bincount(self.codes, minlength=self.n_items * width).reshape(-1, width)

    @cached_property
    def thresholds(self) -> Bools:
        """(item, threshold): which intercepts exist.

        Threshold ``k`` exists if someone chose category ``k + 1`` and someone a lower one.
        """
        chosen = self.counts > 0
        exists = chosen[:, 1:] & np.logical_or.accumulate(chosen, axis=1)[:, :-1]
        return exists & (self.predictors is None)

    def pack(self, parameters: Parameters) -> Floats:
        """List the free parameters: intercepts, slopes, coefficients, then correlations."""
        slopes = parameters.slopes[..., self.free]
        rows, columns = self._correlation_indices()
        parts = (
            parameters.intercepts[..., self.thresholds],
            slopes[..., :1] if self.common_slope else slopes,
            parameters.coefficients,
            parameters.correlation[..., rows, columns],
        )
        return np.concatenate(parts, axis=-1)

    def unpack(self, vector: Floats) -> Parameters:
        """Invert `pack`, keeping the leading axes."""
        lead = vector.shape[:-1]
        n_slopes = 1 if self.common_slope else self.free.sum()
        ends = np.cumsum([self.thresholds.sum(), n_slopes, len(self.labels.predictors)])
        parts = np.split(vector, ends, axis=-1)
        intercepts = np.full(lead + self.thresholds.shape, np.nan)
        intercepts[..., self.thresholds] = parts[0]
        slopes = np.tile(self.fixed_slopes, (*lead, 1, 1))
        slopes[..., self.free] = parts[1]
        correlation = np.tile(np.eye(self.n_factors), (*lead, 1, 1))
        rows, columns = self._correlation_indices()
        correlation[..., rows, columns] = correlation[..., columns, rows] = parts[3]
        return Parameters(intercepts, slopes, correlation, parts[2])

    def _correlation_indices(self) -> tuple[Ints, Ints]:
        return np.triu_indices(self.n_factors if self.correlated else 0, 1)


def design_from_table(table: Any, free: Any = None, **structure: Any) -> Design:
    """Make an unchecked, numbered design from category positions, persons by items.

    NaN is a missing response, `free` defaults to one factor, and `structure` holds further
    fields of `Design`.
    """
    table = np.asarray(table, dtype=float)
    free = np.ones((table.shape[1], 1), bool) if free is None else np.asarray(free, dtype=bool)
    person, item = np.nonzero(~np.isnan(table))
    response = table[person, item].astype(np.intp)
    labels = Labels(
        persons=range(len(table)),
        items=tuple(range(free.shape[0])),
        factors=tuple(range(free.shape[1])),
        categories=tuple(range(max(2, response.max(initial=0) + 1))),
    )
    structure.setdefault("labels", labels)
    return Design(person, item, response, free, **structure)
