"""The item report: one row an item."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from scipy import special

from pymc_fiducial.arguments import check_prob
from pymc_fiducial.array_types import Bools, Floats
from pymc_fiducial.checks.distractors import option_table, with_options
from pymc_fiducial.checks.item_statistics import (
    mean_squares,
    misfit_notes,
    rest_correlations,
    scored_cells,
)
from pymc_fiducial.fits.bands import interval_levels, median_and_limits, quantiles
from pymc_fiducial.fits.estimates import point_estimates
from pymc_fiducial.fits.fit import Fit
from pymc_fiducial.fits.item_draws import item_draws, read_item_fit
from pymc_fiducial.fits.metrics import metric_rows, row_layout
from pymc_fiducial.fits.table_rows import TableRows
from pymc_fiducial.model.design import Design
from pymc_fiducial.model.families import KINDS, CumulativeProbit, RatingScale
from pymc_fiducial.model.parameters import Parameters
from pymc_fiducial.model.spec import ModelSpec
from pymc_fiducial.model.specify import specify
from pymc_fiducial.tables.summary import label_kind, summarize

_METRICS = ("slope-intercept", "difficulty")
_PARAMETERS = ("slope", "intercept", "difficulty", "guessing")
_LIMITS = ["median", "lower", "upper"]
_DRAWS = 1000
#: An item-rest correlation surely below this gets a note, if the slope may be zero too.
_WEAK = 0.2
_BARELY = "barely related to the other items: check the key"


def item_table(
    idata: xr.DataTree, options: Any = None, *, prob: float = 0.95, model: pm.Model | None = None
) -> pd.DataFrame:
    """Report each item in one row: classical statistics, parameters, fit and notes.

    The table is also an item bank, which a builder takes as ``fixed=``.

    Parameters
    ----------
    idata : DataTree
        A fiducial or Bayesian fit, or the result of `rotate`.
    options : DataFrame, Series or array, optional
        The answers before they were scored, for some or all items: persons by items, or a Series
        indexed by person and item. Labels are matched, and a plain array goes by position.
    prob : float
        The probability of each interval.
    model : pymc.Model, optional
        The model that was sampled, if it is not from one of this package's builders.

    Returns
    -------
    DataFrame
        A row for each item, and for each group's part of an item with DIF. It has:

        - ``n``, ``mean`` and ``item_rest``: the number of responses, their mean, and their
          correlation with the other items of the same factor. A nominal item has no mean.
        - ``slope``, ``intercept``, ``difficulty`` and any ``guessing``: the medians of `summary`,
          with limits such as ``slope_lower``. Brackets name a category or factor, as in
          ``intercept[2]`` and ``intercept_upper[2]``.
        - ``family`` and ``base_category``, the one below the first threshold, unless the items are
          binary; and ``link``, unless it is the logit.
        - ``infit`` and ``outfit``: mean squares, which are near 1 if the item fits.
        - With `options`: the ``key``, and for each option its ``share[A]`` and its correlation
          with the other items, ``option_rest[A]``.
        - ``note``, which is empty unless the item needs care.
    """
    check_prob(prob)
    fit = read_item_fit(idata, model)
    whole, draws = fit.design.whole, item_draws(fit, _DRAWS)
    estimates, kept = point_estimates(draws), np.flatnonzero(~whole.unbounded)
    cells, items = scored_cells(fit, estimates), pd.RangeIndex(whole.n_items)
    chosen = pd.DataFrame({"note": ""}, items)
    if options is not None:
        chosen = option_table(with_options(cells, whole.responses, options), prob).reindex(items)
    summary = pd.concat([summarize(fit, metric, prob) for metric in _METRICS])
    summary = summary[~summary.index.duplicated()]
    squares, z = mean_squares(fit.design, estimates)

    classical = {
        "n": whole.responses.counts.sum(axis=1),
        "mean": cells.groupby("item")["score"].mean(),
        "item_rest": rest_correlations(cells, cells["score"]),
    }
    table = pd.DataFrame(classical, items)
    table["mean"] = table["mean"].mask(whole.spec.items_with("nominal"))
    notes = [[text] if text else [] for text in chosen.pop("note").fillna("")]
    weak = _barely_related(fit.design.spec, draws, table.iloc[kept], prob)
    for text, marked in {_BARELY: weak, **misfit_notes(squares, z)}.items():
        for j in kept[marked]:
            notes[j].append(text)
    mean_square = pd.DataFrame(squares, kept, ["infit", "outfit"])
    table = table.join([_parameters(fit, summary, prob), _families(whole), mean_square, chosen])
    for rows in _item_rows(whole.spec):
        texts = summary["note"].reindex(rows.labels, fill_value="").tolist()
        for row, j in zip(*rows.items.nonzero(), strict=True):
            notes[j] += filter(None, texts[row].split("; "))
    table["note"] = list(map(_joined, notes))
    table.index = pd.Index(whole.spec.labels.items, name="item", tupleize_cols=False)
    return label_kind(table, fit, prob)


def _parameters(fit: Fit, summary: pd.DataFrame, prob: float) -> pd.DataFrame:
    """Arrange the rows of `summary` by item, with the values that items share or that are fixed."""
    found = dict(zip(summary.index, summary[_LIMITS].to_numpy(), strict=True))
    for rows in _item_rows(_untied(fit.design.spec), fit.draws):
        lacking = [label not in found for label in rows.labels]
        limits = median_and_limits(rows.values[..., lacking], prob, 2)
        found.update(zip(compress(rows.labels, lacking), limits.T, strict=True))
    spec = _untied(fit.design.whole.spec)
    columns: dict[tuple[str, str], Floats] = defaultdict(lambda: np.full((3, spec.n_items), np.nan))
    for rows in _item_rows(spec):
        for label, j in zip(rows.labels, rows.item, strict=True):
            within = label.removeprefix(f"{rows.name}[{spec.labels.items[j]}")[2:-1]
            columns[rows.name, within][:, j] = found.get(label, np.nan)
    order = ["", *map(str, (*spec.labels.categories, *spec.labels.factors))]
    return pd.DataFrame(
        {
            name + limit + (within and f"[{within}]"): values
            for name, within in sorted(
                columns, key=lambda x: (_PARAMETERS.index(x[0]), [*order, x[1]].index(x[1]))
            )
            for limit, values in zip(["", "_lower", "_upper"], columns[name, within], strict=True)
        }
    )


def _families(design: Design) -> pd.DataFrame:
    """Say what a bank's parameters do not: which builder reads them, and with which link."""
    spec, found = design.spec, pd.DataFrame(index=range(design.n_items))
    if spec.ordinal or spec.items_with("nominal").any():
        names = {kind.family: name for name, kind in KINDS.items()}
        names |= {CumulativeProbit(): "graded", RatingScale(): "partial_credit"}
        own = np.array([names[family] for family in spec.families])
        binary = design.responses.on_scale.sum(axis=1) == 2
        found["family"] = np.where(binary & (own == "graded"), "two_pl", own)
        found["base_category"] = [spec.labels.categories[k] for k in spec.possible.argmax(axis=1)]
    if CumulativeProbit() in spec.families:
        found["link"] = ["probit" if x == CumulativeProbit() else "logit" for x in spec.families]
    return found


