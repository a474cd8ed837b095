"""The tables and the figure of docs/coverage.md, from the results of coverage_study.py.

python benchmarks/coverage_report.py
"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from coverage_conditions import SECTIONS
from coverage_study import RESULTS, SHOWN_ROWS

from pymc_fiducial.plots.comparison import STYLES

FIGURE = Path(__file__).parents[1] / "docs" / "figures" / "coverage.png"


def print_table(rows: pd.DataFrame, conditions: list[str]) -> None:
    """Print a Markdown table with a column for each kind of quantity."""
    cells = [
        f"{100 * row.coverage:.1f}{f' ({100 * row.lowest:.1f})' * (row.rows > 1)} {row.length:.2f}"
        for row in rows.itertuples()
    ]
    keys = ["condition", "method"]
    table = rows.assign(cell=cells).pivot(index=keys, columns="quantity", values="cell")
    table.insert(0, "data sets", rows.groupby(keys).datasets.max().astype(str))
    table = table.reindex(conditions, level=0).fillna("").reset_index()
    for line in [list(table), ["---"] * table.shape[1], *table.to_numpy()]:
        print("|", " | ".join(line), "|")


def draw_figure() -> None:
    """Plot each parameter's coverage in the hard design with 100 persons and 9 items."""
    rows = pd.read_csv(SHOWN_ROWS)
    kinds = rows.parameter.str.split("[").str[0]
    figure, panels = plt.subplots(1, 4, figsize=(9, 3.4), sharey=True, layout="constrained")
    margin = 1.96 * np.sqrt(0.95 * 0.05 / rows.intervals.max())
    for axes, kind in zip(panels, ["slope", "intercept", "loading", "difficulty"], strict=True):
        axes.axhspan(0.95 - margin, 0.95 + margin, color="0.9", label="95%, within chance")
        axes.axhline(0.95, color="0.5", linewidth=0.8)
        for k, (method, own) in enumerate(rows[kinds == kind].groupby("method", sort=False)):
            name, colour, marker = STYLES[method]
            places = np.arange(9) + np.arange(9) // 3 + (0, -0.2, 0.2)[k]
            style = {"color": colour, "markersize": 4.5 if k else 6, "zorder": 5 - k}
            axes.plot(places, own.coverage, marker, label=name, **style)
        axes.set_xticks([1, 5, 9], ["weak", "medium", "strong"])
        axes.tick_params(axis="x", length=0)
        axes.set_title(kind.capitalize(), fontsize=11)
        axes.spines[["top", "right"]].set_visible(False)
    panels[0].set_ylabel("Coverage of 95% intervals")
    panels[0].yaxis.set_major_formatter(lambda value, _: f"{100 * value:g}%")
    caption = f"Nine items by strength; 100 persons; {rows.intervals.max():,} simulated data sets"
    figure.supxlabel(caption, fontsize=10)
    handles, names = panels[0].get_legend_handles_labels()
    figure.legend(handles, names, loc="outside upper center", ncols=4, frameon=False)
    FIGURE.parent.mkdir(exist_ok=True)
    figure.savefig(FIGURE, dpi=120)


if __name__ == "__main__":
    print("Each cell has the mean coverage in percent, the lowest, and the median length.")
    for section, results in pd.read_csv(RESULTS).groupby("section"):
        print(f"\n## {section}\n")
        print_table(results, list(SECTIONS[section]()))
    draw_figure()
