"""Splitting an item with DIF into one item for each group that answered it."""

from dataclasses import replace
from typing import Any

import numpy as np

from pymc_fiducial.array_types import Ints
from pymc_fiducial.data.labels import as_list, as_text, storable, suggestion, text_index
from pymc_fiducial.messages import listing
from pymc_fiducial.model.responses import Responses


def split_items(responses: Responses, dif: Any) -> tuple[Responses, Ints]:
    """Split the items named in `dif`, and return the position of each new item's source too."""
    named = {as_text(name): name for name in ([] if dif is None else as_list(dif))}
    groups, texts = responses.coding.groups, list(map(as_text, responses.items))
    if not named:
        return responses, np.arange(len(texts))
    if not groups:
        raise ValueError("dif= names items that differ by group, so give the groups in by=.")
    for name in (name for text, name in named.items() if text not in texts):
        hint = suggestion(name, responses.items, "items")
        raise ValueError(f"dif= names {name!r}, which is not an item. {hint}")
    answered = np.zeros((len(texts), len(groups)), bool)
    answered[responses.item, responses.groups[responses.person]] = True
    answered[~np.isin(texts, list(named))] = False
    source, group = np.nonzero(np.c_[~answered.any(axis=1), answered])
    items = storable(
        [
            f"{texts[j]}, {groups[g - 1]}" if g else responses.items[j]
            for j, g in zip(source, group, strict=True)
        ]
    )
    if not items.is_unique:
        repeated = listing(items[items.duplicated()], noun="item")
        raise ValueError(f"dif= would make the {repeated}, which the table has. Rename it.")
    splits = {item: int(g) - 1 for item, g in zip(items, group, strict=True) if g}
    scales = [responses.scales.get(responses.items[j]) for j in source]
    like = replace(
        responses,
        items=tuple(items.tolist()),
        scales={item: scale for item, scale in zip(items, scales, strict=True) if scale},
        coding=responses.coding._replace(splits=splits),
    )
    return split_like(like, responses), source


def split_like(fitted: Responses, responses: Responses) -> Responses:
    """Give each cell its group's item of `fitted`, and drop it if that group has none."""
    if not fitted.coding.splits:
        return responses
    known = text_index(responses.items)
    sources = known.get_indexer(text_index(fitted.sources))
    places = np.full((len(known), len(fitted.coding.groups)), -1)
    for j, (source, item) in enumerate(zip(sources, fitted.items, strict=True)):
        places[source, fitted.coding.splits.get(item, slice(None))] = j
    items = places[responses.item, responses.groups[responses.person]]
    return replace(
        responses.with_cells(items >= 0),
        item=items[items >= 0],
        items=fitted.items,
        scales=fitted.scales,
        coding=fitted.coding,
    )
