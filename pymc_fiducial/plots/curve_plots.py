"""Plots of item and test curves with their bands."""

from collections.abc import Hashable, Iterable
from itertools import compress
from typing import TYPE_CHECKING, Any

import numpy as np
import pymc as pm
import xarray as xr
from numpy.typing import ArrayLike

from pymc_fiducial.array_types import Floats
from pymc_fiducial.fits.item_draws import item_positions, positions, read_item_fit
from pymc_fiducial.fits.keying import keying
from pymc_fiducial.messages import listing
from pymc_fiducial.model.spec import ModelSpec
from pymc_fiducial.plots.panels import (
    NOTE,
    add_legend,
    category_colours,
    check_size,
    distinct_colours,
    label_figure,
    literal,
    set_title,
    wrap_panels,
)
from pymc_fiducial.scoring.curves import TEST_KINDS, fit_curves
from pymc_fiducial.tables.summary import kind_name

if TYPE_CHECKING:
    from arviz_plots import PlotCollection
    from matplotlib.axes import Axes

#: The most that a panel of information rises, as a multiple of the highest curve on its scale.
_HEADROOM = 2
#: The same for standard errors, as a multiple of the highest curve's lowest point.
_ERROR_HEADROOM = 3
_MOST_BANDS, _MOST_IN_LEGEND = 6, 30  # of groups in one panel
_QUANTITIES = {
    "item": "Expected category, from 0",
    "category": "Probability of the category",
    "item-information": "Item information",
    "expected-score": "Expected sum score",
    "test-information": "Test information",
    "standard-error": "Standard error",
}


def plot_curves(
    idata: xr.DataTree,
    kind: str | None = None,
    *,
    items: Iterable[Hashable] | None = None,
    factor: Hashable | None = None,
    group: Hashable | None = None,
    ability: ArrayLike | None = None,
    prob: float = 0.95,
    trait: str = "Ability",
    model: pm.Model | None = None,
    progressbar: bool = True,
    **pc_kwargs: Any,
) -> "PlotCollection":
    """Plot curves along an ability: the median, a dark pointwise and a light simultaneous band.

    Parameters
    ----------
    idata : DataTree
        A fiducial or Bayesian fit, or the result of `rotate`.
    kind : str, optional
        ``"item"``, ``"category"`` and ``"item-information"`` have a panel for each item, 120 at
        most. ``"expected-score"``, ``"test-information"`` and ``"standard-error"`` have one for
        each factor, which groups share. By default ``"item"``, or with nominal items
        ``"category"``.
    items, factor, group, ability, prob, model, progressbar
        As in `curves`.
    trait : str
        What the test measures, to label the axis.
    **pc_kwargs
        Passed to `arviz_plots.PlotCollection.wrap`, such as ``col_wrap`` and ``figure_kwargs``.

    Returns
    -------
    arviz_plots.PlotCollection
        Drawn with Matplotlib. Its ``data`` is the result of `curves`.
    """
    fit = read_item_fit(idata, model)
    design, chosen = fit.design, item_positions(fit.design, items)
    nominal = design.spec.items_with("nominal")[chosen].any()
    if kind is None:
        kind = "category" if nominal else "item"
    if kind not in TEST_KINDS:
        check_size(len(chosen))
    data = fit_curves(fit, kind, chosen, factor, ability, prob, progressbar, group)
    dim = "factor" if kind in TEST_KINDS else "item"
    collection, panels = wrap_panels(data, dim, pc_kwargs)
    hue = "group" if "group" in data.dims else "category"
    count, several = data.sizes.get(hue, 1), design.n_factors > 1
    colours = (distinct_colours if nominal or hue == "group" else category_colours)(count)
    banded = hue == "category" or count <= _MOST_BANDS
    miskeyed = list(compress(design.spec.labels.items, keying(fit, prob).miskeyed))
    heights = _heights(data, kind, design.spec, chosen)

    for position, (axes, height) in enumerate(zip(panels, heights, strict=True)):
        panel = data.isel({dim: position}).sortby("ability").clip(max=2 * height)
        for k, colour in enumerate(colours):
            draw_curve(axes, panel.isel({hue: k}, missing_dims="ignore"), colour, banded)
        axes.set_ylim(-0.02 * height, 1.02 * height)
        if dim == "item" or several:
            set_title(axes, panel[dim].item())
        if dim == "item" and panel["item"].item() in miskeyed:
            axes.text(0.5, 0.93, "check the key", transform=axes.transAxes, **NOTE)
        if dim == "item" and several:
            axes.set_xlabel(literal(panel["factor"].item(), 28), fontsize=8, labelpad=1)

    quantity = _QUANTITIES[kind]
    if kind == "item" and not design.spec.ordinal:
        quantity = f"Probability of {literal(design.spec.labels.categories[1], 20)}"
    aside = "" if group is None else f" in {literal(group, 24)}"
    if design.part_of is not None and items is None:
        names = listing(
            design.whole.spec.labels.items, where=design.whole.unbounded, noun="item", show=str
        )
        aside += f"\n{literal(f'Left out as unbounded: {names}', 70)}"
    label_figure(collection, literal(trait, 70) + aside, quantity)
    add_curve_legend(
        collection, hue, colours, f"{100 * prob:g}% {kind_name(fit)}" if banded else ""
    )
    return collection


