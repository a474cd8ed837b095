"""Finding codes for "no answer" that pass for the lowest or highest category of a rating scale.

Those who choose a real extreme category are extreme on the other items too. Those who left the
item unanswered are average there, and so less extreme than those in the next category.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse, special

from pymc_fiducial.array_types import Bools, Floats, Ints
from pymc_fiducial.messages import listing
from pymc_fiducial.model.responses import Responses
from pymc_fiducial.subsets import in_parts

_ITEMS_AT_ONCE = 100
_MOST_PERSONS = 20_000
_FEWEST_CHOOSERS = 4
_SIGNIFICANT, _BEYOND_DOUBT = 3.3, 4.0
#: An item whose other categories have a lower z than this is too weak to tell.
_CLEAR_TREND = 2.5
#: Careless answers can make up most of a real category that is rarer than this.
_LEAST_SHARE = 0.04


class _End(NamedTuple):
    """How those who chose an item's lowest or highest category answered the other items."""

    item: int
    code: int
    share: float  #: of the item's responses
    reach: float  #: their distance from the other persons, over what a real category would give
    shortfall: float  #: z for their being less extreme than a real category would make them
    reversal: float  #: z for their being less extreme than those in the next category


def refuse_missing_codes(responses: Responses, ordinal: Bools) -> None:
    """Refuse an undeclared extreme code of an `ordinal` item that acts like a missing response."""
    undeclared = ordinal & [not responses.scale(item).declared for item in responses.items]
    if len(responses.categories) < 3 or not any(undeclared):
        return
    ends = pd.DataFrame([x for x in _ends(responses) if undeclared[x.item]], columns=_End._fields)
    significant, beyond_doubt = (_stricter(z, responses) for z in (_SIGNIFICANT, _BEYOND_DOUBT))
    for code, end in ends.groupby("code"):
        having = [
            responses.counts[j, responses.scale(item).positions.get(code, [])].any()
            for j, item in enumerate(responses.items)
        ]
        average = end["reach"] < 0.5
        pooled = end["reversal"].sum() / np.sqrt(len(end))
        if len(end) > 1 and average.mean() >= 0.5 and pooled > _SIGNIFICANT:
            marked = end["reversal"] > 0
        elif np.mean(having) <= 0.5:
            # That most items lack the code is evidence already.
            marked = average & (end["shortfall"] > significant) & (end["reversal"] > 0.5)
        else:
            marked = average & (end["reversal"] > beyond_doubt) & (end["share"] > _LEAST_SHARE)
        if marked.any():
            items = listing([responses.items[j] for j in end["item"][marked]], noun="item")
            raise ValueError(
                f"The code {code} behaves like a missing response on {items}: those who gave it "
                "are not extreme on the other items. If it means no response, use "
                f"responses.replace({code}, np.nan). If it is a category, declare the scale in "
                "categories=."
            )


def _stricter(z: float, responses: Responses) -> float:
    """Raise a critical value for a large bank, whose items each may set off a false alarm."""
    return float(-special.ndtri(special.ndtr(-z) / max(1, len(responses.items) / _ITEMS_AT_ONCE)))


def _ends(responses: Responses) -> Iterator[_End]:
    shape = len(responses.persons), len(responses.items)
    cells = responses.category + 1, (responses.person, responses.item)
    table, clear = sparse.coo_array(cells, shape).tocsc(), _stricter(_CLEAR_TREND, responses)
    for items in in_parts(np.arange(shape[1]), _ITEMS_AT_ONCE):
        block = table[:, items].tocsr()
        rows = np.flatnonzero(np.diff(block.indptr) > 1)
        block = block[rows[:: len(rows) // _MOST_PERSONS + 1]].toarray()
        for j, column, rest in zip(items, block.T, _rest_scores(block).T, strict=True):
            codes = {
                k + 1: code for code, k in responses.scale(responses.items[j]).positions.items()
            }
            for category, *evidence in _item_ends(column[column > 0], rest[column > 0], clear):
                yield _End(int(j), codes[category], *evidence)


def _rest_scores(block: Ints) -> Floats:
    """Sum the other items, weighted by their correlation with each item among the other persons."""
    answered = np.maximum(np.count_nonzero(block, axis=0), 1)
    z = (block - block.sum(axis=0) / answered) * (block > 0)
    z /= np.maximum(np.sqrt(np.sum(z**2, axis=0) / answered), 1e-9)
    products = z.T @ z
    np.fill_diagonal(products, 0)
    return z @ products - z * (np.sum(z**2, axis=1, keepdims=True) - z**2)


def _item_ends(
    chosen: Ints, rest: Floats, clear: float
) -> Iterator[tuple[int, float, float, float, float]]:
    """Regress the rest score on the normal scores of all categories but one, and predict it."""
    categories, codes, counts = np.unique(chosen, return_inverse=True, return_counts=True)
    if len(categories) < 3 or rest.std() < 1e-9:
        return
    means = np.bincount(codes, rest / rest.std()) / counts
    shares = counts / len(chosen)
    cuts = special.ndtri(np.cumsum(shares[:-1]))
    scores = -np.diff(np.exp(-(cuts**2) / 2), prepend=0, append=0) / shares
    for end, beside, sign in ((0, 1, -1), (-1, -2, 1)):
        weights = counts * (categories != categories[end])
        x = sign * (scores - np.average(scores, weights=weights))
        y = sign * (means - np.average(means, weights=weights))
        spread, trend = weights @ x**2, weights @ (x * y)
        if counts[end] >= _FEWEST_CHOOSERS and trend > clear * np.sqrt(spread):
            expected = x[end] * trend / spread
            error = np.sqrt(1 / counts[end] + 1 / weights.sum() + x[end] ** 2 / spread)
            reversal = (y[beside] - y[end]) / np.sqrt(1 / counts[end] + 1 / counts[beside])
            shortfall = (expected - y[end]) / error
            yield categories[end], shares[end], y[end] / expected, shortfall, reversal
