"""Symmetric tables of items by items, held only at the pairs that share a respondent."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from pymc_fiducial.array_types import Bools, Floats
from pymc_fiducial.model.responses import Responses

#: A table may have so many pairs, or else so many for each response.
MOST_PAIRS, _PARTNERS = 2**22, 4
_MOST_STEPS, _STEPS_A_CHECK, _CONVERGED = 72, 8, 1e-10


class Pairs:
    """The ordered pairs of different items that someone answered together.

    Where those would far outnumber the responses, each person's are dealt at random into short
    records, and a pair counts only within one. That never happens with up to 2,048 items.

    Attributes
    ----------
    first, second : (pair,) the items, sorted.
    together : (pair,) how many records have both.
    """

    def __init__(self, responses: Responses) -> None:
        self._records, self._n_items = _short_records(responses), len(responses.items)
        ones = np.ones(len(responses), np.float32)
        counts = sparse.coo_array(cross_products(self._records, ones))
        apart = counts.row != counts.col
        self.first, self.second = counts.row[apart], counts.col[apart]
        self.together = counts.data[apart].astype(float)
        self._starts = np.searchsorted(self.first, np.arange(self._n_items + 1))

    def products(self, values: Floats) -> Floats:
        """Return the (pair,) sums over records of the products of (cell,) values."""
        if not len(self.first):
            return np.zeros(0)
        return cross_products(self._records, values)[self.first, self.second]

    def matrix(self, values: Floats) -> sparse.csr_array:
        """Return the table of (pair,) values, or a block-diagonal one of (table, pair) values."""
        tables = np.arange(len(np.atleast_2d(values)), dtype=np.int32)[:, None]
        starts = np.r_[0, (self._starts[1:] + tables * len(self.first)).ravel()].astype(np.int32)
        columns = (self.second + tables * self._n_items).ravel()
        return sparse.csr_array((values.ravel(), columns, starts), (len(starts) - 1,) * 2)


def _short_records(responses: Responses) -> Responses:
    lengths, most = responses.answered, max(MOST_PAIRS, _PARTNERS * len(responses))
    if min(len(responses.items) ** 2, int(lengths @ lengths)) <= most:
        return responses
    parts = -(-lengths // (most // len(responses)))
    part = np.random.default_rng(0).integers(parts[responses.person])
    record = (parts.cumsum() - parts)[responses.person] + part
    return replace(responses, person=record, persons=range(parts.sum()))


def product_table(responses: Responses, values: Floats) -> Any:
    """Return the (person, item) table of (cell,) values in the form that multiplies fastest."""
    shape = (len(responses.persons), len(responses.items))
    if 8 * len(values) <= shape[0] * shape[1]:
        return responses.table(values)
    dense = np.zeros(shape, values.dtype)
    places = responses.person.astype(np.intp, copy=False) * shape[1] + responses.item
    np.add.at(dense.ravel(), places, values)
    return dense


def cross_products(responses: Responses, values: Floats) -> Any:
    """Return (item, item) sums over persons of the products of (cell,) values; perhaps sparse."""
    table = product_table(responses, values)
    products = table.T @ table
    # Turning columns into rows sorts each, which makes them quick to index.
    return products.tocsr() if sparse.issparse(products) else products


def leading_axes(times: Callable[[Floats], Floats], support: Bools) -> tuple[Floats, Floats]:
    """Return the largest eigenvalue and its vector for symmetric tables whose diagonal is zero.

    `times` multiplies each by its row of (table, item) vectors, and only the items in the (table,
    item) `support` count. This is Lanczos's method. ARPACK's takes one table at a time, and
    restarts at random where eigenvalues tie, so that a seed would not reproduce a fit.
    """
    n_tables, n_items = support.shape
    size = min(_MOST_STEPS, np.count_nonzero(support, axis=1).max())
    basis, projected = np.zeros((n_tables, size, n_items)), np.zeros((n_tables, size, size))
    vectors = support * np.random.default_rng(0).uniform(0.5, 1.5, n_items)
    lengths = np.linalg.norm(vectors, axis=1)
    for step in range(1, size + 1):
        basis[:, step - 1] = vectors / np.where(lengths > _CONVERGED, lengths, np.inf)[:, None]
        vectors, known = support * times(basis[:, step - 1]), basis[:, :step]
        for _ in range(2):  # once leaves rounding errors that grow
            overlaps = np.matvec(known, vectors)
            projected[:, step - 1, :step] += overlaps
            vectors -= np.vecmat(overlaps, known)
        lengths = np.linalg.norm(vectors, axis=1)
        if step == size or step % _STEPS_A_CHECK == 0 or lengths.max() <= _CONVERGED:
            values, axes = np.linalg.eigh(projected[:, :step, :step])
            if np.max(lengths * np.abs(axes[:, -1, -1])) <= _CONVERGED:
                break
    return values[:, -1], np.vecmat(axes[..., -1], known)