def draw_curve(axes: "Axes", curve: xr.Dataset, colour: Any, banded: bool) -> None:
    """Draw a median, and if asked its two bands."""
    ability = curve["ability"].values
    for prefix, alpha in (("simultaneous_", 0.15), ("", 0.25)) if banded else ():
        lower, upper = curve[f"{prefix}lower"].values, curve[f"{prefix}upper"].values
        axes.fill_between(ability, lower, upper, color=colour, alpha=alpha, linewidth=0)
    axes.plot(ability, curve["median"].values, color=colour, linewidth=1.3)
    axes.margins(x=0)


def _heights(data: xr.Dataset, kind: str, spec: ModelSpec, items: list[int]) -> Floats:
    """Give each panel its full range of scores, or else one range that flattens no usual curve."""
    tops = np.max(spec.possible * np.arange(spec.possible.shape[1], dtype=float), axis=1)
    if kind == "category":
        return np.ones(data.sizes["item"])
    if kind == "item":
        return tops[positions(data["item"].values.tolist(), spec.labels.items, "item")]
    if kind == "expected-score":
        tests = [spec.items_of(group)[items] for group in range(spec.population.n_groups)]
        return np.full(data.sizes["factor"], np.max(tests @ tops[items]))
    data = data.max("group") if "group" in data.dims else data
    if kind == "standard-error":
        least = data["median"].values.min(axis=1)
        return np.full(len(least), _ERROR_HEADROOM * least.max(initial=0.01, where=least < np.inf))
    # The band of a very steep item reaches far beyond its curve, and is cut off.
    peaks = data["median"].values.max(axis=1)
    usual = peaks[peaks <= 3 * np.median(peaks)].max()
    highest = data["simultaneous_upper"].values.max(axis=1)
    heights = np.minimum(highest, _HEADROOM * np.maximum(peaks, usual))
    return np.where(peaks > usual, heights, heights[peaks <= usual].max()).clip(1e-3)


def add_curve_legend(
    collection: "PlotCollection", hue: str, colours: list[Any], level: str
) -> None:
    """Name the curves along `hue`, and the bands if they have a `level`."""
    from matplotlib.patches import Patch

    names = collection.data[hue].values if hue in collection.data.dims else ["median"]
    entries: list[tuple[str, Any]]
    entries = [(literal(name, 20), {"color": x}) for name, x in zip(names, colours, strict=True)]
    if level:
        shade = colours[0] if len(colours) == 1 else "0.2"
        for label, alpha in (f"pointwise {level}", 0.36), ("simultaneous", 0.15):
            entries.append((label, Patch(color=shade, alpha=alpha, linewidth=0)))
    if len(names) <= _MOST_IN_LEGEND:
        add_legend(collection, entries)
