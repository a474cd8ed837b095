"""Plots of item and test curves with their bands."""

from collections.abc import Hashable, Iterable
from itertools import compress
from typing import TYPE_CHECKING, Any

import numpy as np
import pymc as pm
import xarray as xr
from numpy.typing import ArrayLike

from pymc_fiducial.data.dif import source_items
from pymc_fiducial.fits.item_draws import item_positions, read_item_fit
from pymc_fiducial.fits.keying import keying
from pymc_fiducial.messages import listing
from pymc_fiducial.plots.panels import (
    LEGEND,
    NOTE,
    category_colours,
    check_size,
    label_figure,
    panel_title,
    wrap_panels,
)
from pymc_fiducial.plots.text import literal
from pymc_fiducial.scoring.curves import TEST_KINDS, fit_curves
from pymc_fiducial.tables.summary import kind_name

if TYPE_CHECKING:
    from arviz_plots import PlotCollection
    from matplotlib.axes import Axes

#: The most that a panel of information rises, as a multiple of the highest curve on its scale.
_HEADROOM = 2
_QUANTITIES = {
    "item": "Expected category, counted from 0",
    "category": "Probability of the category",
    "item-information": "Item information",
    "expected-score": "Expected sum score",
    "test-information": "Test information",
    "standard-error": "Standard error",
}


def plot_curves(
    idata: xr.DataTree,
    kind: str = "item",
    *,
    items: Iterable[Hashable] | None = None,
    factor: Hashable | None = None,
    group: Hashable | None = None,
    ability: ArrayLike | None = None,
    prob: float = 0.95,
    model: pm.Model | None = None,
    progressbar: bool = True,
    **pc_kwargs: Any,
) -> "PlotCollection":
    """Plot curves along an ability: the median, a dark pointwise and a light simultaneous band.

    Parameters
    ----------
    idata : DataTree
        A fiducial or Bayesian fit, or the result of `rotate`.
    kind : {"item", "category", "item-information", "expected-score", "test-information"}
        The first three have a panel for each item, 120 at most, and the others for each factor.
        A test's curves for several groups share a panel.
    items, factor, group, ability, prob, model, progressbar
        As in `curves`.
    **pc_kwargs
        Passed to `arviz_plots.PlotCollection.wrap`, such as ``col_wrap`` and ``figure_kwargs``.

    Returns
    -------
    arviz_plots.PlotCollection
        Drawn with Matplotlib. Its ``data`` is the result of `curves`.
    """
    fit = read_item_fit(idata, model)
    design, chosen = fit.design, item_positions(fit.design, items)
    if kind not in TEST_KINDS:
        check_size(len(chosen))
    data = fit_curves(fit, kind, chosen, factor, ability, prob, progressbar, group)
    dim = "factor" if kind in TEST_KINDS else "item"
    collection, panels = wrap_panels(data, dim, pc_kwargs)
    hue = "group" if "group" in data.dims else "category"
    colours, several = category_colours(data.sizes.get(hue, 1)), design.n_factors > 1
    miskeyed = list(compress(design.spec.labels.items, keying(fit, prob).miskeyed))

    for position, axes in enumerate(panels):
        panel = data.isel({dim: position})
        for k, colour in enumerate(colours):
            _draw_curve(axes, panel.isel({hue: k}, missing_dims="ignore"), colour)
        if dim == "item" or several:
            axes.set_title(panel_title(panel[dim].item()), fontsize=9)
        if dim == "item" and panel["item"].item() in miskeyed:
            axes.text(0.5, 0.93, "check the key", transform=axes.transAxes, **NOTE)
        if dim == "item" and several:
            axes.set_xlabel(literal(panel["factor"].item(), 28), fontsize=8, labelpad=1)
    sources = source_items(design.responses)
    n_items = len({sources[j] for j in chosen})
    highest = data.max("group") if hue == "group" else data
    _set_heights(panels, highest, kind, len(design.spec.labels.categories) - 1, n_items)

    quantity = _QUANTITIES[kind]
    if kind == "item" and not design.spec.ordinal:
        quantity = f"Probability of {literal(design.spec.labels.categories[1], 20)}"
    aside = ""
    if design.part_of is not None and items is None:
        names = listing(
            design.whole.spec.labels.items, where=design.whole.unbounded, noun="item", show=str
        )
        aside = f"\n{literal(f'Left out as unbounded: {names}', 70)}"
    label_figure(collection, f"Ability{aside}", quantity)
    _add_legend(collection, hue, colours, f"{100 * prob:g}% {kind_name(fit)}")
    return collection


def _draw_curve(axes: "Axes", curve: xr.Dataset, colour: Any) -> None:
    curve = curve.sortby("ability")
    ability = curve["ability"].values
    for prefix, alpha in (("simultaneous_", 0.15), ("", 0.25)):
        lower, upper = curve[f"{prefix}lower"].values, curve[f"{prefix}upper"].values
        axes.fill_between(ability, lower, upper, color=colour, alpha=alpha, linewidth=0)
    axes.plot(ability, curve["median"].values, color=colour, linewidth=1.3)
    axes.margins(x=0)


def _set_heights(panels: list["Axes"], data: xr.Dataset, kind: str, top: int, n_items: int) -> None:
    """Give the panels one range, but for those whose information would flatten the others."""
    if kind.endswith(("information", "error")):
        # The band of a very steep item reaches far beyond its curve, and is cut off.
        peaks = data["median"].values.max(axis=1)
        usual = peaks[peaks <= 3 * np.median(peaks)].max()
        tops = np.minimum(
            data["simultaneous_upper"].values.max(axis=1), _HEADROOM * np.maximum(peaks, usual)
        )
        heights = np.where(peaks > usual, tops, tops[peaks <= usual].max()).clip(1e-3)
    else:
        height = {"item": top, "category": 1, "expected-score": top * n_items}[kind]
        heights = np.full(len(panels), height)
    for axes, height in zip(panels, heights, strict=True):
        axes.set_ylim(-0.02 * height, 1.02 * height)


def _add_legend(collection: "PlotCollection", hue: str, colours: list[Any], level: str) -> None:
    from matplotlib.lines import Line2D
    from matplotlib.patches import Patch

    shade = colours[0] if len(colours) == 1 else "0.2"
    handles: list[Any] = [Line2D([], [], color=colour) for colour in colours]
    handles += [Patch(color=shade, alpha=alpha, linewidth=0) for alpha in (0.36, 0.15)]
    names = collection.data[hue].values if len(colours) > 1 else ["median"]
    labels = [*(literal(name, 20) for name in names), f"pointwise {level}", "simultaneous"]
    figure = collection.viz["figure"].item()
    inches = 0.6 + 0.06 * np.mean([len(label) for label in labels])
    fitting = max(1, int(0.85 * figure.get_figwidth() / inches))
    figure.legend(handles, labels, ncols=min(len(labels), fitting), **LEGEND)
