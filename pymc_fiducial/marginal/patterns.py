"""Responses as the distinct patterns among persons, in the form that the likelihood needs."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from pymc_fiducial.array_types import Floats, Ints
from pymc_fiducial.marginal.terms import terms_of
from pymc_fiducial.model.design import Design
from pymc_fiducial.model.parameters import Parameters
from pymc_fiducial.model.responses import Responses

#: A dense array, or a sparse one where most responses are missing.
type Table = Any

#: Taking persons in batches keeps the tables of their responses small.
PERSONS_AT_ONCE = 4096
_RESPONSES_AN_ITEM = 64  # in a batch, to repay tabulating the item's curves
_SPARSE_BELOW = 0.06  # the share of responses under which sparse products are the faster


class Block(NamedTuple):
    """Some patterns, few enough to hold a value for each of them at every node of a grid."""

    rows: slice  #: their positions among all patterns
    weights: Floats  #: (pattern,): how many persons gave each
    linear: Table  #: (pattern, logit): the weight of each logit in the log likelihood
    counts: Table  #: (pattern, term), or a single row if all are one


class Patterns:
    """The distinct response patterns of a design's persons.

    Persons share a pattern only if they also share a **law** of abilities: a group and covariates.

    Attributes
    ----------
    design : the responses and their model.
    terms : the `Terms` of that model.
    of_person : (person,) the position of each person's pattern.
    examples : (pattern,) a person with each pattern.
    weights : (pattern,) the number of persons with each pattern.
    laws : `Responses` without cells, whose persons are the distinct laws.
    law : (pattern,) the position of each pattern's law.
    width : about how many numbers are stored for a pattern.
    """

    def __init__(self, design: Design) -> None:
        self.design, self.terms = design, terms_of(design.spec, 0)
        first, inverse, sizes = distinct_persons(design.responses)
        chosen = _count_table(design.responses, first)
        linear, counts = chosen @ self.terms.linear, chosen @ self.terms.contains
        complete = np.zeros(len(first), bool)
        if not sparse.issparse(counts):
            complete = (counts == 1).all(axis=1)
        members, law = _distinct_laws(design.responses)
        order = np.lexsort([law[first], ~complete])
        self.of_person, self.examples = np.argsort(order)[inverse], first[order]
        self.weights = sizes[order].astype(float)
        self.laws = design.responses.without_cells().select(members)
        self.law = law[self.examples]
        self.width = counts.size // max(1, len(first))
        self._n_complete = int(complete.sum())
        self._linear, self._counts = linear[order], counts[order[self._n_complete :]]

    def __len__(self) -> int:
        return len(self.weights)

    def blocks(self, n_nodes: int, size: int = 2**17) -> Iterator[Block]:
        """Cut the patterns into blocks of about `size` values on a grid of `n_nodes`."""
        step, split = max(64, size // n_nodes), self._n_complete
        for start in range(0, split, step):
            rows = slice(start, min(start + step, split))
            ones = np.ones((1, len(self.terms.term_item)))
            yield Block(rows, self.weights[rows], self._linear[rows], ones)
        for start in range(split, len(self), step):
            rows = slice(start, min(start + step, len(self)))
            counts = self._counts[start - split : rows.stop - split]
            yield Block(rows, self.weights[rows], self._linear[rows], counts)

    def means(self, draws: Parameters) -> Floats:
        """Return the (..., law, factor) means of the abilities."""
        return self.design.spec.population.person_means(self.laws, draws)

    def largest_sum(self, values: Floats) -> Floats:
        """Return the most that (logit, ...) `values` add up to over one pattern's faces."""
        by_term = np.zeros((len(self.terms.term_item), *values.shape[1:]))
        np.add.at(by_term, self.terms.face_term, values[self.terms.face_logit])
        largest = (self._counts @ by_term).max(axis=0, initial=0.0)
        return np.maximum(largest, by_term.sum(axis=0)) if self._n_complete else largest


def in_batches(design: Design, order: Ints | None = None) -> Iterator[tuple[Ints, Patterns]]:
    """Yield all persons, batch by batch in `order`, with their response patterns."""
    order = np.arange(design.n_persons) if order is None else order
    repaying = _RESPONSES_AN_ITEM * design.n_items / max(design.responses.answered.mean(), 1)
    size = max(PERSONS_AT_ONCE, int(repaying))
    for start in range(0, len(order), size):
        persons = order[start : start + size]
        yield persons, Patterns(replace(design, responses=design.responses.select(persons)))


def distinct_persons(responses: Responses) -> tuple[Ints, Ints, Ints]:
    """Return a person with each pattern, each person's pattern, and how many persons have each.

    Persons are grouped by a 64-bit fingerprint of their group, their covariates and their
    responses, whatever the order of cells.
    """
    members, law = _distinct_laws(responses)
    size = responses.counts.size
    keys = np.random.default_rng(0).integers(2**64, size=size + len(members), dtype=np.uint64)
    fingerprints = (keys[size:] - keys[size : size + 1])[law]
    np.add.at(fingerprints, responses.person, keys[responses.codes])
    return np.unique(fingerprints, return_index=True, return_inverse=True, return_counts=True)[1:]


def _distinct_laws(responses: Responses) -> tuple[Ints, Ints]:
    """Return a person with each group and covariates, by group, and each person's place there."""
    rows, covariates = responses.groups, responses.covariates
    if covariates is None:
        return np.unique(rows, return_index=True, return_inverse=True)[1:]
    return np.unique(np.c_[rows, covariates], return_index=True, return_inverse=True, axis=0)[1:]


def _count_table(responses: Responses, persons: Ints) -> Table:
    """Count how often each of `persons` gave each (item, category)."""
    row = np.full(len(responses.persons), -1)
    row[persons] = np.arange(len(persons))
    rows = row[responses.person]
    kept = rows >= 0
    shape = (len(persons), responses.counts.size)
    table = sparse.coo_array((np.ones(kept.sum()), (rows[kept], responses.codes[kept])), shape)
    dense = table.nnz >= _SPARSE_BELOW * len(persons) * len(responses.items)
    return table.toarray() if dense else table.tocsr()