def _untied(spec: ModelSpec) -> ModelSpec:
    """Give every item all of its parameters for its own, so that each has a row of a table."""
    free = specify(spec.labels, spec.possible, spec.map.loads, family=spec.families)
    return replace(spec, map=free.map)


def _item_rows(spec: ModelSpec, draws: Parameters | None = None) -> Iterator[TableRows]:
    """Yield the rows of the items' parameters in both metrics; without `draws`, as a layout."""
    for metric in _METRICS:
        blocks = row_layout(spec, metric) if draws is None else metric_rows(spec, draws, metric)
        yield from (rows for rows in blocks if rows.name in _PARAMETERS)


def _barely_related(spec: ModelSpec, draws: Parameters, table: pd.DataFrame, prob: float) -> Bools:
    levels = interval_levels(prob)
    lower, upper = quantiles(spec.loadings(draws), levels)
    most = table["item_rest"].abs() + special.ndtri(levels[1]) / np.sqrt(table["n"].clip(1))
    flat = (lower * upper <= 0).all(axis=1) & ~spec.items_with("nominal")
    return flat & (most < _WEAK).to_numpy()


def _joined(notes: list[str]) -> str:
    """Join an item's notes, with each piece of advice once."""
    by_advice: dict[str, str] = {}
    for text in notes:
        by_advice.setdefault(text.rpartition(": ")[2], text)
    return "; ".join(by_advice.values())
