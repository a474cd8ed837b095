"""Plots of the fit checks."""

from collections.abc import Hashable, Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from pymc_fiducial.array_types import Floats, Ints
from pymc_fiducial.checks.report import FitCheck
from pymc_fiducial.fits.item_draws import positions
from pymc_fiducial.plots.panels import (
    add_legend,
    check_size,
    label_figure,
    literal,
    set_title,
    wrap_panels,
)

if TYPE_CHECKING:
    from arviz_plots import PlotCollection
    from matplotlib.axes import Axes

_KINDS = ("sum-scores", "items", "pairs", "groups")
_MOST_IN_MATRIX = 200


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
    kind : {"sum-scores", "items", "pairs", "groups"}
        The distribution of sum scores; each item's mean score by rest-score group; the matrix of
        residual correlations as z-scores; or that of the items' residuals in each group.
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
    plots = {"items": _plot_items, "pairs": _plot_pairs, "groups": _plot_groups}
    return plots[kind](check, names, pc_kwargs)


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
    for name, axes in zip(names, panels, strict=True):
        table = data.sel(item=name).to_dataframe().dropna()
        top = max(1.0, np.ceil(table[["observed", "upper"]].max(axis=None) - 1e-6))
        _draw_comparison(axes, table)
        _set_title(axes, name, check.items.loc[name])
        axes.set_ylim(-0.04 * top, 1.04 * top)
    _finish(collection, panels[0], check, "Rest-score group, low to high", "Mean score")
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

    flagged = pairs["flagged"].to_numpy()
    _draw_matrix(axes, z, (rows[flagged], columns[flagged]), "Residual correlation, z-score")
    size = 8 if len(names) <= 30 else 7
    axes.set_xticks(range(len(names) - 1), labels[:-1], rotation=90, fontsize=size)
    axes.set_yticks(range(1, len(names)), labels[1:], fontsize=size)
    axes.set(xlim=(-0.5, len(names) - 1.5), ylim=(len(names) - 0.5, 0.5))
    _set_title(axes, "Correlations as a whole", check.test.loc["correlations"])
    return collection


def _plot_groups(check: FitCheck, names: pd.Index, pc_kwargs: dict[str, Any]) -> "PlotCollection":
    names = names[names.isin(check.groups.index.get_level_values("item"))]
    if names.empty:
        raise ValueError(
            "None of these items was checked by group: that takes a model with by=, and items "
            "that several groups answered."
        )
    check_size(len(names), _MOST_IN_MATRIX)
    data = check.groups[["z", "flagged"]].astype(float).to_xarray().sel(item=names)
    items, groups = ([literal(name, 28) for name in data[dim].values] for dim in ("item", "group"))
    room = [0.06 * max(map(len, labels)) for labels in (items, groups)]
    figsize = (max(4.5, 2 + 0.2 * len(groups)) + room[0], max(3, 1 + 0.15 * len(items)) + room[1])
    collection, (axes,) = wrap_panels(data, None, pc_kwargs, figsize)
    flagged = np.nonzero(data["flagged"].values == 1)
    _draw_matrix(axes, data["z"].values, flagged, "Mean score beyond the expected, z-score")
    axes.set_xticks(range(len(groups)), groups, rotation=90 * (len(groups) * room[1] > 2))
    axes.set_yticks(range(len(items)), items)
    return collection


def _draw_matrix(axes: "Axes", z: Floats, flagged: tuple[Ints, ...], quantity: str) -> None:
    """Colour z-scores, and put a dot in the `flagged` rows and columns."""
    limit, figure = np.clip(np.nanmax(np.abs(z)), 4, 8), axes.figure
    # Square cells would push the colour bar's label off the figure.
    image = axes.imshow(
        z, "RdBu_r", aspect="auto", vmin=-limit, vmax=limit, interpolation="nearest"
    )
    dots = axes.plot(*flagged[::-1], "ko", markersize=4, markerfacecolor="w", markeredgewidth=0.7)
    axes.grid(False)
    axes.spines[["top", "right"]].set_visible(False)
    if len(flagged[0]):
        figure.legend(dots, ["flagged"], loc="outside upper right", fontsize=8, frameon=False)
    bar = figure.colorbar(
        image, ax=axes, shrink=min(0.9, 4 / figure.bbox.height * figure.dpi), extend="both"
    )
    bar.set_label(quantity, fontsize=9)
    bar.ax.tick_params(labelsize=8)


def _draw_comparison(axes: "Axes", table: pd.DataFrame) -> None:
    from matplotlib.ticker import MaxNLocator

    x = table.index.to_numpy()
    width, dot = (0.8, 3) if len(x) < 80 else (1.0, 2)
    heights = table["upper"] - table["lower"]
    axes.bar(x, heights, width, table["lower"], color="C0", alpha=0.3, linewidth=0)
    axes.plot(x, table["expected"], color="C0", linewidth=1.1)
    axes.plot(x, table["observed"], "o", color="k", markersize=dot)
    axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))


def _set_title(axes: "Axes", name: object, verdict: pd.Series) -> None:
    flag = f"flagged, adjusted p = {verdict['p_adjusted']:.3f}"
    set_title(axes, name, flag if verdict["flagged"] else "")


def _finish(collection: "PlotCollection", axes: "Axes", check: FitCheck, x: str, y: str) -> None:
    """Add the axis labels and the legend of the marks in `axes`."""
    label_figure(collection, x, y)
    expected, observed = axes.lines
    labels = ["observed", "mean of replicates", f"{100 * check.prob:g}% of replicates"]
    add_legend(collection, zip(labels, [observed, expected, axes.patches[0]], strict=True))
