"""Loadings laid out as items by factors."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from pymc_fiducial.arguments import check_prob
from pymc_fiducial.array_types import Bools, Floats, Ints
from pymc_fiducial.fits.debiased import fit_rows
from pymc_fiducial.fits.fit import Fit, read_fit
from pymc_fiducial.fits.metrics import general_factor
from pymc_fiducial.fits.table_rows import stacked, subjects
from pymc_fiducial.model.identification import why_unbounded
from pymc_fiducial.model.spec import ModelSpec
from pymc_fiducial.tables.notes import undetermined
from pymc_fiducial.tables.summary import label_kind, tabulate


class LoadingGrid(NamedTuple):
    """Loadings by item and factor, with a last column of communalities; NaN where none is free."""

    order: Ints  #: (item,): the items in the order to show them
    median: Floats  #: (item, factor + 1)
    lower: Floats
    upper: Floats
    doubtful: Bools  #: where the data do not determine the entry
    notes: list[str]  #: (item,)

    @property
    def excludes_zero(self) -> Bools:
        """Which intervals lie on one side of zero."""
        return (self.lower > 0) | (self.upper < 0)


def loading_table(
    idata: xr.DataTree,
    *,
    prob: float = 0.95,
    intervals: bool = True,
    sort: bool = False,
    model: pm.Model | None = None,
) -> pd.DataFrame:
    """Lay out standardized loadings as items by factors, for reading.

    A star marks an interval that excludes zero. A loading that the data do not determine (not
    supported, not identified, or held by a restriction) has a question mark instead. For numbers
    to compute with, use ``summary(idata, metric="loadings")``.

    Parameters
    ----------
    idata : DataTree
        A fiducial or Bayesian fit, or the result of `rotate`.
    prob : float
        The probability of each interval.
    intervals : bool
        Whether to show the limits beside each median.
    sort : bool
        Whether to group the items by their largest loading.
    model : pymc.Model, optional
        The model that was sampled, if it is not from one of this package's builders.

    Returns
    -------
    DataFrame
        Text such as ``0.62* [0.55, 0.68]``, with a row for each item and a column for each
        factor, then ``communality`` and ``note``. A slope fixed at zero leaves its cell empty.
    """
    check_prob(prob)
    fit = read_fit(idata, model)
    grid, labels = loading_grid(fit, prob, sort), fit.design.whole.spec.labels
    marks = np.where(grid.doubtful, "?", np.where(grid.excludes_zero, "*", " "))
    marks[:, -1] = " "

    def cell(entry: tuple[int, int]) -> str:
        if np.isnan(grid.median[entry]):
            return marks[entry].strip()
        limits = f" [{grid.lower[entry]:5.2f}, {grid.upper[entry]:5.2f}]" if intervals else ""
        return f"{grid.median[entry]:.2f}{marks[entry]}{limits}"

    table = pd.DataFrame(
        [[cell((j, d)) for d in range(marks.shape[1])] + [grid.notes[j]] for j in grid.order],
        index=[labels.items[j] for j in grid.order],
        columns=[*labels.factors, "communality", "note"],
    )
    return label_kind(table, fit, prob)


def loading_grid(fit: Fit, prob: float, sort: bool) -> LoadingGrid:
    """Summarize a fit's loadings and communalities, by item and factor."""
    design = fit.design
    if not design.spec.map.free.any():
        raise ValueError("This model has no free slopes, and so no loadings. Use pf.summary.")
    blocks = [rows for rows in fit_rows(fit, "loadings") if rows.name in ("loading", "communality")]
    table = tabulate(fit, blocks, [stacked(blocks)[1]], prob)
    items, factors = subjects(blocks)
    row, item = items.nonzero()
    column = np.where(factors.any(axis=1), factors.argmax(axis=1), design.n_factors)[row]
    limits = np.full((3, design.n_items, design.n_factors + 1), np.nan)
    limits[:, item, column] = table[["median", "lower", "upper"]].to_numpy()[row].T

    texts = [dict.fromkeys(["fixed"] if given else []) for given in design.spec.given]
    doubtful = np.zeros(limits.shape[1:], bool)
    for j, d, note in zip(item, column, table["note"].to_numpy()[row], strict=True):
        texts[j].update(dict.fromkeys(note.split("; ") if note else []))
        doubtful[j, d] = undetermined(note)

    # An unbounded item has no loadings of its own, and shares only a common one.
    whole, reasons = design.whole, why_unbounded(design.whole)
    source = whole.estimable_positions.clip(0)
    limits, doubtful = limits[:, source], doubtful[source]
    if not design.spec.map.common_slope:
        limits[:, whole.unbounded] = np.nan
        doubtful[whole.unbounded, :-1] = whole.spec.map.free[whole.unbounded]
    notes = [reasons.get(j, "; ".join(texts[k])) for j, k in enumerate(source)]
    order = _by_largest_loading(whole.spec, limits[0, :, :-1]) if sort else np.arange(len(notes))
    median, lower, upper = limits
    return LoadingGrid(order, median, lower, upper, doubtful, notes)


def _by_largest_loading(spec: ModelSpec, medians: Floats) -> Ints:
    """Order the items by main factor, a general one aside, and then by decreasing loading."""
    sizes = np.nan_to_num(np.abs(medians))
    general = general_factor(spec)
    if general is not None:
        sizes[:, general] *= spec.map.loads.sum(axis=1) == 1
    return np.lexsort([-sizes.max(axis=1), sizes.argmax(axis=1), np.isnan(medians).all(axis=1)])
