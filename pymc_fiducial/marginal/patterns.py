"""Responses as the distinct patterns among persons, in the form that the likelihood needs.

A *boundary* is a threshold that exists. A graded response counts as a success at the boundary
below its category and a failure at the one above it, because

    F(a) - F(b) = F(a) F(-b) (1 - exp(b - a))

and the last factor does not depend on the ability. So binary and graded items share one form.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from pymc_fiducial.array_types import Bools, Floats, Ints
from pymc_fiducial.model.design import Design

#: A dense array, or a sparse one where most responses are missing.
type Table = Any

_SPARSE_BELOW = 0.06


class Block(NamedTuple):
    """Some patterns, few enough to hold a value for each of them at every node of a grid."""

    rows: slice  #: their positions among all patterns
    weights: Floats  #: (pattern,): how many persons gave each
    successes: Table  #: (pattern, boundary)
    trials: Table  #: (pattern, boundary), or a single row if all are one

    def columns(self, boundaries: Ints) -> "Block":
        """Keep only the responses at some boundaries."""
        return Block(
            self.rows, self.weights, self.successes[:, boundaries], self.trials[:, boundaries]
        )


class Patterns:
    """The distinct response patterns of a design's persons.

    Parameters
    ----------
    design
        The responses.
    thresholds
        (item, threshold): which intercepts exist, if they come from other data. A response in a
        category that has no threshold counts as one in the nearest category below that has.

    Attributes
    ----------
    of_person : (person,) the position of each person's pattern.
    weights : (pattern,) the number of persons with each pattern.
    item : (boundary,) the item of each boundary, in the order of ``intercepts[thresholds]``.
    width : about how many numbers are stored for a pattern.
    """

    def __init__(self, design: Design, thresholds: Bools | None = None) -> None:
        self.thresholds = design.thresholds if thresholds is None else thresholds
        self.item = np.nonzero(self.thresholds)[0]
        below, above = _boundary_tables(self.thresholds)
        first, inverse, counts = distinct_persons(design)
        chosen = _count_table(design, first)
        successes, trials = chosen @ below, chosen @ (below + above)
        complete = np.zeros(len(first), bool)
        if not sparse.issparse(trials):
            complete = (trials == 1).all(axis=1)
        order = np.argsort(~complete, kind="stable")
        self.of_person = np.argsort(order)[inverse]
        self.weights = counts[order].astype(float)
        self.width = trials.size // max(1, len(first))
        self._n_complete = int(complete.sum())
        self._successes, self._trials = successes[order], trials[order[self._n_complete :]]

    def __len__(self) -> int:
        return len(self.weights)

    def blocks(self, n_nodes: int, size: int = 2**17) -> Iterator[Block]:
        """Cut the patterns into blocks of about `size` values on a grid of `n_nodes`."""
        step, split = max(64, size // n_nodes), self._n_complete
        for start in range(0, split, step):
            rows = slice(start, min(start + step, split))
            ones = np.ones((1, len(self.item)))
            yield Block(rows, self.weights[rows], self._successes[rows], ones)
        for start in range(split, len(self), step):
            rows = slice(start, min(start + step, len(self)))
            trials = self._trials[start - split : rows.stop - split]
            yield Block(rows, self.weights[rows], self._successes[rows], trials)

    def most_trials(self, values: Floats) -> Floats:
        """Return the largest sum, over patterns, of (boundary, ...) `values` at their trials."""
        largest = (self._trials @ values).max(axis=0, initial=0.0)
        return np.maximum(largest, values.sum(axis=0)) if self._n_complete else largest


def _boundary_tables(thresholds: Bools) -> tuple[Table, Table]:
    """Mark, for each (item, category), the boundary just below it and the one just above."""
    passed = np.cumsum(np.pad(thresholds, ((0, 0), (1, 0))), axis=1)
    total = passed[:, -1:]
    following = (np.cumsum(total)[:, None] - total + passed).ravel()

    def table(exists: Bools, boundary: Ints) -> Table:
        rows = np.flatnonzero(exists)
        shape = (passed.size, thresholds.sum())
        return sparse.csr_array((np.ones(len(rows)), (rows, boundary[rows])), shape=shape)

    return table(passed > 0, following - 1), table(passed < total, following)


def distinct_persons(design: Design) -> tuple[Ints, Ints, Ints]:
    """Return a person with each pattern, each person's pattern, and how many persons have each.

    Persons are grouped by a 64-bit fingerprint of their responses, whatever the order of cells.
    """
    keys = np.random.default_rng(0).integers(2**64, size=design.counts.size, dtype=np.uint64)
    fingerprints = np.zeros(design.n_persons, np.uint64)
    np.add.at(fingerprints, design.person, keys[design.codes])
    return np.unique(fingerprints, return_index=True, return_inverse=True, return_counts=True)[1:]


def _count_table(design: Design, persons: Ints) -> Table:
    """Count how often each of `persons` gave each (item, category)."""
    row = np.full(design.n_persons, -1)
    row[persons] = np.arange(len(persons))
    rows = row[design.person]
    kept = rows >= 0
    shape = (len(persons), design.counts.size)
    table = sparse.coo_array((np.ones(kept.sum()), (rows[kept], design.codes[kept])), shape=shape)
    dense = table.nnz >= _SPARSE_BELOW * len(persons) * design.n_items
    return table.toarray() if dense else table.tocsr()
