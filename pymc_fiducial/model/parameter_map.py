"""The map from a model's free parameters to its items' intercepts and slopes."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from pymc_fiducial.array_types import Bools, Floats, Ints


@dataclass(frozen=True, eq=False)
class ParameterMap:
    """Each intercept and slope is a fixed value plus a weighted sum of parameters.

    So it is fixed, free, or tied to others by the parameters that they share. An **entry** is a
    place among all the intercepts and then all the slopes, item by item. Parameters are numbered in
    order of appearance.
    """

    weights: sparse.csr_array  #: (entry, parameter)
    fixed_intercepts: Floats  #: (item, threshold); NaN where the item has no such threshold
    fixed_slopes: Floats  #: (item, factor)
    shared: Bools  #: (parameter,): which belong to several items
    random: Bools  #: (parameter,): which are normal effects with a free spread, and so are noise

    @classmethod
    def from_patterns(
        cls, intercepts: Floats, free_intercepts: Bools, slopes: Floats, free: Bools, tied: Bools
    ) -> Self:
        """Free the marked entries of these fixed values, with one slope for all that are `tied`."""
        entries = np.flatnonzero(np.r_[free_intercepts.ravel(), free.ravel()])
        is_tied = np.r_[np.zeros(intercepts.size, bool), tied.ravel()]
        numbers = np.where(is_tied[entries], is_tied.argmax(), entries)
        weights = sparse.csr_array((np.ones(len(entries)), (entries, numbers)), (len(is_tied),) * 2)
        fixed = np.where(free_intercepts, 0.0, intercepts), np.where(free, 0.0, slopes)
        return cls(weights, *fixed, is_tied, np.zeros_like(is_tied)).select(slice(None))

    def select(self, items: Ints | slice, thresholds: Bools | bool = True) -> Self:
        """Keep some items and, of their thresholds, those marked."""
        intercepts, slopes = (x[items] for x in self._split(np.arange(self.weights.shape[0])))
        padded = sparse.vstack([self.weights, sparse.csr_array((1, self.size))], format="csr")
        weights = padded[np.r_[np.where(thresholds, intercepts, -1).ravel(), slopes.ravel()]]
        used = weights.indices[np.sort(np.unique(weights.indices, return_index=True)[1])]
        return replace(
            self,
            weights=weights[:, used].sorted_indices(),
            fixed_intercepts=np.where(thresholds, self.fixed_intercepts[items], np.nan),
            fixed_slopes=self.fixed_slopes[items],
            shared=self.shared[used],
            random=self.random[used],
        )

    @property
    def size(self) -> int:
        """The number of parameters."""
        return len(self.shared)

    @cached_property
    def is_plain(self) -> bool:
        """Whether every entry is either fixed or equal to one parameter."""
        alone = np.diff(self.weights.indptr).max(initial=0) <= 1 and (self.weights.data == 1).all()
        offsets = self.fixed_intercepts[self.free_intercepts], self.fixed_slopes[self.free]
        return bool(alone and not any(map(np.any, (*offsets, self.random))))

    @cached_property
    def _leading(self) -> tuple[Ints, Ints]:
        starts = self.weights.indptr
        return self._split(
            np.where(np.diff(starts), np.r_[self.weights.indices, 0][starts[:-1]], -1)
        )

    @property
    def intercepts(self) -> Ints:
        """(item, threshold): each one's first parameter, or -1 if it has none."""
        return self._leading[0]

    @property
    def slopes(self) -> Ints:
        """(item, factor): the same for the slopes."""
        return self._leading[1]

    @cached_property
    def free_intercepts(self) -> Bools:
        """(item, threshold): which intercepts are estimated."""
        return self.intercepts >= 0

    @cached_property
    def free(self) -> Bools:
        """(item, factor): which slopes are estimated."""
        return self.slopes >= 0

    @cached_property
    def tied(self) -> Bools:
        """(item, factor): which slopes are estimated for several items together."""
        return self._split(abs(self.weights) @ self.shared > 0)[1]

    @property
    def own_slopes(self) -> Bools:
        """(item, factor): which slopes are estimated for one item alone."""
        return self.free & ~self.tied

    @cached_property
    def owners(self) -> Ints:
        """(parameter,): the first item that each enters."""
        items = [np.indices(x.shape)[0].ravel() for x in (self.fixed_intercepts, self.fixed_slopes)]
        return np.concatenate(items)[self._first]

    @property
    def n_own(self) -> Ints:
        """(item,): how many parameters each has to itself."""
        own = ~(self.shared | self.random)
        return np.bincount(self.owners[own], minlength=len(self.fixed_slopes))

    @cached_property
    def loads(self) -> Bools:
        """(item, factor): which slopes can differ from zero."""
        return self.free | (self.fixed_slopes != 0)

    @property
    def common_slope(self) -> bool:
        """Whether the only tie is that of all items to one slope on one factor."""
        only = self.shared.sum() == self.tied.shape[1] == 1
        return bool(only and self.tied.all() and self.is_plain)

    def rows(self, parameters: Floats) -> tuple[Floats, Floats]:
        """Return the intercepts and slopes for (..., parameter) values."""
        lead = parameters.shape[:-1]
        entries = parameters.reshape(np.prod(lead, dtype=int), self.size) @ self.weights.T
        intercepts, slopes = self._split(entries.reshape(*lead, entries.shape[-1]))
        return intercepts + self.fixed_intercepts, slopes + self.fixed_slopes

    def parameters(
        self, intercepts: Floats, slopes: Floats, effects: Floats | None = None
    ) -> Floats:
        """Invert `rows`, given the values of any random parameters."""
        if self.is_plain:
            return self._join(intercepts, slopes)[..., self._first]
        parameters = np.zeros((*slopes.shape[:-2], self.size))
        parameters[..., self.random] = 0.0 if effects is None else effects
        rest = np.nan_to_num(self._join(intercepts, slopes) - self._join(*self.rows(parameters)))
        parameters[..., ~self.random] = rest @ self._inverse.T
        return parameters

    @cached_property
    def _inverse(self) -> Floats:
        return np.linalg.pinv(self.weights[:, ~self.random].toarray())

    @cached_property
    def _first(self) -> Ints:
        by_parameter = self.weights.tocsc()
        return by_parameter.indices[by_parameter.indptr[:-1]]

    def _split(self, entries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        lead, (first, second) = (
            entries.shape[:-1],
            np.split(entries, [self.fixed_intercepts.size], -1),
        )
        return (
            first.reshape(lead + self.fixed_intercepts.shape),
            second.reshape(lead + self.fixed_slopes.shape),
        )

    def _join(self, *parts: np.ndarray) -> np.ndarray:
        flat = [x.reshape(*x.shape[:-2], x.shape[-2] * x.shape[-1]) for x in parts]
        return np.concatenate(flat, axis=-1)
