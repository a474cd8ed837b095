"""Posterior moments of the complete-data score, from which Louis's identity gives the information.

At a node with terms ``x = (1, z)``, a pattern's score for the coefficients of one boundary is
``(successes - trials * p) x``. Multiplying out its square leaves only matrix products, and never
an array over patterns, nodes and parameters at once. Parameters run by term, then by boundary.
"""

import itertools

import numpy as np
from scipy import sparse

from pymc_fiducial.array_types import Floats
from pymc_fiducial.marginal.patterns import Block, Table

_CELLS_AT_ONCE = 2048


def dense(table: Table) -> Floats:
    """Return a dense or sparse table as an array."""
    return table.toarray() if sparse.issparse(table) else table


def side_by_side(tables: list[Table]) -> Table:
    """Join the columns of dense or sparse tables."""
    return sparse.hstack(tables, format="csr") if sparse.issparse(tables[0]) else np.hstack(tables)


def weighted_square(table: Table, weights: Floats) -> Floats:
    """Return the weighted sum of the outer products of a table's rows."""
    scaled = table * np.sqrt(weights)[:, None]
    return dense(scaled.T @ scaled)


def mean_scores(block: Block, posterior: Floats, terms: Floats, success: Floats) -> Table:
    """Return (pattern, parameter) expected scores.

    `posterior` is (pattern, node), `terms` (node, term) and `success` (boundary, node).
    """
    means = posterior @ terms
    return side_by_side(
        [
            block.successes * mean[:, None] - _at_trials(block.trials, posterior, success * term)
            for mean, term in zip(means.T, terms.T, strict=True)
        ]
    )


def second_moments(block: Block, posterior: Floats, terms: Floats, success: Floats) -> Floats:
    """Sum, over persons, the expected outer product of the score plus its expected derivative."""
    n_terms, n_boundaries = terms.shape[1], len(success)
    pairs = list(itertools.combinations_with_replacement(range(n_terms), 2))
    products = np.column_stack([terms[:, a] * terms[:, b] for a, b in pairs])
    mass = posterior * block.weights[:, None]
    successes, trials = block.successes, block.trials
    if trials.shape[0] < len(mass):
        total = mass.sum(axis=0)
        tried = trials.T * total
        hits = successes.T @ mass
        mixed = [hits @ (success * product).T for product in products.T]
        both = [(success * (total * product)) @ success.T for product in products.T]
    else:
        tried = trials.T @ mass
        mixed = [dense(successes.T @ _at_trials(trials, mass, success * x)) for x in products.T]
        both = list(_joint_trials(trials, mass, tried, success, products))
    variances = (tried * success * (1 - success)) @ products
    means = mass @ products
    moments = np.empty((n_terms, n_boundaries, n_terms, n_boundaries))
    for k, (a, b) in enumerate(pairs):
        observed = dense(successes.T @ (successes * means[:, k, None]))
        moment = observed - mixed[k] - mixed[k].T + both[k] - np.diag(variances[:, k])
        moments[a, :, b] = moments[b, :, a] = moment
    return moments.reshape(n_terms * n_boundaries, -1)


def _at_trials(trials: Table, left: Floats, right: Floats) -> Table:
    """Return ``trials * (left @ right.T)``, computing only what a sparse `trials` keeps."""
    if not sparse.issparse(trials):
        product = left @ right.T
        product *= trials
        return product
    cells = trials.tocoo(copy=True)
    for start in range(0, cells.nnz, _CELLS_AT_ONCE):
        some = slice(start, start + _CELLS_AT_ONCE)
        cells.data[some] *= np.einsum("cq,cq->c", left[cells.row[some]], right[cells.col[some]])
    return cells.tocsr()


def _joint_trials(
    trials: Table, mass: Floats, tried: Floats, success: Floats, products: Floats
) -> Floats:
    """Sum (product, boundary, boundary) products of two boundaries' expected successes."""
    n_boundaries = len(success)
    sums = np.zeros((n_boundaries, n_boundaries, products.shape[1]))
    # Where most patterns have a trial, it is less work to take away those that have none.
    usual = trials.mean(axis=0) > 0.5
    columns = sparse.csc_array(trials - usual if usual.any() else trials)
    for b in range(n_boundaries):
        cells = slice(columns.indptr[b], columns.indptr[b + 1])
        rows = columns.indices[cells]
        together = trials[rows, b:].T @ (mass[rows] * columns.data[cells, None])
        if usual[b]:
            together += tried[b:]
        together *= success[b:]
        sums[b, b:] = sums[b:, b] = together @ (products * success[b, :, None])
    return np.moveaxis(sums, -1, 0)
