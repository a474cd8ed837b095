"""The forest plot of a comparison."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from pymc_fiducial.array_types import Bools, Floats, Ints
from pymc_fiducial.plots.panels import add_legend, literal, wrap_panels
from pymc_fiducial.subsets import in_parts

if TYPE_CHECKING:
    from arviz_plots import PlotCollection
    from matplotlib.axes import Axes

#: Each method's name in a legend, colour and marker.
STYLES = {
    "fiducial": ("Fiducial", "C0", "o"),
    "bayesian": ("Bayesian", "C2", "s"),
    "wald-hessian": ("Wald, Hessian", "C1", "D"),
    "wald-cross-product": ("Wald, cross-product", "0.45", "d"),
}
_LIMITS = ["estimate", "lower", "upper"]
_ROWS_IN_PANEL = 30
_MOST_ROWS = 600
_MOST_COLUMNS = 4


def plot_compare(table: pd.DataFrame, **pc_kwargs: Any) -> "PlotCollection":
    """Draw the table of `compare` as a forest plot, with a panel for each kind of parameter.

    An interval that leaves its panel ends in an arrowhead, a row with a note has an open marker,
    and an estimate without an interval is a cross.

    Parameters
    ----------
    table : DataFrame
        The result of `compare`, or some of its rows.
    **pc_kwargs
        Passed to `arviz_plots.PlotCollection.wrap`, such as ``figure_kwargs``.

    Returns
    -------
    arviz_plots.PlotCollection
        Drawn with Matplotlib. Its ``data`` holds the plotted values.
    """
    methods = _checked_methods(table)
    kinds, names = zip(*(_split_label(str(label)) for label in table.index), strict=True)
    groups = [np.flatnonzero(np.array(kinds) == kind) for kind in dict.fromkeys(kinds)]
    pieces = [(rows, piece) for rows in groups for piece in in_parts(rows, _ROWS_IN_PANEL)]
    values = np.stack([table[method][_LIMITS].to_numpy(float) for method in methods])
    noted = np.stack([table[method]["note"].fillna("").to_numpy() != "" for method in methods])
    ticks = [literal(name, 30) for name in names]
    pc_kwargs = {"col_wrap": min(len(pieces), _MOST_COLUMNS)} | pc_kwargs
    columns = min(len(pieces), pc_kwargs["col_wrap"])
    height = 0.6 + (0.08 + 0.065 * len(methods)) * max(3, *(len(piece) for _, piece in pieces))
    width = 3.0 + 0.065 * max(map(len, ticks))
    figsize = (max(6.5, columns * width), 0.6 + height * -(-len(pieces) // columns))
    collection, panels = wrap_panels(
        _panel_data(table, methods, values, [piece for _, piece in pieces]),
        "panel",
        pc_kwargs,
        figsize,
    )

    for axes, (rows, piece) in zip(panels, pieces, strict=True):
        window = _window(values[:, rows])
        for k, method in enumerate(methods):
            heights = np.arange(len(piece)) + 0.8 * ((k + 0.5) / len(methods) - 0.5)
            _draw_method(axes, method, heights, values[k, piece], noted[k, piece], window)
        for row in range(0, len(piece), 2):
            axes.axhspan(row - 0.5, row + 0.5, color="0.95", linewidth=0, zorder=0)
        axes.set_yticks(range(len(piece)), [ticks[row] for row in piece])
        axes.set(xlim=window, ylim=(len(piece) - 0.5, -0.5))
        axes.set_title(literal(kinds[piece[0]], 40), fontsize=10)
        axes.tick_params(axis="y", length=0)
        axes.grid(False)

    keys: dict[str, dict[str, Any]]
    keys = {STYLES[m][0]: {"color": STYLES[m][1], "marker": STYLES[m][2]} for m in methods}
    plain = {"color": "0.2", "linestyle": ""}
    if noted.any():
        keys["has a note"] = plain | {"marker": "o", "markerfacecolor": "white"}
    if np.isnan(values).any():
        keys["no interval"] = plain | {"marker": "x"}
    level = f"{100 * table.attrs['prob']:g}% " if "prob" in table.attrs else ""
    entries = [(name, style | {"markersize": 4}) for name, style in keys.items()]
    add_legend(collection, entries, f"Estimates and {level}intervals")
    return collection


def _checked_methods(table: pd.DataFrame) -> list[str]:
    if not isinstance(table, pd.DataFrame):
        raise TypeError(f"Expected the table that compare returns; got {type(table).__name__}.")
    methods = [m for m in STYLES if all((m, c) in list(table.columns) for c in [*_LIMITS, "note"])]
    if not methods or table.empty:
        raise ValueError("Expected one or more rows of the table that compare returns.")
    if len(table) > _MOST_ROWS:
        raise ValueError(
            f"One figure can show {_MOST_ROWS} rows, not {len(table):,}. Pass part of the table."
        )
    return methods


def _panel_data(
    table: pd.DataFrame, methods: list[str], values: Floats, pieces: list[Ints]
) -> xr.Dataset:
    """Arrange (method, row, 3) values by panel, with NaN after the last row of a short one."""
    rows = np.full((len(pieces), max(map(len, pieces))), -1)
    for panel, piece in enumerate(pieces):
        rows[panel, : len(piece)] = piece
    padded = np.where(rows[..., None] < 0, np.nan, values[:, rows])
    labels = np.where(rows < 0, "", table.index.to_numpy(str)[rows])
    return xr.Dataset(
        {name: (("method", "panel", "row"), padded[..., k]) for k, name in enumerate(_LIMITS)},
        {"method": methods, "panel": range(len(rows)), "parameter": (("panel", "row"), labels)},
    )


def _split_label(label: str) -> tuple[str, str]:
    """Split ``slope[item3]`` into the title of its panel and the name of its row."""
    kind, bracket, rest = label.partition("[")
    return (kind, rest[:-1]) if bracket and rest.endswith("]") else (label, "")


def _window(values: Floats) -> tuple[float, float]:
    """Return axis limits for (method, row, 3) values that no runaway interval can stretch."""
    finite = np.where(np.isfinite(values), values, np.nan)
    if np.isnan(finite).all():
        return -1.0, 1.0
    first, third = np.nanquantile(finite, [0.25, 0.75])
    reach = 5 * (third - first)
    near = finite[(finite >= first - reach) & (finite <= third + reach)]
    # Every row keeps its most central estimate in view.
    estimates = pd.DataFrame(finite[..., 0])
    low = np.fmin(near.min(), estimates.max().min())
    high = np.fmax(near.max(), estimates.min().max())
    margin = 0.05 * (high - low) or 1.0
    return low - margin, high + margin


def _draw_method(
    axes: "Axes",
    method: str,
    heights: Floats,
    values: Floats,
    noted: Bools,
    window: tuple[float, float],
) -> None:
    _, colour, marker = STYLES[method]
    inset = 0.012 * (window[1] - window[0])
    shown = np.clip(values, window[0] + inset, window[1] - inset)
    estimate, lower, upper = shown.T
    axes.hlines(heights, lower, upper, color=colour, linewidth=1.2)
    bare, in_view = np.isnan(lower), estimate == values[:, 0]
    marks: list[tuple[Floats, Bools, dict[str, Any]]] = [
        (estimate, in_view & ~bare & ~noted, {"marker": marker}),
        (estimate, in_view & ~bare & noted, {"marker": marker, "markerfacecolor": "white"}),
        (estimate, bare, {"marker": "x"}),
        (lower, lower > values[:, 1], {"marker": "<"}),
        (upper, upper < values[:, 2], {"marker": ">"}),
    ]
    for places, where, style in marks:
        axes.plot(
            places[where], heights[where], color=colour, linestyle="", markersize=3.5, **style
        )
