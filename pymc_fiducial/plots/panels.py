"""Figures of wrapped panels, as ArviZ's plot collections, and the text and colours in them."""

import textwrap
import unicodedata
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

if TYPE_CHECKING:
    from arviz_plots import PlotCollection
    from matplotlib.axes import Axes

MOST_PANELS = 120
_MOST_COLUMNS = 6
_TITLE_WIDTH = 26
_WARNING = "#c0182b"
NOTE: dict[str, Any] = {"fontsize": 7, "color": _WARNING, "ha": "center", "va": "center"}


def literal(text: object, width: int | None = None) -> str:
    """Return `text` as a string that Matplotlib draws as it reads, never as mathematics.

    Control characters, which fonts lack, become spaces. A name longer than `width` loses its
    middle, since items often differ only in their ending.
    """
    name = "".join(" " if unicodedata.category(c) == "Cc" else c for c in str(text))
    if width is not None and len(name) > width:
        ending = width // 3
        name = name[: width - ending - 1] + "\N{HORIZONTAL ELLIPSIS}" + name[len(name) - ending :]
    return name.replace("$", r"\$")


def check_size(count: int, most: int = MOST_PANELS) -> None:
    """Refuse more items than one figure can show."""
    if count > most:
        raise ValueError(
            f"One figure can show {most} items, not {count:,}. Choose some with `items`."
        )


def wrap_panels(
    data: xr.Dataset,
    dim: str | None,
    pc_kwargs: dict[str, Any],
    figsize: Sequence[float] | None = None,
    **figure_kwargs: Any,
) -> tuple["PlotCollection", list["Axes"]]:
    """Return a Matplotlib collection with a panel for each label of `dim`, and its axes.

    The user's `pc_kwargs` override the layout chosen here.
    """
    from arviz_base import rc_context
    from arviz_plots import PlotCollection

    count = 1 if dim is None else data.sizes[dim]
    rows = max(round(np.sqrt(count / 1.5)), -(-count // _MOST_COLUMNS))
    options = {"col_wrap": -(-count // rows)}
    options |= pc_kwargs
    if options.pop("backend", "matplotlib") != "matplotlib":
        raise ValueError("These figures are drawn with Matplotlib only. Leave out `backend`.")
    columns = min(count, options["col_wrap"])
    if figsize is None:
        rows = -(-count // columns)
        figsize = (6.0, 4.0) if count == 1 else (max(6.0, 0.6 + 2.2 * columns), 1.2 + 1.7 * rows)
    defaults = {"figsize": figsize, "layout": "constrained"} | figure_kwargs
    figure_kwargs = defaults | pc_kwargs.get("figure_kwargs", {})
    with rc_context({"plot.max_subplots": None}):
        collection = PlotCollection.wrap(
            data,
            cols=[] if dim is None else [dim],
            backend="matplotlib",
            **options | {"figure_kwargs": figure_kwargs},
        )
    panels = list(collection.viz["plot"].values.ravel())
    for axes in panels:
        axes.tick_params(labelsize=8)
    return collection, panels


def set_title(axes: "Axes", name: object, warning: str = "") -> None:
    """Title a panel with a name of at most two lines, in red above any warning."""
    first, *others = textwrap.wrap(str(name), _TITLE_WIDTH) or [""]
    rest = str(name).removeprefix(first).strip()
    lines = [literal(first), literal(rest, _TITLE_WIDTH) if others else "", warning]
    style: dict[str, Any] = {"color": _WARNING} if warning else {}
    axes.set_title("\n".join(filter(None, lines)), fontsize=9, **style)


def add_legend(
    collection: "PlotCollection", entries: Iterable[tuple[str, Any]], title: str | None = None
) -> None:
    """Put a legend above the panels. Each label comes with an artist, or with a line's style."""
    from matplotlib.lines import Line2D

    if not (entries := list(entries)):
        return
    figure, (labels, marks) = collection.viz["figure"].item(), zip(*entries, strict=True)
    widths = sum(0.55 + 0.058 * len(label) for label in labels) / figure.get_figwidth()
    rows = np.ceil(widths * (1 if widths < 1 else 1.25))
    figure.legend(
        [Line2D([], [], **mark) if isinstance(mark, dict) else mark for mark in marks],
        labels,
        loc="outside upper center",
        ncols=int(np.ceil(len(labels) / rows)),
        title=title,
        title_fontsize=9,
        fontsize=8,
        frameon=False,
        columnspacing=1.2,
    )


def label_figure(collection: "PlotCollection", x: str, y: str) -> None:
    """Name the axes that all panels share."""
    figure = collection.viz["figure"].item()
    figure.supxlabel(x, fontsize=10)
    figure.supylabel(y, fontsize=10)


def category_colours(count: int) -> list[Any]:
    """Return colours of the current style for one or two categories, else an ordered palette."""
    from matplotlib import colormaps

    if count <= 2:
        return ["C1", "C0"][-count:]
    return list(colormaps["viridis"](np.linspace(0, 0.85, count)))


def distinct_colours(count: int) -> list[Any]:
    """Return colours for things without an order, such as groups and options."""
    from matplotlib import colormaps

    if count <= 10:
        return list(colormaps["tab10"](range(count)))
    return list(colormaps["turbo"](np.linspace(0, 1, count)))
