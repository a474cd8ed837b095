"""Matching new persons' responses to the items and categories of a fit."""

import warnings
from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from pymc_fiducial.data.by_person import detach
from pymc_fiducial.data.dif import source_items
from pymc_fiducial.data.labels import as_text
from pymc_fiducial.data.long import from_long
from pymc_fiducial.data.pairs import is_long
from pymc_fiducial.data.validation import as_frame, coded_like
from pymc_fiducial.messages import listing
from pymc_fiducial.model.design import Design


def scored_persons(
    design: Design, responses: Any, by: Any = None, covariates: Any = None
) -> tuple[Design, pd.Index]:
    """Return the model with `responses` and their index; by default, the calibration's."""
    if responses is None:
        if by is not None or covariates is not None:
            raise ValueError(
                "by= and covariates= describe new persons, so pass their responses too. The "
                "calibration's persons keep the groups and covariates that they were fitted with."
            )
        return design, pd.Index(design.responses.persons)
    frame, named = _as_table(design, responses)
    if by is not None and pd.api.types.is_scalar(by) and not (isinstance(by, str) and by in frame):
        by = [by] * len(frame)
    frame, background = detach(frame, {"by": by, "covariates": covariates})
    spec, frame = design.spec, _fitted_columns(design, frame, named)
    items, categories = spec.labels.items, spec.labels.categories
    new = Design(coded_like(design.responses, frame, **background), spec)
    if spec.labels.splits:
        used = pd.Series(new.responses.counts.sum(axis=1), source_items(new.responses))
        lost = used.groupby(level=0, sort=False).sum().to_numpy() < frame.count().to_numpy()
        if lost.any():
            warnings.warn(
                f"Scores leave out the responses to {listing(frame.columns[lost], noun='item')} "
                "from groups for which the calibration has no estimate of it.",
                stacklevel=3,
            )
    unseen = np.argwhere((new.responses.counts > 0) & ~spec.possible)
    if len(unseen):
        named = [f"{categories[k]!r} of item {items[j]!r}" for j, k in unseen]
        warnings.warn(
            f"Nobody in the calibration sample chose {listing(named, show=str)}. Such a response "
            "is scored as the item's next lower category, or else as its lowest.",
            stacklevel=3,
        )
        lowest = spec.possible.argmax(axis=1)[:, None]
        own = np.where(spec.possible, np.arange(len(categories)), lowest)
        new = new.with_categories(np.maximum.accumulate(own, axis=1).take(new.responses.codes))
    return new, frame.index


def _as_table(design: Design, responses: Any) -> tuple[pd.DataFrame, bool]:
    """Return a row for each person, and whether the columns have names."""
    if is_long(responses) and responses.index.nlevels == 2:
        cells = responses.rename_axis(["person", "item"]).to_frame("response")
        frame = from_long(cells, person="person", item="item", response="response")
        given = set(map(as_text, frame.columns))
        others = [item for item in _sources(design) if as_text(item) not in given]
        return frame.reindex(columns=[*frame, *others]).rename_axis(responses.index.names[0]), True
    if isinstance(responses, pd.Series):
        responses = responses.to_frame().T
    named = isinstance(responses, pd.DataFrame | dict) or hasattr(responses, "to_pandas")
    return as_frame(responses), named


def _sources(design: Design) -> list[Hashable]:
    return list(dict.fromkeys(source_items(design.responses)))


def _fitted_columns(design: Design, frame: pd.DataFrame, named: bool) -> pd.DataFrame:
    """Return the columns of the fit's items, in its order: by name, or an array's by position.

    Unbounded items do not enter a score, so a table may have them or not.
    """
    items, listed = _sources(design), _sources(design.whole)
    if not named:
        if frame.shape[1] != len(listed):
            raise ValueError(
                f"The array has {frame.shape[1]} columns, but the fit has {len(listed)} items. "
                "Pass a DataFrame to match them by name."
            )
        frame = frame.set_axis(listed, axis=1)
    names = pd.Index([as_text(name) for name in frame.columns])
    wanted = pd.Index([as_text(item) for item in items])
    absent, used = ~wanted.isin(names), names.isin(wanted)
    extra = ~names.isin([as_text(item) for item in listed])
    others = listing(frame.columns, where=extra, noun="column")
    if absent.any():
        unknown = f", and have the unknown {others}" if extra.any() else ""
        raise ValueError(
            f"The responses lack the fit's {listing(items, where=absent, noun='item')}{unknown}. "
            "Correct the names, or add a column of NaN for an item that nobody was given. "
            "To match by position, pass responses.to_numpy()."
        )
    repeated = names.duplicated() & used
    if repeated.any():
        raise ValueError(f"The table repeats {listing(names[repeated].unique(), noun='item')}.")
    if extra.any():
        warnings.warn(f"Scores leave out the {others}, which the fit does not have.", stacklevel=4)
    columns = np.flatnonzero(used)[names[used].get_indexer(wanted)]
    return frame.iloc[:, columns].set_axis(items, axis=1)
