"""The table of medians, intervals, diagnostics and notes."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from pymc_fiducial.arguments import check_prob
from pymc_fiducial.array_types import Floats
from pymc_fiducial.fits.bands import median_and_limits
from pymc_fiducial.fits.debiased import fit_columns
from pymc_fiducial.fits.diagnostics import Diagnostics, diagnose
from pymc_fiducial.fits.fit import Fit, read_fit
from pymc_fiducial.fits.metrics import check_metric, metric_values, row_layout
from pymc_fiducial.fits.table_rows import TableRows, stacked
from pymc_fiducial.geometry.conservative import conservative_limits
from pymc_fiducial.geometry.open_sets import open_limits
from pymc_fiducial.tables.notes import limit_notes, row_notes
from pymc_fiducial.tables.unbounded import unbounded_rows, with_unbounded_rows


def summary(
    idata: xr.DataTree,
    *,
    metric: str = "slope-intercept",
    prob: float = 0.95,
    conservative: bool = False,
    random_seed: Any = None,
    progressbar: bool = True,
    model: pm.Model | None = None,
) -> pd.DataFrame:
    """Tabulate a fit's medians and equal-tailed intervals.

    Slopes have heavy tails, so the table has no means or standard deviations.

    Parameters
    ----------
    idata : DataTree
        A fiducial or Bayesian fit, or the result of `rotate`.
    metric : {"slope-intercept", "difficulty", "loadings", "logits"}
        ``"difficulty"`` gives the ability at which an item's logit is zero. ``"loadings"`` gives
        standardized loadings, communalities and thresholds, and for a bifactor model the
        explained common variance and omega hierarchical. ``"logits"`` is for a model with a common
        slope: it gives difficulties at a slope of 1, and the abilities' standard deviation.
    prob : float
        The probability of each interval.
    conservative : bool
        Whether to widen the limits so that they hold whichever vertex of each polytope is chosen.
        This draws the polytopes, and takes about as long as sampling did, or longer.
    random_seed : int or Generator, optional
        For the polytopes of conservative limits.
    progressbar : bool
        Whether to show progress while they are drawn.
    model : pymc.Model, optional
        The model that was sampled, if it is not from one of this package's builders.

    Returns
    -------
    DataFrame
        A row for each free quantity, with the columns ``median``, ``lower``, ``upper``,
        ``ess_bulk``, ``ess_tail``, ``r_hat`` and ``note``. The note is empty unless the row needs
        care. The table's corner and ``attrs["kind"]`` tell a fiducial fit from a Bayesian one.
        A constant or barely answered item has one-sided or infinite limits, and no median.
    """
    check_metric(metric)
    check_prob(prob)
    fit = read_fit(idata, model)
    if not conservative:
        return summarize(fit, metric, prob)
    lower, upper = conservative_limits(fit, metric, prob, random_seed, progressbar)
    table = _estimable_rows(fit, metric, prob).rename_axis(columns="conservative")
    lower = np.minimum(lower, table["lower"].to_numpy())  # a debiased row can lie below
    table = table.assign(lower=lower, upper=upper, note=limit_notes(table["note"], lower, upper))
    return _with_unbounded_items(table, fit, metric, prob)


def summarize(fit: Fit, metric: str = "slope-intercept", prob: float = 0.95) -> pd.DataFrame:
    """Return the table of `summary` for a fit that has been read."""
    return _with_unbounded_items(_estimable_rows(fit, metric, prob), fit, metric, prob)


def _estimable_rows(fit: Fit, metric: str, prob: float) -> pd.DataFrame:
    return tabulate(fit, row_layout(fit.reported.spec, metric), fit_columns(fit, metric), prob)


def _with_unbounded_items(table: pd.DataFrame, fit: Fit, metric: str, prob: float) -> pd.DataFrame:
    if fit.design.part_of is None:
        return table
    found = unbounded_statistics(fit, metric, prob)
    consequence = "limits rest on the prior" if len(found) else "left out of the rotation"
    if fit.kind == "fiducial":
        consequence = "limits, but no estimate"
    table = with_unbounded_rows(table, fit.design, metric, consequence)
    table.update(found)
    return table


def unbounded_statistics(fit: Fit, metric: str, prob: float) -> pd.DataFrame:
    """Return the limits of the unbounded items' rows: from the set inverse, or the posterior."""
    whole, labels = fit.design.whole, list(unbounded_rows(fit.design, metric))
    if labels and fit.kind == "fiducial":
        return pd.DataFrame(open_limits(fit, metric, prob), ["lower", "upper"])[labels].T
    if not labels or not fit.has_unbounded:
        return pd.DataFrame(columns=["lower", "upper"], dtype=float)
    # The unbounded items have no say in how a draw is turned.
    reference = np.zeros(whole.spec.map.free.shape)
    reference[~whole.unbounded] = fit.reference
    own = np.isin(stacked(row_layout(whole.spec, metric))[0], labels)
    values = replace(fit, design=whole, reference=reference).by_draw(
        lambda draws: metric_values(whole.spec, draws, metric)[1][..., own]
    )
    return _statistics(labels, [values], prob)[0]


def tabulate(
    fit: Fit, blocks: list[TableRows], parts: Iterable[Floats], prob: float
) -> pd.DataFrame:
    """Summarize the rows of `blocks`, whose (chain, draw, row) values come in `parts`."""
    table, diagnostics = _statistics([x for rows in blocks for x in rows.labels], parts, prob)
    return label_kind(table.assign(note=row_notes(fit, blocks, diagnostics, prob)), fit, prob)


def _statistics(
    labels: list[str], parts: Iterable[Floats], prob: float
) -> tuple[pd.DataFrame, Diagnostics]:
    median, lower, upper, *others = np.hstack(
        [np.vstack([median_and_limits(x, prob, 2), diagnose(x)]) for x in parts]
    )
    diagnostics = Diagnostics(*others)
    columns = {"median": median, "lower": lower, "upper": upper} | diagnostics.columns
    return pd.DataFrame(columns, labels), diagnostics


def kind_name(fit: Fit) -> str:
    """Name the kind of inference, as tables and figures show it."""
    return "Bayesian" if fit.kind == "bayesian" else "fiducial"


def label_kind(table: pd.DataFrame, fit: Fit, prob: float) -> pd.DataFrame:
    """Write the kind of inference into a table's corner and attributes, and return the table."""
    table.columns.name = kind_name(fit)
    table.attrs.update(kind=fit.kind, prob=prob)
    return table
