"""Theorem 2, measured: the set inverse shrinks like 1/n, also with two and three factors.

    python benchmarks/theorem2.py [--figure FILE]

For each data set it takes the median diameter of single items' polytopes, and of the whole set
inverse, which is their product. Slopes are from regressing its logarithm on that of n.
"""

import argparse

import designs
import numpy as np
import pandas as pd
from scipy import stats

from pymc_fiducial.array_types import Floats
from pymc_fiducial.fits.fit import Fit
from pymc_fiducial.geometry.half_spaces import draw_inequalities
from pymc_fiducial.geometry.item_planes import item_planes
from pymc_fiducial.geometry.polyhedra import diameter
from pymc_fiducial.model.design import Design
from pymc_fiducial.samplers.chain import sample_design

SIZES = (100, 300, 1000, 3000, 10_000)
N_ITEMS, N_DATASETS, DRAWS = 15, 4, 50


def diameters(design: Design, rng: np.random.Generator) -> Floats:
    """Return (item, draw) diameters under the default sampler; huge where unbounded."""
    draws = sample_design(design, draws=DRAWS, chains=1, seed=rng, abilities=True)
    fit = Fit(design, draws, "fiducial", False, 20.0)
    chain = draws.apply(lambda values: values[0])
    sets = draw_inequalities(fit, chain, item_planes(design), range(design.n_items), rng)
    return np.array([[diameter(corners) for corners in planes.corners()] for planes in sets])


def measure() -> pd.DataFrame:
    """Return a row for each simulated data set."""
    rng, rows = np.random.default_rng(2016), []
    for factors in (1, 2, 3):
        truth = designs.exploratory(N_ITEMS, factors)
        for n in np.repeat(SIZES, N_DATASETS):
            found = diameters(truth.draw(int(n), rng), rng)
            rows.append((factors, n, np.median(found), np.median(np.linalg.norm(found, axis=0))))
    return pd.DataFrame(rows, columns=["factors", "n", "item", "whole"])


def slope(rows: pd.DataFrame, column: str) -> str:
    """Format a slope on log scales, with its standard error."""
    line = stats.linregress(np.log(rows["n"]), np.log(rows[column]))
    return f"{line.slope:.2f} ({line.stderr:.2f})"


def draw_figure(table: pd.DataFrame, path: str) -> None:
    """Plot the items' median diameters beside a line of slope -1."""
    import matplotlib.pyplot as plt

    figure, axes = plt.subplots(figsize=(5, 3.4), layout="constrained")
    for factors, rows in table.groupby("factors"):
        medians = rows.groupby("n")["item"].median()
        axes.loglog(medians, "o-", label=f"{factors} factor{'s' * (factors > 1)}")
    axes.loglog(SIZES, 8 / np.array(SIZES), "--", color="0.5", label="slope -1")
    axes.set(xlabel="Persons", ylabel="Median diameter of an item's polytope")
    axes.legend(frameon=False)
    figure.savefig(path, dpi=100)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--figure")
    figure_path = parser.parse_args().figure
    results = measure()
    for kind in ("item", "whole"):
        summary = results.pivot_table(kind, "factors", "n", "median").map("{:.3g}".format)
        for least in (SIZES[0], SIZES[2]):
            groups = results[results["n"] >= least].groupby("factors")
            summary[f"slope from {least}"] = [slope(rows, kind) for _, rows in groups]
        print(f"Median diameter: {kind}\n{summary.to_string()}\n")
    if figure_path:
        draw_figure(results, figure_path)
