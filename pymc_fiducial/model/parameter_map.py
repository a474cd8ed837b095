"""The map from a model's free parameters to its items' intercepts and slopes."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from pymc_fiducial.array_types import Bools, Floats, Ints
from pymc_fiducial.model.parameters import Rows

RIDGE = 1e-11


@dataclass(frozen=True, eq=False)
class ParameterMap:
    """Each entry of the items' `Rows` is a fixed value plus a weighted sum of parameters.

    So it is fixed, free, or tied to others by the parameters that they share. Entries are numbered
    as `Rows.join` lists them, and parameters in order of appearance.
    """

    weights: sparse.csr_array  #: (entry, parameter)
    fixed: Rows  #: NaN where an item has no such entry
    shared: Bools  #: (parameter,): which belong to several items
    random: Bools  #: (parameter,): which are normal effects with a free spread, and so are noise

    @classmethod
    def from_patterns(cls, fixed: Rows, free: Rows, tied: Rows) -> Self:
        """Free the marked entries, with one parameter in each column for all that are `tied`."""
        is_free, is_tied = free.join(), tied.join()
        places = fixed.split(np.arange(len(is_free)))
        for numbers, marks in zip(places, tied, strict=True):
            firsts = np.where(marks, numbers, len(is_free)).min(axis=0, initial=len(is_free))
            np.copyto(numbers, firsts, where=marks)
        entries = np.flatnonzero(is_free)
        ones = np.ones(len(entries)), (entries, places.join()[entries])
        weights = sparse.csr_array(ones, (len(is_free),) * 2)
        fixed = fixed.split(np.where(is_free, 0.0, fixed.join()))
        return cls(weights, fixed, is_tied, np.zeros_like(is_tied)).select(slice(None))

    def with_shared_steps(self, items: Bools) -> Self:
        """Make these items' free intercepts a location each, plus steps that add up to zero.

        If some of the items are fixed, the steps are the mean of theirs.
        """
        free = self.free_intercepts & items[:, None]
        own, n_items = self.entries.intercepts[free], int(free.any(axis=1).sum())
        if not n_items or items.sum() < 2:
            return self
        n_steps, fixed = len(own) // n_items, self.fixed_intercepts.copy()
        steps = np.vstack([np.eye(n_steps - 1), -np.ones((1, n_steps - 1))])
        if (given := items & ~free.any(axis=1)).any():
            known = fixed[given][:, free.any(axis=0)].mean(axis=0)
            fixed[free], steps = np.tile(known - known.mean(), n_items), steps[:, :0]
        locations = sparse.kron(sparse.eye_array(n_items), np.ones((n_steps, 1)))
        ties = sparse.hstack([locations, sparse.csr_array(np.tile(steps, (n_items, 1)))])
        marks = sparse.eye_array(self.weights.shape[0], format="csc")[:, own]
        rest = self.weights - marks @ self.weights[own]
        shared = np.r_[self.shared, np.arange(ties.shape[1]) >= n_items]
        random = np.pad(self.random, (0, ties.shape[1]))
        weights = sparse.hstack([rest, marks @ ties], format="csr")
        weights.eliminate_zeros()
        tied = replace(self, weights=weights.sorted_indices(), shared=shared, random=random)
        return replace(tied, fixed=self.fixed._replace(intercepts=fixed)).select(slice(None))

    def select(self, items: Ints | slice, thresholds: Bools | bool = True) -> Self:
        """Keep some items and, of their thresholds, those marked."""
        kept = self.fixed.split(np.where(np.isnan(self.fixed.join()), -1, self.entries.join()))
        kept = kept.select(items)
        kept = kept._replace(intercepts=np.where(thresholds, kept.intercepts, -1))
        if kept.category_slopes.size:
            kept.category_slopes[kept.intercepts < 0] = -1
            last = kept.category_slopes.max(axis=1)
            kept = kept._replace(slopes=np.where(last >= 0, last, kept.slopes))
        padded = sparse.vstack([self.weights, sparse.csr_array((1, self.size))], format="csr")
        weights = padded[kept.join()]
        used = weights.indices[np.sort(np.unique(weights.indices, return_index=True)[1])]
        return replace(
            self,
            weights=weights[:, used].sorted_indices(),
            fixed=kept.split(np.r_[self.fixed.join(), np.nan][kept.join()]),
            shared=self.shared[used],
            random=self.random[used],
        )

    @property
    def entries(self) -> Rows:
        """The number of each entry."""
        return self.fixed.split(np.arange(self.weights.shape[0]))

    @property
    def entry_items(self) -> Ints:
        """(entry,): the item of each."""
        return Rows._make(np.indices(x.shape)[0] for x in self.fixed).join()

    @property
    def fixed_intercepts(self) -> Floats:
        """(item, threshold): the fixed part of each."""
        return self.fixed.intercepts

    @property
    def fixed_slopes(self) -> Floats:
        """(item, factor): the fixed part of each."""
        return self.fixed.slopes

    @property
    def size(self) -> int:
        """The number of parameters."""
        return len(self.shared)

    @cached_property
    def is_plain(self) -> bool:
        """Whether every entry is either fixed or equal to one parameter."""
        alone = np.diff(self.weights.indptr).max(initial=0) <= 1 and (self.weights.data == 1).all()
        offsets = self.fixed.join()[self.leading.join() >= 0]
        return bool(alone and not offsets.any() and not self.random.any())

    @cached_property
    def leading(self) -> Rows:
        """Each entry's first parameter, or -1 if it has none."""
        starts = self.weights.indptr
        return self.fixed.split(
            np.where(np.diff(starts), np.r_[self.weights.indices, 0][starts[:-1]], -1)
        )

    @property
    def intercepts(self) -> Ints:
        """(item, threshold): each one's first parameter, or -1 if it has none."""
        return self.leading.intercepts

    @property
    def slopes(self) -> Ints:
        """(item, factor): the same for the slopes."""
        return self.leading.slopes

    @cached_property
    def free_intercepts(self) -> Bools:
        """(item, threshold): which intercepts are estimated."""
        return self.intercepts >= 0

    @cached_property
    def free(self) -> Bools:
        """(item, factor): which slopes are estimated."""
        return self.slopes >= 0

    @cached_property
    def ties(self) -> Rows:
        """Which entries have a parameter that several items share."""
        return self.fixed.split(abs(self.weights) @ self.shared > 0)

    @property
    def tied(self) -> Bools:
        """(item, factor): which slopes are estimated for several items together."""
        return self.ties.slopes

    @property
    def own_slopes(self) -> Bools:
        """(item, factor): which slopes are estimated for one item alone."""
        return self.free & ~self.tied

    @cached_property
    def owners(self) -> Ints:
        """(parameter,): the first item that each enters."""
        return self.entry_items[self.first_entries]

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
        """Whether all items are tied to one slope on one factor."""
        if self.tied.shape[1] != 1 or not self.tied.all() or self.fixed_slopes.any():
            return False
        own = self.weights[self.entries.slopes.ravel()]
        return bool(len(set(own.indices)) == 1 and (own.data == 1).all())

    def rows(self, parameters: Floats) -> Rows:
        """Return the items' rows for (..., parameter) values."""
        lead = parameters.shape[:-1]
        entries = parameters.reshape(np.prod(lead, dtype=int), self.size) @ self.weights.T
        rows = self.fixed.split(entries.reshape(*lead, entries.shape[-1]))
        return Rows._make(part + fixed for part, fixed in zip(rows, self.fixed, strict=True))

    def parameters(self, rows: Rows, effects: Floats | None = None) -> Floats:
        """Invert `rows`, given the values of any random parameters."""
        if self.is_plain:
            return rows.join()[..., self.first_entries]
        parameters = np.zeros((*rows.slopes.shape[:-2], self.size))
        parameters[..., self.random] = 0.0 if effects is None else effects
        entries, columns = rows.join(), self.weights[:, ~self.random]
        lengths, solve = ridge_solver(columns)
        for _ in range(2):  # the second round undoes the ridge
            rest = np.nan_to_num(entries - self.rows(parameters).join())
            sums = rest.reshape(-1, rest.shape[-1]) @ columns / lengths
            parameters[..., ~self.random] += (solve(sums.T).T / lengths).reshape(
                *rest.shape[:-1], len(lengths)
            )
        return parameters

    @cached_property
    def first_entries(self) -> Ints:
        """(parameter,): the first entry that each enters."""
        by_parameter = self.weights.tocsc()
        return by_parameter.indices[by_parameter.indptr[:-1]]


def ridge_solver(columns: sparse.csr_array) -> tuple[Floats, Callable[[Floats], Floats]]:
    """Return the columns' lengths, and a solver for the Gram matrix at unit length plus `RIDGE`."""
    gram = (columns.T @ columns).tocoo()
    lengths = np.sqrt(np.maximum(gram.diagonal(), 1e-300))
    gram.data /= lengths[gram.row] * lengths[gram.col]
    ridged = sparse.csc_array(gram + RIDGE * sparse.eye_array(len(lengths)))
    return lengths, splu(ridged, diag_pivot_thresh=0).solve
