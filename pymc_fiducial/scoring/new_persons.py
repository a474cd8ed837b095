"""Matching new persons' responses to the items and categories of a fit."""

import warnings
from typing import Any

import numpy as np
import pandas as pd

from pymc_fiducial.data.labels import as_text
from pymc_fiducial.data.validation import as_frame, coded_like
from pymc_fiducial.messages import listing
from pymc_fiducial.model.design import Design


def scored_persons(design: Design, responses: Any) -> tuple[Design, pd.Index]:
    """Return the model with `responses` and their index; by default, the calibration's."""
    if responses is None:
        return design, pd.Index(design.responses.persons)
    spec, frame = design.spec, _fitted_columns(design, responses)
    items, categories = spec.labels.items, spec.labels.categories
    new = Design(coded_like(design.responses, frame), spec)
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


def _fitted_columns(design: Design, responses: Any) -> pd.DataFrame:
    """Return the columns of the fit's items, in its order: by name, or an array's by position.

    Unbounded items do not enter a score, so a table may have them or not.
    """
    items, listed = design.spec.labels.items, design.whole.spec.labels.items
    if isinstance(responses, pd.Series):
        responses = responses.to_frame().T
    frame = as_frame(responses)
    if not (isinstance(responses, pd.DataFrame | dict) or hasattr(responses, "to_pandas")):
        if frame.shape[1] != len(listed):
            raise ValueError(
                f"The array has {frame.shape[1]} columns, but the fit has {len(listed)} items. "
                "Pass a DataFrame to match them by name."
            )
        return frame.loc[:, ~design.whole.unbounded].set_axis(list(items), axis=1)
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
    return frame.iloc[:, columns].set_axis(list(items), axis=1)
