"""The tables and the figure of docs/coverage.md, from the results of coverage_study.py.

python benchmarks/coverage_report.py
"""

from collections.abc import Callable
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from coverage_study import RESULTS, conditions

from pymc_fiducial.plots.comparison import STYLES

FIGURE = Path(__file__).parents[1] / "docs" / "figures" / "coverage.png"
KINDS = ["slope", "intercept", "loading", "difficulty", "correlation"]


def read_results() -> pd.DataFrame:
    """Return all conditions' rows. A Bayesian condition joins the one whose data sets it shares."""
    tables = []
    for name in conditions():
        if not (RESULTS / f"{name}.csv").exists():
            continue
        table = pd.read_csv(RESULTS / f"{name}.csv").assign(condition=name)
        table["name"] = [STYLES[method][0] for method in table.method]
        if (table.method == "bayesian").all():
            table["condition"], prior = name.rsplit("-", 1)
            table["name"] += f", {prior}"
        tables.append(table)
    results = pd.concat(tables, ignore_index=True)
    results["kind"] = results.parameter.str.split("[").str[0]
    keys = ["condition", "parameter"]
    fiducial = results[results.method == "fiducial"].set_index(keys).median_length
    results["ratio"] = results.median_length / results.join(fiducial.rename("base"), keys).base
    return results[results.kind.isin(KINDS)]


def print_table(results: pd.DataFrame, cell: Callable[[pd.DataFrame], str]) -> None:
    """Print a Markdown table with a column for each kind of parameter."""
    header = ["Condition", "Method", "Data sets", *map(str.capitalize, KINDS)]
    print("|", " | ".join(header), "|\n" + "|---" * len(header) + "|")
    for condition, methods in results.groupby("condition", sort=False):
        for number, (name, rows) in enumerate(methods.groupby("name", sort=False)):
            groups = dict(list(rows.groupby("kind")))
            cells = [cell(groups[kind]) if kind in groups else "" for kind in KINDS]
            n_datasets = (rows.intervals + rows.no_interval).max()
            print("|", " | ".join([condition * (not number), name, f"{n_datasets:,}", *cells]), "|")
    print()


def coverage_cell(rows: pd.DataFrame) -> str:
    """Give the mean coverage in percent, and the lowest if there are several parameters."""
    mean, lowest = 100 * rows.coverage.mean(), 100 * rows.coverage.min()
    return f"{mean:.1f} ({lowest:.1f})" if len(rows) > 1 else f"{mean:.1f}"


def length_cell(rows: pd.DataFrame) -> str:
    """Give the range of the median lengths, each over the fiducial one."""
    return " to ".join(dict.fromkeys(f"{ratio:.2f}" for ratio in rows.ratio.agg(["min", "max"])))


def draw_figure(results: pd.DataFrame) -> None:
    """Plot each parameter's coverage in the hard design with 100 persons and 9 items."""
    rows = results[(results.condition == "hard-100x9") & (results.method != "bayesian")]
    figure, panels = plt.subplots(1, 4, figsize=(9, 3.4), sharey=True, layout="constrained")
    margin = 1.96 * np.sqrt(0.95 * 0.05 / rows.intervals.max())
    for axes, kind in zip(panels, KINDS, strict=False):
        axes.axhspan(0.95 - margin, 0.95 + margin, color="0.9", label="95%, within chance")
        axes.axhline(0.95, color="0.5", linewidth=0.8)
        for k, (method, own) in enumerate(rows[rows.kind == kind].groupby("method", sort=False)):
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
    figure.supxlabel("Nine items by strength; 100 persons; 1,000 simulated data sets", fontsize=10)
    handles, names = panels[0].get_legend_handles_labels()
    figure.legend(handles, names, loc="outside upper center", ncols=4, frameon=False)
    FIGURE.parent.mkdir(exist_ok=True)
    figure.savefig(FIGURE, dpi=120)


if __name__ == "__main__":
    found = read_results()
    print("Coverage in percent: mean (lowest)\n")
    print_table(found, coverage_cell)
    print("Median length over the fiducial one\n")
    print_table(found[found.method != "fiducial"], length_cell)
    print("Data sets without an interval: most for any parameter\n")
    print_table(found, lambda r: f"{r.no_interval.max()}")
    draw_figure(found)
