"""The groups' item curves, laid over each other."""

from collections.abc import Hashable, Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from pymc_fiducial.data.labels import as_list
from pymc_fiducial.linking.report import DIFScan
from pymc_fiducial.plots.curve_plots import add_curve_legend, draw_curve
from pymc_fiducial.plots.panels import (
    check_size,
    distinct_colours,
    label_figure,
    literal,
    set_title,
    wrap_panels,
)

if TYPE_CHECKING:
    from arviz_plots import PlotCollection

_MOST_BANDS = 4  # groups; more bands than this hide each other


def plot_dif(
    scan: DIFScan,
    items: Iterable[Hashable] | None = None,
    *,
    trait: str = "Ability",
    **pc_kwargs: Any,
) -> "PlotCollection":
    """Plot each group's expected score on each item, with bands that include the link's error.

    Parameters
    ----------
    scan : DIFScan
        The result of `dif`.
    items : list, optional
        The items to show, 120 at most. By default all. Flagged ones have red titles.
    trait, **pc_kwargs
        As in `plot_curves`.

    Returns
    -------
    arviz_plots.PlotCollection
        Drawn with Matplotlib. Its ``data`` is the result of `DIFScan.curves`.
    """
    if not isinstance(scan, DIFScan):
        raise TypeError(f"Expected the result of pf.dif; got {type(scan).__name__}.")
    names = scan.items.index.unique("item") if items is None else as_list(items)
    check_size(len(names))
    data = scan.curves(names)
    collection, panels = wrap_panels(data, "item", pc_kwargs)
    colours = distinct_colours(data.sizes["group"])
    banded = len(colours) <= _MOST_BANDS
    for position, axes in enumerate(panels):
        panel = data.isel(item=position)
        for k, colour in enumerate(colours):
            draw_curve(axes, panel.isel(group=k), colour, banded)
        rows = scan.items.xs(panel["item"].item(), level="item")
        groups = ", ".join(map(str, rows.index[rows["flagged"]]))
        set_title(axes, panel["item"].item(), groups and literal(f"DIF: {groups}", 26))
        top = np.ceil(np.nanmax(panel["upper"].values, initial=1.0) - 1e-9)
        axes.set_ylim(-0.02 * top, 1.02 * top)
    scale = f"{literal(trait, 40)}, on the scale of {literal(scan.reference, 30)}"
    doubt = "" if scan.trusted.all() else "\nToo many items differ to trust the link"
    label_figure(collection, scale + doubt, "Expected score")
    add_curve_legend(collection, "group", colours, f"{100 * scan.prob:g}%" * banded)
    return collection
