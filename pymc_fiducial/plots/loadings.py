"""The plot of loadings with their intervals."""

from collections.abc import Hashable, Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
import pymc as pm
import xarray as xr

from pymc_fiducial.arguments import check_prob
from pymc_fiducial.array_types import Ints
from pymc_fiducial.fits.fit import read_fit
from pymc_fiducial.fits.item_draws import named_items
from pymc_fiducial.fits.keying import MISKEYED
from pymc_fiducial.model.identification import why_unbounded
from pymc_fiducial.plots.panels import add_legend, check_size, literal, wrap_panels
from pymc_fiducial.tables.loading_table import LoadingGrid, loading_grid
from pymc_fiducial.tables.summary import kind_name

if TYPE_CHECKING:
    from arviz_plots import PlotCollection
    from matplotlib.axes import Axes

_STYLES: dict[str, dict[str, Any]] = {
    "excludes zero": {"color": "C0", "marker": "o"},
    "covers zero": {"color": "0.55", "marker": "o", "markerfacecolor": "white"},
    "not determined by the data": {"color": "C1", "marker": "x"},
}
_MOST_ITEMS = 400
_INCHES_PER_ITEM = 0.17


def plot_loadings(
    idata: xr.DataTree,
    *,
    prob: float = 0.95,
    sort: bool = True,
    items: Iterable[Hashable] | None = None,
    trait: str = "",
    model: pm.Model | None = None,
    **pc_kwargs: Any,
) -> "PlotCollection":
    """Plot standardized loadings with their intervals: a panel a factor, a row an item.

    Parameters
    ----------
    idata : DataTree
        A fiducial or Bayesian fit, or the result of `rotate`.
    prob : float
        The probability of each interval.
    sort : bool
        Whether to group the items by their largest loading.
    items : list, optional
        The items to show, 400 at most. By default all.
    trait : str
        What a test of one factor measures, as a title.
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
    fit = read_fit(idata, model)
    labels = fit.design.whole.spec.labels
    shown = named_items(fit.design.whole, labels.items if items is None else items)
    check_size(len(shown), _MOST_ITEMS)
    grid = loading_grid(fit, prob, sort)
    order = grid.order[np.isin(grid.order, shown)] if sort else np.array(shown)
    data = xr.Dataset(
        {
            name: (("item", "factor"), getattr(grid, name)[order, :-1])
            for name in ("median", "lower", "upper")
        },
        {"item": [labels.items[j] for j in order], "factor": list(labels.factors)},
    )
    reasons = why_unbounded(fit.design.whole)
    reasons |= {j: "check the key" for j in order if MISKEYED in grid.notes[j]}
    names = [
        literal(labels.items[j], 36) + (f" ({literal(reasons[j], 30)})" if j in reasons else "")
        for j in order
    ]
    n_factors = len(labels.factors)
    width = max(5.5, 0.6 + 0.075 * max(map(len, names)) + 1.75 * n_factors)
    figsize = (width, 1.3 + _INCHES_PER_ITEM * max(len(order), 6))
    pc_kwargs = {"col_wrap": n_factors} | pc_kwargs
    collection, panels = wrap_panels(data, "factor", pc_kwargs, figsize)

    handles: dict[str, Any] = {}
    for factor, axes in enumerate(panels):
        handles |= _draw_factor(axes, grid, order, factor)
        axes.set_title(
            literal(labels.factors[factor], 20) if n_factors > 1 else literal(trait, 60),
            fontsize=10,
        )
        first = factor % pc_kwargs["col_wrap"] == 0
        axes.set_yticks(range(len(order)) if first else [], names if first else [], fontsize=8)
    title = f"Standardized loading: median and {100 * prob:g}% {kind_name(fit)} interval"
    add_legend(collection, handles.items(), title)
    return collection


def _draw_factor(axes: "Axes", grid: LoadingGrid, order: Ints, factor: int) -> dict[str, Any]:
    """Draw one panel, and return a legend handle for each style that it uses."""
    median, lower, upper, doubtful, clear = (
        values[order, factor]
        for values in (grid.median, grid.lower, grid.upper, grid.doubtful, grid.excludes_zero)
    )
    kinds = np.where(doubtful, 2, np.where(clear, 0, 1))
    handles = {}
    for kind, (name, style) in enumerate(_STYLES.items()):
        (rows,) = np.nonzero((kinds == kind) & ~np.isnan(median))
        if len(rows):
            axes.hlines(rows, lower[rows], upper[rows], color=style["color"], linewidth=1.3)
            (handles[name],) = axes.plot(median[rows], rows, linestyle="", markersize=3.5, **style)
    across = axes.get_yaxis_transform()
    axes.hlines(range(len(order)), 0, 1, transform=across, color="0.93", zorder=0, lw=0.6)
    axes.axvline(0, color="0.3", linewidth=0.7, zorder=1)
    left = min(-0.1, np.nanmin(grid.lower[:, :-1]) - 0.08)
    right = max(1.0, np.nanmax(grid.upper[:, :-1]) + 0.05)
    axes.set_xticks([-1, -0.5, 0, 0.5, 1], ["\N{MINUS SIGN}1", "\N{MINUS SIGN}.5", "0", ".5", "1"])
    axes.set(xlim=(left, right), ylim=(len(order) - 0.4, -0.6))
    axes.tick_params(axis="y", length=0)
    axes.grid(False)
    return handles
