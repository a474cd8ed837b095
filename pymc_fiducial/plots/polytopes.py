"""An item's half-planes and the polygon that they leave."""

from collections.abc import Hashable
from typing import TYPE_CHECKING, Any

import numpy as np
import pymc as pm
import xarray as xr

from pymc_fiducial.array_types import Floats
from pymc_fiducial.fits.fit import read_fit
from pymc_fiducial.geometry.half_spaces import covered
from pymc_fiducial.geometry.item_planes import item_planes
from pymc_fiducial.geometry.polyhedra import go_round
from pymc_fiducial.geometry.set_inverse import (
    SetInverse,
    draw_set_inverse,
    item_position,
    reported_axes,
)
from pymc_fiducial.plots.panels import (
    add_legend,
    category_colours,
    label_figure,
    literal,
    wrap_panels,
)

if TYPE_CHECKING:
    from arviz_plots import PlotCollection
    from matplotlib.axes import Axes

_MOST_DRAWS, _MOST_LINES = 2000, 150
_POLYGON = "#8fcf8f"


def plot_set_inverse(
    idata: xr.DataTree,
    item: Hashable = None,
    *,
    chain: int = 0,
    draw: int = 0,
    random_seed: Any = None,
    model: pm.Model | None = None,
    **pc_kwargs: Any,
) -> "PlotCollection":
    """Plot the polygon of an item with two parameters: among all draws, and close up.

    In the close-up each response is a line, shaded on the side that it rules out.

    Parameters
    ----------
    idata, item, chain, draw, random_seed, model
        As for `set_inverse`, which gives the same polygon for the same seed.
    **pc_kwargs
        Passed to `arviz_plots.PlotCollection.wrap`, such as ``figure_kwargs``.

    Returns
    -------
    arviz_plots.PlotCollection
        Drawn with Matplotlib. Its ``data`` holds the vertices.
    """
    from matplotlib.patches import Rectangle

    fit = read_fit(idata, model)
    layouts = item_planes(fit.design)
    (layout,) = covered(fit, [layouts[item_position(fit.design, item)]], layouts)
    if layout.dimension != 2:
        raise ValueError(
            f"Only a set inverse in two dimensions, such as a 2PL item's, can be drawn; this one "
            f"has {layout.dimension}. pf.set_inverse gives its vertices."
        )
    found = draw_set_inverse(fit, item, chain, draw, random_seed)
    data = xr.Dataset(
        {"vertices": (("vertex", "parameter"), found.vertices)},
        {"parameter": list(found.parameters)},
    ).expand_dims(panel=["all draws", "close-up"])
    collection, (wide, close) = wrap_panels(data, "panel", pc_kwargs, figsize=(8.4, 4.2))

    draws = reported_axes(layout, layout.points(fit.draws).reshape(-1, 2))[1]
    spread = np.quantile(draws, [0.02, 0.98], axis=0)
    window = _around(found.vertices, 0.7, least=np.ptp(spread, axis=0) * 0.2 * len(found.rays))
    view = _around(np.vstack([spread, window]), 0.1)
    draws = draws[:: -(-len(draws) // _MOST_DRAWS)]
    wide.plot(*draws.T, ".", color="0.6", markersize=2.5, alpha=0.6, label="All draws", zorder=1)
    wide.add_patch(Rectangle(window[0], *np.ptp(window, axis=0), fill=False, linewidth=0.8))

    categories = [literal(name, 16) for name in fit.design.spec.labels.categories]
    chosen = np.flatnonzero(fit.design.responses.counts[layout.item])
    names = [categories[k] for k in chosen] if len(chosen) == 2 else ["below", "above"]
    _draw_half_planes(close, found, window, names)
    far = found.point + 1e5 * np.ptp(view) * found.rays
    outline = go_round(np.vstack([found.vertices, far]))
    for axes, limits in ((wide, view), (close, window)):
        label = "Set inverse" if axes is close else None
        axes.fill(*outline.T, facecolor=_POLYGON, edgecolor="k", linewidth=0.8, label=label)
        axes.set(xlim=limits[:, 0], ylim=limits[:, 1])
    close.plot(*found.vertices.T, "o", color="k", markerfacecolor="w", markersize=5)
    close.plot(*found.point, "o", color="k", markersize=7, label="This draw")

    size = f"diameter {found.diameter:.2g}" if found.bounded else "unbounded"
    wide.set_title("The fiducial distribution", fontsize=10)
    close.set_title(f"Close up: {size}{', cut by the box' * found.on_box}", fontsize=10)
    label_figure(collection, *(literal(name, 48) for name in found.parameters))
    for_legend = (zip(*x.get_legend_handles_labels(), strict=True) for x in (wide, close))
    add_legend(collection, [(label, mark) for pairs in for_legend for mark, label in pairs])
    return collection


def _around(points: Floats, margin: float, least: Floats | float = 0.0) -> Floats:
    """Return the lower and upper corner of a rectangle that holds the points with room to spare."""
    room = margin * np.maximum(np.ptp(points, axis=0), least)
    return np.array([points.min(axis=0) - room, points.max(axis=0) + room])


def _draw_half_planes(axes: "Axes", found: SetInverse, window: Floats, names: list[str]) -> None:
    """Draw the lines nearest the window's middle, and shade what each rules out."""
    from matplotlib.collections import LineCollection, PolyCollection

    # In units of the window, which then lies within 1.5 of the origin.
    middle, half = window.mean(axis=0), np.ptp(window, axis=0) / 2
    lengths = np.maximum(np.linalg.norm(found.normals * half, axis=1), 1e-300)
    inward = found.normals * half / lengths[:, None]
    distances = (found.normals @ middle - found.offsets) / lengths
    nearest = np.argsort(distances)[:_MOST_LINES]
    nearest = nearest[distances[nearest] < 1.5]
    for above, colour in enumerate(category_colours(2)):
        shown = nearest[found.above[nearest] == above]
        foot, along = -distances[shown, None] * inward[shown], 2 * inward[shown, ::-1] * [1, -1]
        back = foot - 3 * inward[shown]
        corners = middle + half * np.stack(
            [foot - along, foot + along, back + along, back - along], 1
        )
        axes.add_collection(PolyCollection(list(corners), color=colour, alpha=0.07, linewidth=0))
        widths = np.where(found.facets[shown], 1.6, 0.5) if len(shown) else 1.6
        lines = LineCollection(list(corners[:, :2]), colors=colour, linewidths=widths, zorder=1)
        axes.add_collection(lines)
        axes.plot([], [], color=colour, label=f"Response {names[above]}")
