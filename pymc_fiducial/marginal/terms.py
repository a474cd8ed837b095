"""A response's log probability as a linear part plus one curved **term**, for any item family.

Where the log odds are linear, all responses to an item share a term, the log probability of its
lowest category. Otherwise each category is a term, and there is no linear part. Logits are listed
as in `ModelSpec.logit_rows`, and a **face** is a term with a logit that it depends on.
"""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import numpy as np
from scipy import sparse

from pymc_fiducial.array_types import Floats, Ints
from pymc_fiducial.model.spec import ModelSpec

_STEP = 1e-5  # of a central difference: its error and its rounding are both near 1e-10
_TINY = 1e-300  # stands for a probability that has underflowed


class Terms:
    """The terms of a model's items, and `extra` logits after theirs that have only a linear part.

    Attributes
    ----------
    logit_item, term_item : (logit,) and (term,) the item of each.
    linear, contains : sparse (item * category, logit) and (item * category, term) weights.
    n_logits, has_linear : their number, and whether any has a linear part.
    face_term, face_logit : (face,) in the order of the terms.
    """

    def __init__(self, spec: ModelSpec, extra: int) -> None:
        kept = spec.possible.copy()
        log_odds = [form.family.log_odds(len(form.categories)) for form in spec.formats]
        for form, weights in zip(spec.formats, log_odds, strict=True):
            kept[form.items, form.categories[1:]] = weights is None
        self.logit_item, self.term_item = spec.logit_item, np.nonzero(kept)[0]
        self._formats, linear, contains, faces = [], [], [], []
        for form, weights in zip(spec.formats, log_odds, strict=True):
            codes = form.items * kept.shape[1] + form.categories
            logits = form.logits
            terms = np.reshape(kept.cumsum() - 1, kept.shape)[form.items, form.categories]
            contains.append((1.0, codes, terms))
            if weights is not None:
                linear.append((weights[..., None], codes[:, None], logits))
                terms = terms[:1]
            in_order = -np.arange(len(logits), dtype=float)
            depends = np.nonzero(form.family.gradients(in_order)[: len(terms)])
            faces.append(np.reshape([terms[depends[0]], logits[depends[1]]], (2, -1)))
            self._formats.append((form.family, logits, terms, depends, weights))
        self.linear = _sparse(linear, (kept.size, len(self.logit_item)))
        self.contains = _sparse(contains, (kept.size, len(self.term_item)))
        term, logit = np.hstack(faces)
        self._order = np.argsort(term, kind="stable")
        self.face_term = term[self._order]
        self.face_logit = logit[self._order]
        self.n_logits, self.has_linear = len(self.logit_item) + extra, self.linear.nnz + extra > 0
        self._face_sums = sparse.eye_array(self.n_logits, format="csr")[self.face_logit]
        self._one_each = np.array_equal(self.face_logit, np.arange(self.n_logits))

    def by_logit(self, table: Any) -> Any:
        """Add up the (row, face) entries of each logit, which for binary items is nothing to do."""
        return table if self._one_each else table @ self._face_sums

    def allows(self, intercepts: Floats) -> bool:
        """Say whether (logit,) intercepts give every category a chance, as ordered ones do."""
        ordered = (own for family, own, *_ in self._formats if family.descending)
        return all((np.diff(intercepts[own], axis=0) < 0).all() for own in ordered)

    def values(self, logits: Floats) -> Floats:
        """Return the (term, node) values for (logit, node) logits."""
        values = np.empty((len(self.term_item), logits.shape[1]))
        for family, own, terms, _, weights in self._formats:
            chances = np.maximum(family.probabilities(logits[own]), _TINY)
            if weights is None or chances[0].min() > _TINY:
                values[terms] = np.log(chances[: len(terms)])
            else:
                # The linear part would outgrow the floor, so start from a likelier category.
                values[terms] = np.min(np.log(chances) - np.tensordot(weights, logits[own], 1), 0)
        return values

    def gradients(self, logits: Floats) -> Floats:
        """Return the (face, node) derivatives."""
        faces = [
            family.gradients(logits[own])[depends].reshape(-1, logits.shape[1])
            for family, own, _, depends, _ in self._formats
        ]
        return np.concatenate(faces)[self._order]

    def curvatures(self, logits: Floats, weights: Floats) -> Iterator[tuple[Ints, Ints, Floats]]:
        """Yield pairs of logits, with second derivatives of a (term, node) weighted sum by node."""
        for family, own, terms, *_ in self._formats:
            for step, moved in zip(_STEP * np.eye(len(own))[..., None, None], own, strict=True):
                change = family.gradients(logits[own] + step) - family.gradients(logits[own] - step)
                total = np.einsum("klin,kin->lin", change[: len(terms)], weights[terms])
                yield own, moved, total / (2 * _STEP)


@lru_cache(maxsize=4)
def terms_of(spec: ModelSpec, extra: int) -> Terms:
    """Return a model's `Terms`, which its groups and its batches of persons share."""
    return Terms(spec, extra)


def _sparse(entries: list[Any], shape: tuple[int, int]) -> sparse.csr_array:
    """Gather (value, row, column) triples of arrays that broadcast."""
    triples = [np.reshape(np.broadcast_arrays(*entry), (3, -1)) for entry in entries]
    values, *index = np.hstack([np.empty((3, 0)), *triples])
    return sparse.csr_array((values, np.array(index, np.intp)), shape=shape)
