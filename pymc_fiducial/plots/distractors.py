"""The figure of a distractor analysis."""

from collections.abc import Hashable, Iterable
from typing import TYPE_CHECKING, Any

import pymc as pm
import xarray as xr

from pymc_fiducial.checks.distractors import option_curves, option_table, with_options
from pymc_fiducial.checks.item_statistics import scored_cells
from pymc_fiducial.fits.estimates import point_estimates
from pymc_fiducial.fits.item_draws import item_draws, named_items, read_item_fit
from pymc_fiducial.plots.panels import (
    add_legend,
    check_size,
    distinct_colours,
    label_figure,
    literal,
    set_title,
    wrap_panels,
)

if TYPE_CHECKING:
    from arviz_plots import PlotCollection

_KEY: dict[str, Any] = {"linewidth": 2.4, "marker": "o", "markersize": 4}


def plot_distractors(
    idata: xr.DataTree,
    options: Any,
    *,
    items: Iterable[Hashable] | None = None,
    model: pm.Model | None = None,
    **pc_kwargs: Any,
) -> "PlotCollection":
    """Plot the share of persons who chose each option, from low rest scores to high ones.

    The key's line is thick, and should be the one that rises.

    Parameters
    ----------
    idata : DataTree
        A fiducial or Bayesian fit, or the result of `rotate`.
    options : DataFrame, Series or array
        The answers before they were scored, as in `item_table`.
    items : list, optional
        The items to show, 120 at most. By default all that have options.
    model : pymc.Model, optional
        The model that was sampled, if it is not from one of this package's builders.
    **pc_kwargs
        Passed to `arviz_plots.PlotCollection.wrap`, such as ``col_wrap`` and ``figure_kwargs``.

    Returns
    -------
    arviz_plots.PlotCollection
        Drawn with Matplotlib. Its ``data`` holds the plotted values.
    """
    fit = read_item_fit(idata, model)
    whole = fit.design.whole
    cells = scored_cells(fit, point_estimates(item_draws(fit, 1000)))
    cells = with_options(cells, whole.responses, options)
    data, notes = option_curves(cells), option_table(cells, 0.95)["note"].dropna()
    named = range(whole.n_items) if items is None else named_items(whole, items)
    if not (shown := [j for j in named if j in data.indexes["item"]]):
        raise ValueError("options= has no answers to these items. Choose others with `items`.")
    check_size(len(shown))
    data = data.sel(item=shown).assign_coords(item=[whole.spec.labels.items[j] for j in shown])
    collection, panels = wrap_panels(data, "item", pc_kwargs)
    colours = distinct_colours(data.sizes["option"])
    for j, name, axes in zip(shown, data["item"].values, panels, strict=True):
        own = data.sel(item=name).dropna("band")
        curves = own["share"].transpose("option", "band").values
        for shares, key, colour in zip(curves, own["key"].values, colours, strict=True):
            if shares.any():
                style = _KEY if key else {"linewidth": 1.1, "marker": ".", "markersize": 3}
                axes.plot(own["percentile"].values, shares, color=colour, **style)
        set_title(axes, name, "check the key" if j in notes else "")
        axes.set(xlim=(0, 100), ylim=(-0.03, 1.03))
    label_figure(collection, "Percentile of the rest score", "Share who chose the option")
    entries = zip(data["option"].values, colours, strict=True)
    lines = [(literal(option, 20), {"color": colour}) for option, colour in entries]
    add_legend(collection, [*lines, ("key", _KEY | {"color": "0.2"})])
    return collection
