"""Matching the responses of two fits, whatever their order, coding and items with DIF."""

from typing import Any

import numpy as np
import pandas as pd

from pymc_fiducial.array_types import Ints
from pymc_fiducial.data.labels import as_text, distinct, text_index
from pymc_fiducial.messages import listing
from pymc_fiducial.model.responses import Responses


def match_responses(own: Responses, base: Responses, names: tuple[Any, Any]) -> tuple[Ints, Ints]:
    """Return the position in `base` of each person, and a number for each cell's place there.

    Raises a ValueError, which uses the fits' `names`, unless the responses are the same.
    """

    def refusal(reason: str) -> ValueError:
        return ValueError(
            f"{names[0]!r} and {names[1]!r} are fits of different responses: {reason}. Their "
            "likelihoods cannot be compared. Fit every model to the same table."
        )

    (items, item), (base_items, base_item) = _sources(own), _sources(base)
    persons, base_persons = distinct(own.persons), distinct(base.persons)
    places = []
    for noun, first, second, used in [
        ("item", items, base_items, (item, base_item)),
        ("person", persons, base_persons, (own.person, base.person)),
    ]:
        found = _positions(first, second)
        given = [
            np.bincount(x, minlength=len(labels)) > 0
            for x, labels in zip(used, (first, second), strict=True)
        ]
        lacking = given[1] & ~np.isin(np.arange(len(second)), found[given[0]])
        for name, odd in zip(names, (first[given[0] & (found < 0)], second[lacking]), strict=True):
            if len(odd):
                raise refusal(f"only {name!r} has responses of the {listing(odd, noun=noun)}")
        places.append(found)
    n_items = len(base_items)
    cells = places[1][own.person] * n_items + places[0][item]
    base_cells = base.person.astype(np.intp) * n_items + base_item
    width, differing = max(len(own.categories), len(base.categories)), []
    # Categories agree in their order, or else in the user's codes, as after reverse=.
    for by_code in False, True:
        keys = cells * width + _ranks(own, item, by_code)
        base_keys = base_cells * width + _ranks(base, base_item, by_code)
        if np.array_equal(np.sort(keys), np.sort(base_keys)):
            return places[1], cells
        gaps = pd.Series(keys).value_counts().sub(pd.Series(base_keys).value_counts(), fill_value=0)
        differing.append(np.unique(gaps.index[gaps != 0] // width))
    odd = min(differing, key=len)
    person, column = divmod(odd[0], n_items)
    raise refusal(
        f"they differ at {listing([base_persons[person]], noun='person')} and "
        f"{listing([base_items[column]], noun='item')}"
        + (f", and in {len(odd) - 1:,} more places" if len(odd) > 1 else "")
    )


def _sources(responses: Responses) -> tuple[pd.Index, Ints]:
    """Return the items before any split by group, and each cell's position among them."""
    labels, numbers = responses.distinct_sources()
    return text_index(labels), numbers[responses.item]


def _positions(labels: pd.Index, base: pd.Index) -> Ints:
    """Find labels by their text; or by position, if one side merely counts and none is found."""
    if labels.equals(base):
        return np.arange(len(base))
    texts = [text_index(x) for x in (labels, base)]
    found, numbers = texts[1].get_indexer(texts[0]), pd.RangeIndex(len(base)).astype(str)
    if len(labels) == len(base) and found.max() < 0 and any(x.equals(numbers) for x in texts):
        return np.arange(len(base))
    return found


def _ranks(responses: Responses, sources: Ints, by_code: bool) -> Ints:
    """Rank each cell's category among its source item's chosen ones, by position or by code."""
    item, category = np.nonzero(responses.counts)
    source = np.zeros(len(responses.items), np.intp)
    source[responses.item] = sources
    values: Any = category
    if by_code:
        scales = (responses.scale(label).positions for label in responses.items)
        codes = [{place: as_text(code) for code, place in scale.items()} for scale in scales]
        values = [codes[j].get(int(k), "") for j, k in zip(item, category, strict=True)]
    ranks = np.zeros(responses.counts.shape, np.intp)
    ranks[item, category] = pd.Series(values).groupby(source[item]).rank(method="dense") - 1
    return ranks.take(responses.codes)
