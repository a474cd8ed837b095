"""The map from a model's free parameters to its items' intercepts and slopes."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from pymc_fiducial.array_types import Bools, Floats, Ints


@dataclass(frozen=True, eq=False)
class ParameterMap:
    """Each intercept and slope is fixed, free, or tied to others by sharing their parameter.

    Parameters are numbered in order of appearance, all intercepts before all slopes.
    """

    intercepts: Ints  #: (item, threshold): each one's parameter, or -1 if it has none
    slopes: Ints  #: (item, factor)
    fixed_intercepts: Floats  #: zero where free, and NaN where the item has no such threshold
    fixed_slopes: Floats  #: zero where free
    shared: Bools  #: (parameter,): which belong to several items

    @classmethod
    def from_patterns(
        cls, intercepts: Floats, free_intercepts: Bools, slopes: Floats, free: Bools, tied: Bools
    ) -> Self:
        """Free the marked entries of these fixed values, with one slope for all that are `tied`."""
        numbers = np.arange(intercepts.size + slopes.size)
        own = numbers[intercepts.size :].reshape(slopes.shape)
        common = own[tied][:1].sum()
        return cls(
            np.where(free_intercepts, numbers[: intercepts.size].reshape(intercepts.shape), -1),
            np.where(free, np.where(tied, common, own), -1),
            np.where(free_intercepts, 0.0, intercepts),
            np.where(free, 0.0, slopes),
            (numbers == common) & tied.any(),
        ).select(slice(None))

    def select(self, items: Ints | slice, thresholds: Bools | bool = True) -> Self:
        """Keep some items and, of their thresholds, those marked."""
        intercepts, slopes = np.where(thresholds, self.intercepts[items], -1), self.slopes[items]
        entries = np.concatenate([intercepts[intercepts >= 0], slopes[slopes >= 0]])
        used = entries[np.sort(np.unique(entries, return_index=True)[1])]
        numbers = np.full(len(self.shared) + 1, -1)
        numbers[used] = np.arange(len(used))
        return type(self)(
            numbers[intercepts],
            numbers[slopes],
            np.where(thresholds, self.fixed_intercepts[items], np.nan),
            self.fixed_slopes[items],
            self.shared[used],
        )

    @property
    def size(self) -> int:
        """The number of free parameters."""
        return len(self.shared)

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
        return np.append(self.shared, False)[self.slopes]

    @property
    def own_slopes(self) -> Bools:
        """(item, factor): which slopes are estimated for one item alone."""
        return self.free & ~self.tied

    @cached_property
    def loads(self) -> Bools:
        """(item, factor): which slopes can differ from zero."""
        return self.free | (self.fixed_slopes != 0)

    @property
    def common_slope(self) -> bool:
        """Whether the only tie is that of all items to one slope on one factor."""
        return bool(self.shared.sum() == self.tied.shape[1] == 1 and self.tied.all())

    def rows(self, parameters: Floats) -> tuple[Floats, Floats]:
        """Return the intercepts and slopes for (..., parameter) values."""
        padded = np.concatenate([parameters, np.zeros((*parameters.shape[:-1], 1))], axis=-1)
        return (
            padded.take(self.intercepts, axis=-1) + self.fixed_intercepts,
            padded.take(self.slopes, axis=-1) + self.fixed_slopes,
        )

    def parameters(self, intercepts: Floats, slopes: Floats) -> Floats:
        """Invert `rows`, reading each parameter where it first appears."""
        entries = [intercepts[..., self.free_intercepts], slopes[..., self.free]]
        return np.concatenate(entries, axis=-1)[..., self._first]

    @cached_property
    def _first(self) -> Ints:
        entries = np.concatenate([self.intercepts[self.free_intercepts], self.slopes[self.free]])
        return np.unique(entries, return_index=True)[1]
