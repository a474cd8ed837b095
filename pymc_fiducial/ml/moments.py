"""Posterior moments of the complete-data score, from which Louis's identity gives the information.

At a node with features ``x = (1, z)``, a pattern's score for one logit's coefficients is ``x``
times its linear weight plus its terms' gradients. Multiplying out the square leaves only matrix
products, never an array over patterns, nodes and parameters. Parameters run by feature, then logit.
"""

import itertools
from typing import NamedTuple

import numpy as np
from scipy import sparse

from pymc_fiducial.array_types import Floats
from pymc_fiducial.marginal.patterns import Block, Table
from pymc_fiducial.marginal.terms import Terms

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


class Tabulated(NamedTuple):
    """Some items' terms on a grid."""

    terms: Terms
    features: Floats  #: (node, 1 + factor)
    gradients: Floats  #: (face, node)


def mean_scores(block: Block, posterior: Floats, table: Tabulated) -> Table:
    """Return (pattern, parameter) expected scores under a (pattern, node) posterior."""
    terms, features, gradients = table
    counts, means = block.counts[:, terms.face_term], posterior @ features
    return side_by_side(
        [
            block.linear * mean[:, None]
            + terms.by_logit(_at_counts(counts, posterior, gradients * feature))
            for mean, feature in zip(means.T, features.T, strict=True)
        ]
    )


def second_moments(block: Block, posterior: Floats, table: Tabulated) -> tuple[Floats, Floats]:
    """Sum the expected outer products of the scores, and each (term, node)'s expected count."""
    terms, features, gradients = table
    pairs = list(itertools.combinations_with_replacement(range(features.shape[1]), 2))
    products = np.column_stack([features[:, a] * features[:, b] for a, b in pairs])
    mass, linear, counts = posterior * block.weights[:, None], block.linear, block.counts
    if counts.shape[0] < len(mass):
        total, weighted = mass.sum(axis=0), linear.T @ mass
        expected = counts.T * total
        mixed = (weighted @ (gradients * x).T for x in products.T)
        curved = [(gradients * (total * x)) @ gradients.T for x in products.T]
    else:
        expected, by_face = counts.T @ mass, counts[:, terms.face_term]
        mixed = (dense(linear.T @ _at_counts(by_face, mass, gradients * x)) for x in products.T)
        curved = list(_curved_moments(counts, mass, expected, table, products))
    means, n_logits = mass @ products, terms.n_logits
    moments = np.empty((features.shape[1], n_logits) * 2)
    for k, (a, b) in enumerate(pairs):
        moment = terms.by_logit(terms.by_logit(curved[k]).T)
        if terms.has_linear:
            cross = terms.by_logit(next(mixed))
            moment += dense(linear.T @ (linear * means[:, k, None])) + cross + cross.T
        moments[a, :, b] = moments[b, :, a] = moment
    return moments.reshape(features.shape[1] * n_logits, -1), expected


def expected_curvature(logits: Floats, expected: Floats, table: Tabulated) -> Floats:
    """Return the (parameter, parameter) derivative of the score, given `expected` counts."""
    features = table.features
    result = np.zeros((len(logits), len(logits), features.shape[1], features.shape[1]))
    for first, second, values in table.terms.curvatures(logits, expected):
        result[first, second] = np.tensordot(values, features[:, None] * features[..., None], 1)
    return result.transpose(2, 0, 3, 1).reshape(len(logits) * features.shape[1], -1)


def _at_counts(counts: Table, left: Floats, right: Floats) -> Table:
    """Return ``counts * (left @ right.T)``, computing only what sparse `counts` keep."""
    if not sparse.issparse(counts):
        product = left @ right.T
        product *= counts
        return product
    cells = counts.tocoo(copy=True)
    for start in range(0, cells.nnz, _CELLS_AT_ONCE):
        some = slice(start, start + _CELLS_AT_ONCE)
        cells.data[some] *= np.einsum("cq,cq->c", left[cells.row[some]], right[cells.col[some]])
    return cells.tocsr()


def _curved_moments(
    counts: Table, mass: Floats, expected: Floats, table: Tabulated, products: Floats
) -> Floats:
    """Sum the (product, face, face) products of two faces' gradients."""
    gradients, face_term = table.gradients, table.terms.face_term
    sums = np.zeros((len(gradients), len(gradients), products.shape[1]))
    # Where most patterns have a term, it is less work to take away those that lack it.
    usual = np.zeros(counts.shape[1], bool) if sparse.issparse(counts) else counts.mean(0) > 0.5
    columns = sparse.csc_array(counts - usual if usual.any() else counts)
    for term, first, n_faces in zip(*np.unique(face_term, True, False, True), strict=True):
        cells = slice(columns.indptr[term], columns.indptr[term + 1])
        rows = columns.indices[cells]
        together = counts[rows, term:].T @ (mass[rows] * columns.data[cells, None])
        if usual[term]:
            together += expected[term:]
        together = together[face_term[first:] - term]
        together *= gradients[first:]
        for f in range(first, first + n_faces):
            sums[f, first:] = sums[first:, f] = together @ (products * gradients[f, :, None])
    return np.moveaxis(sums, -1, 0)
