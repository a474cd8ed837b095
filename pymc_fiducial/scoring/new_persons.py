"""Matching new persons' responses to the items and categories of a fit."""

import warnings
from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pymc_fiducial.data.by_person import detach
from pymc_fiducial.data.labels import as_list, as_text, text_index
from pymc_fiducial.data.long import from_long
from pymc_fiducial.data.long_index import is_long
from pymc_fiducial.data.validation import as_frame, coded_like
from pymc_fiducial.fits.item_draws import named_items
from pymc_fiducial.messages import listing
from pymc_fiducial.model.design import Design
from pymc_fiducial.scoring.forms import Items, short_form


def scored_persons(
    design: Design, responses: Any, by: Any = None, covariates: Any = None, items: Items = None
) -> tuple[Design, pd.Index]:
    """Return the model with `responses` and their index; by default, the calibration's.

    The model keeps only the named `items`.
    """
    items = None if items is None else as_list(items)
    listed, wanted = _sources(design.whole), None
    if items is not None:
        sources = design.whole.responses.sources
        wanted = list(dict.fromkeys(sources[j] for j in named_items(design.whole, items)))
        design = short_form(design, items)
    if responses is None:
        if by is not None or covariates is not None:
            raise ValueError(
                "by= and covariates= describe new persons, so pass their responses too. The "
                "calibration's persons keep the groups and covariates that they were fitted with."
            )
        return design, pd.Index(design.responses.persons)
    frame, named = as_table(responses, _sources(design))
    if by is not None and pd.api.types.is_scalar(by) and not (isinstance(by, str) and by in frame):
        by = [by] * len(frame)
    frame, background = detach(frame, {"by": by, "covariates": covariates})
    if not named:
        frame = named_by_position(frame, listed, wanted)
    spec, frame = design.spec, _fitted_columns(design, frame, listed)
    new = Design(coded_like(design.responses, frame, **background), spec)
    if spec.labels.splits:
        used = pd.Series(new.responses.counts.sum(axis=1), new.responses.sources)
        lost = used.groupby(level=0, sort=False).sum().to_numpy() < frame.count().to_numpy()
        if lost.any():
            warnings.warn(
                f"Scores leave out the responses to {listing(frame.columns[lost], noun='item')} "
                "from groups for which the calibration has no estimate of it.",
                stacklevel=4,
            )
    return _without_unseen(new), frame.index


def _without_unseen(design: Design) -> Design:
    """Replace the responses to which the fit gives no probability."""
    spec, cells, nominal = design.spec, design.responses, design.spec.items_with("nominal")
    unseen, labels = np.argwhere((cells.counts > 0) & ~spec.possible), spec.labels
    if not len(unseen):
        return design
    strays = [f"{labels.categories[k]!r} of item {labels.items[j]!r}" for j, k in unseen]
    warnings.warn(
        f"Nobody in the calibration sample chose {listing(strays, show=str)}. Such a response is "
        "scored as the item's next lower category, or else as its lowest"
        + ("; on a nominal item it counts as missing." if nominal[unseen[:, 0]].any() else "."),
        stacklevel=5,
    )
    lowest = spec.possible.argmax(axis=1)[:, None]
    own = np.where(spec.possible, np.arange(len(labels.categories)), lowest)
    category = np.maximum.accumulate(own, axis=1).take(cells.codes)
    kept = (spec.possible | ~nominal[:, None]).take(cells.codes)
    return Design(replace(cells, category=category).with_cells(kept), spec)


def as_table(responses: Any, items: list[Hashable]) -> tuple[pd.DataFrame, bool]:
    """Return a row for each person, and whether the columns have names.

    Long data get a column for each of the `items`, even if nobody answered it.
    """
    if is_long(responses) and responses.index.nlevels == 2:
        cells = responses.rename_axis(["person", "item"]).to_frame("response")
        frame = from_long(cells, person="person", item="item", response="response")
        given = set(map(as_text, frame.columns))
        others = [item for item in items if as_text(item) not in given]
        return frame.reindex(columns=[*frame, *others]).rename_axis(responses.index.names[0]), True
    if isinstance(responses, pd.Series):
        responses = responses.to_frame().T
    named = isinstance(responses, pd.DataFrame | dict) or hasattr(responses, "to_pandas")
    return as_frame(responses), named


def _sources(design: Design) -> list[Hashable]:
    return design.responses.distinct_sources()[0]


def named_by_position(
    frame: pd.DataFrame, listed: list[Hashable], wanted: list[Hashable] | None
) -> pd.DataFrame:
    """Name an array's columns after all of the fit's items, or else after the `wanted` ones."""
    for names in listed, wanted or listed:
        if frame.shape[1] == len(names):
            return frame.set_axis(names, axis=1)
    chosen = f", and items= names {len(wanted)}" if wanted else ""
    raise ValueError(
        f"The array has {frame.shape[1]} columns, but there are {len(listed)} items{chosen}. "
        "Pass a DataFrame to match them by name."
    )


def _fitted_columns(design: Design, frame: pd.DataFrame, listed: list[Hashable]) -> pd.DataFrame:
    """Return the columns of the design's items, in its order.

    The other `listed` items do not enter a score, so a table may have them or not.
    """
    items = _sources(design)
    names, wanted = text_index(frame.columns), text_index(items)
    absent, used = ~wanted.isin(names), names.isin(wanted)
    extra = ~names.isin(text_index(listed))
    others = listing(frame.columns, where=extra, noun="column")
    if absent.any():
        unknown = f", and have the unknown {others}" if extra.any() else ""
        raise ValueError(
            f"The responses lack the fit's {listing(items, where=absent, noun='item')}{unknown}. "
            "Correct the names, or list the items that were given in items=. "
            "To match by position, pass responses.to_numpy()."
        )
    repeated = names.duplicated() & used
    if repeated.any():
        raise ValueError(f"The table repeats {listing(names[repeated].unique(), noun='item')}.")
    if extra.any():
        warnings.warn(f"Scores leave out the {others}, which the fit does not have.", stacklevel=5)
    columns = np.flatnonzero(used)[names[used].get_indexer(wanted)]
    return frame.iloc[:, columns].set_axis(items, axis=1)
