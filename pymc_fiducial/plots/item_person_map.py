"""The item-person map."""

from collections.abc import Hashable, Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
import pymc as pm
import xarray as xr

from pymc_fiducial.arguments import check_prob
from pymc_fiducial.fits.item_draws import read_item_fit
from pymc_fiducial.plots.panels import (
    NOTE,
    add_legend,
    category_colours,
    check_size,
    literal,
    wrap_panels,
)
from pymc_fiducial.scoring.item_map import item_person_map
from pymc_fiducial.tables.summary import kind_name

if TYPE_CHECKING:
    from arviz_plots import PlotCollection
    from matplotlib.axes import Axes

_MOST_ITEMS, _MOST_GROUPS = 400, 6
_NARROWEST, _WIDEST = 3.5, 6.0
_PERSONS_INCHES = 1.1


def plot_item_person_map(
    idata: xr.DataTree,
    *,
    items: Iterable[Hashable] | None = None,
    factor: Hashable | None = None,
    prob: float = 0.95,
    trait: str | None = None,
    model: pm.Model | None = None,
    **pc_kwargs: Any,
) -> "PlotCollection":
    """Plot the persons' abilities above the items' difficulties, on one scale (a Wright map).

    The persons are shown by their plausible values, which unlike scores are not shrunken. An
    arrowhead is a difficulty beyond the axis, and a grey item may have a slope of zero. A
    miskeyed or unbounded item has a note in place of a difficulty.

    Parameters
    ----------
    idata : DataTree
        A fiducial or Bayesian fit, or the result of `rotate`.
    items : list, optional
        The items to show, 400 at most. By default those that belong to the factor.
    factor : optional
        By default the general factor, or else the first.
    prob : float
        The probability of each difficulty's interval.
    trait : str, optional
        What the test measures, to label the axis. By default the factor's name, or "Ability".
    model : pymc.Model, optional
        The model that was sampled, if it is not from one of this package's builders.
    **pc_kwargs
        Passed to `arviz_plots.PlotCollection.wrap`, such as ``figure_kwargs``.

    Returns
    -------
    arviz_plots.PlotCollection
        Drawn with Matplotlib. Its ``data`` holds the plotted values.
    """
    check_prob(prob)
    fit = read_item_fit(idata, model)
    data, spec = item_person_map(fit, items, factor, prob), fit.design.spec
    used = np.flatnonzero(data["median"].notnull().any("item"))
    n_items, n_thresholds = data.sizes["item"], len(used)
    check_size(n_items, _MOST_ITEMS)
    falling = data["reversed"].values & (data["note"].values == "")
    names = [
        literal(name, 36) + " (reversed)" * bool(x)
        for name, x in zip(data["item"].values, falling, strict=True)
    ]
    height = max(1.2, n_items * (0.15 if n_thresholds <= 1 else 0.2))
    collection, (above, below) = wrap_panels(
        xr.Dataset({"empty": ("panel", [0, 0])}, {"panel": ["persons", "items"]}),
        "panel",
        pc_kwargs | {"col_wrap": 1},
        figsize=(5.8 + 0.06 * max(map(len, names)), 1.1 + _PERSONS_INCHES + height),
        height_ratios=[_PERSONS_INCHES, height],
        sharex=True,
    )
    collection.data = data
    centre, unit = data.attrs["mean"], data.attrs["sd"]
    farthest = float(abs(data["median"] - centre).fillna(0).max()) / unit
    reach = unit * np.clip(farthest + 0.5, _NARROWEST, _WIDEST)
    ends = centre - reach, centre + reach

    _draw_persons(above, data, spec.labels.groups)
    styles = _draw_items(below, data.isel(threshold=used), ends)
    noted = np.flatnonzero(data["note"].values != "")
    below.hlines(noted[:1] - 0.5, *ends, color="0.3", linewidth=0.7)
    for row in noted.tolist():
        below.text(centre, row, literal(data["note"].values[row], 60), **NOTE)
    below.set_yticks(range(n_items), names, fontsize=8)
    below.set(xlim=ends, ylim=(-0.7, n_items - 0.3))
    scale = literal(trait or (data["factor"].item() if spec.n_factors > 1 else "Ability"), 40)
    below.set_xlabel(
        f"{scale}, and difficulty with its {100 * prob:g}% {kind_name(fit)} interval", fontsize=9
    )
    if n_thresholds > 1:
        cumulative = (spec.items_with("descending") | spec.items_with("guessed")).all()
        sign = "\N{GREATER-THAN OR EQUAL TO}" if cumulative else "step to"
        labels = [f"{sign} {literal(k, 16)}" for k in data["threshold"].values[used]]
        add_legend(collection, zip(labels, styles, strict=True))
    return collection


def _draw_persons(axes: "Axes", data: xr.Dataset, groups: tuple[Hashable, ...]) -> None:
    """Draw a histogram of the plausible values, stacked by group if there are few."""
    from matplotlib import colormaps

    values, stacked = data["plausible_value"].values, 0 < len(groups) <= _MOST_GROUPS
    members = [[x == g for x in data["group"].values] for g in groups] if stacked else [slice(None)]
    parts = [values[:, own].ravel() for own in members]
    axes.hist(
        parts,
        bins=(data.attrs["mean"] + data.attrs["sd"] * np.linspace(-_WIDEST, _WIDEST, 49)).tolist(),
        weights=[np.full(len(part), 1 / len(values)) for part in parts],
        color=list(colormaps["Set2"](range(len(groups)))) if stacked else "0.6",
        rwidth=0.92,
        stacked=True,
    )
    if stacked:
        names = [literal(group, 16) for group in groups]
        marks = [bars[0] for bars in axes.containers]
        axes.legend(marks, names, fontsize=7, frameon=False, loc="upper left", labelspacing=0.2)
    axes.set_ylabel("Persons", fontsize=9)


def _draw_items(axes: "Axes", data: xr.Dataset, ends: tuple[float, float]) -> list[Any]:
    """Draw a row for each item, and return each threshold's style for a legend."""
    n_items, n_thresholds = data["median"].shape
    rows, doubtful = np.arange(n_items), data["doubtful"].values
    axes.hlines(rows, *ends, color="0.93", linewidth=0.6, zorder=0)
    colours = category_colours(n_thresholds)[:n_thresholds]
    for k, colour in enumerate(colours):
        median, lower, upper = (data[name].values[:, k] for name in ("median", "lower", "upper"))
        heights = rows + 0.5 * ((k + 0.5) / n_thresholds - 0.5)
        markers = np.select([median < ends[0], median > ends[1]], ["<", ">"], "o")
        for some, shade in ((~doubtful, colour), (doubtful, "0.65")):
            axes.hlines(heights[some], lower[some], upper[some], color=shade, linewidth=1.2)
            for marker, size in ("o", 3.5), ("<", 6), (">", 6):
                shown = some & (markers == marker) & ~np.isnan(median)
                at = median[shown].clip(*ends), heights[shown]
                axes.plot(*at, marker, color=shade, ms=size, clip_on=False, in_layout=False)
    return [{"color": colour, "marker": "o", "markersize": 3.5} for colour in colours]
