"""Plots of the fit checks."""

from collections.abc import Hashable, Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from pymc_fiducial.checks.report import FitCheck
from pymc_fiducial.fits.item_draws import positions
from pymc_fiducial.plots.panels import LEGEND, check_size, label_figure, panel_title, wrap_panels
from pymc_fiducial.plots.text import literal

if TYPE_CHECKING:
    from arviz_plots import PlotCollection
    from matplotlib.axes import Axes

_KINDS = ("sum-scores", "items", "pairs")
_MOST_IN_MATRIX = 200
_FLAG = "#c0182b"


def plot_fit(
    check: FitCheck,
    kind: str = "sum-scores",
    *,
    items: Iterable[Hashable] | None = None,
    **pc_kwargs: Any,
) -> "PlotCollection":
    """Plot the observed responses against their replicates.

    The bands are pointwise, so some points leave them by chance. Flags allow for that.

    Parameters
    ----------
    check : FitCheck
        The result of `check_fit`.
    kind : {"sum-scores", "items", "pairs"}
        The distribution of sum scores; each item's mean response by rest-score group; or the
        matrix of residual correlations as z-scores.
    items : list, optional
        The items to show and their order: at most 120 panels, or 200 in the matrix.
    **pc_kwargs
        Passed to `arviz_plots.PlotCollection.wrap`, such as ``col_wrap`` and ``figure_kwargs``.

    Returns
    -------
    arviz_plots.PlotCollection
        Drawn with Matplotlib. Its ``data`` holds the plotted values.
    """
    if not isinstance(check, FitCheck):
        raise TypeError(f"Expected the result of pf.check_fit(idata); got {type(check).__name__}.")
    if kind not in _KINDS:
        raise ValueError(f"`kind` must be one of {', '.join(map(repr, _KINDS))}; got {kind!r}.")
    names = check.items.index
    if items is not None:
        names = names[positions(items, tuple(names), "item")]
    if kind == "sum-scores":
        return _plot_sum_scores(check, pc_kwargs)
    return (_plot_items if kind == "items" else _plot_pairs)(check, names, pc_kwargs)


def _plot_sum_scores(check: FitCheck, pc_kwargs: dict[str, Any]) -> "PlotCollection":
    collection, (axes,) = wrap_panels(check.sum_scores.to_xarray(), None, pc_kwargs)
    _draw_comparison(axes, check.sum_scores)
    _set_title(axes, "Sum scores", check.test.loc["sum scores"])
    axes.set_ylim(bottom=0)
    _finish(collection, axes, check, "Sum score, categories counted from 0", "Persons")
    return collection


def _plot_items(check: FitCheck, names: pd.Index, pc_kwargs: dict[str, Any]) -> "PlotCollection":
    check_size(len(names))
    data = check.rest_scores.to_xarray().sel(item=names)
    collection, panels = wrap_panels(data, "item", pc_kwargs)
    top = max(1.0, np.ceil(check.rest_scores[["observed", "upper"]].max(axis=None) - 1e-6))
    for name, axes in zip(names, panels, strict=True):
        _draw_comparison(axes, data.sel(item=name).to_dataframe().dropna())
        _set_title(axes, panel_title(name), check.items.loc[name])
        axes.set_ylim(-0.04 * top, 1.04 * top)
    _finish(collection, panels[0], check, "Rest-score group, low to high", "Mean response")
    return collection


def _plot_pairs(check: FitCheck, names: pd.Index, pc_kwargs: dict[str, Any]) -> "PlotCollection":
    check_size(len(names), _MOST_IN_MATRIX)
    first, second = (names.get_indexer(check.pairs.index.get_level_values(k)) for k in (0, 1))
    shown = (first >= 0) & (second >= 0)
    if not shown.any():
        raise ValueError(
            "No pair of these items was checked: that takes pairs=True in pf.check_fit, and "
            "enough persons who answered both."
        )
    pairs, first, second = check.pairs[shown], first[shown], second[shown]
    rows, columns = np.maximum(first, second), np.minimum(first, second)
    z = np.full((len(names), len(names)), np.nan)
    z[rows, columns] = pairs["z"]
    data = xr.Dataset({"z": (("item", "other"), z)}, {"item": names.values, "other": names.values})
    labels = [literal(name, 28) for name in names]
    side = max(3.0, 0.13 * len(names)) + 0.06 * max(map(len, labels))
    collection, (axes,) = wrap_panels(data, None, pc_kwargs, figsize=(side + 1.2, side + 0.7))

    limit = max(4.0, min(8.0, pairs["z"].abs().max()))
    image = axes.imshow(z, cmap="RdBu_r", vmin=-limit, vmax=limit, interpolation="nearest")
    axes.set_aspect("auto")  # Square cells would push the colour bar's label off the figure.
    flagged = pairs["flagged"].to_numpy()
    axes.plot(
        columns[flagged],
        rows[flagged],
        "o",
        markersize=4,
        markerfacecolor="w",
        color="k",
        markeredgewidth=0.7,
        label="flagged pair",
    )
    size = 8 if len(names) <= 30 else 7
    axes.set_xticks(range(len(names) - 1), labels[:-1], rotation=90, fontsize=size)
    axes.set_yticks(range(1, len(names)), labels[1:], fontsize=size)
    axes.set(xlim=(-0.5, len(names) - 1.5), ylim=(len(names) - 0.5, 0.5))
    axes.grid(False)
    axes.spines[["top", "right"]].set_visible(False)
    _set_title(axes, "Correlations as a whole", check.test.loc["correlations"])
    if flagged.any():
        axes.legend(loc="upper right", fontsize=8, frameon=False)
    bar = collection.viz["figure"].item().colorbar(image, ax=axes, shrink=0.6, extend="both")
    bar.set_label("Residual correlation, z-score", fontsize=9)
    bar.ax.tick_params(labelsize=8)
    return collection


def _draw_comparison(axes: "Axes", table: pd.DataFrame) -> None:
    from matplotlib.ticker import MaxNLocator

    x = table.index.to_numpy()
    width, dot = (0.8, 3) if len(x) < 80 else (1.0, 2)
    heights = table["upper"] - table["lower"]
    axes.bar(x, heights, width, table["lower"], color="C0", alpha=0.3, linewidth=0)
    axes.plot(x, table["expected"], color="C0", linewidth=1.1)
    axes.plot(x, table["observed"], "o", color="k", markersize=dot)
    axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))


def _set_title(axes: "Axes", name: str, verdict: pd.Series) -> None:
    if verdict["flagged"]:
        title = f"{name}\nflagged, adjusted p = {verdict['p_adjusted']:.3f}"
        axes.set_title(title, fontsize=9, color=_FLAG)
    else:
        axes.set_title(name, fontsize=9)


def _finish(collection: "PlotCollection", axes: "Axes", check: FitCheck, x: str, y: str) -> None:
    """Add the axis labels and the legend of the marks in `axes`."""
    label_figure(collection, x, y)
    expected, observed = axes.lines
    labels = ["observed", "mean of replicates", f"{100 * check.prob:g}% of replicates"]
    handles = [observed, expected, axes.patches[0]]
    collection.viz["figure"].item().legend(handles, labels, ncols=3, **LEGEND)
