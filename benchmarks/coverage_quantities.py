"""The coverage of quantities that are derived from many parameters, for docs/coverage.md.

    python benchmarks/coverage_quantities.py --checkpoints DIR [CONDITION ...]
    python benchmarks/coverage_quantities.py --report

It resumes if it is stopped. benchmarks/results/quantities.csv keeps a row for each condition and
kind of quantity.
"""

import argparse
import time
from pathlib import Path
from typing import Any

import designs
import numpy as np
import pandas as pd
from coverage_study import rare_correlated

from pymc_fiducial.studies.coverage import coverage_study
from pymc_fiducial.studies.rotations import ROTATIONS
from pymc_fiducial.studies.truth import TrueModel

RESULTS = Path(__file__).parent / "results" / "quantities.csv"
SEED = 2027
SUMS = ("reliability", "score", "test-information", "expected-score")
CURVES = (*SUMS, "item", "item-information")
ROTATED = (*ROTATIONS, "loadings")


def spread(slopes: Any, n_items: int) -> TrueModel:
    """Items whose intercepts run from -1 to 1, with these slopes in turn."""
    return TrueModel(np.linspace(-1, 1, n_items), np.resize(slopes, n_items))


def unrotated(truth: TrueModel) -> TrueModel:
    """The same items in an exploratory model."""
    intercepts, slopes, correlation = truth.parameters[:3]
    return TrueModel(intercepts, slopes @ np.linalg.cholesky(correlation), free=True)


def scaled(truth: TrueModel, scales: Any) -> TrueModel:
    """The same model, with each factor's slopes multiplied."""
    intercepts, slopes, correlation = truth.parameters[:3]
    spec = truth.design.spec
    correlation = correlation if spec.population.correlated else None
    return TrueModel(intercepts, slopes * scales, correlation=correlation, free=spec.map.free)


def two_factors(n_items: int, correlation: float) -> TrueModel:
    """Half of the items on each of two factors."""
    return designs.correlated(n_items, 2, correlation=correlation)


#: The truth, the numbers of persons and of data sets, the metrics, and any further arguments.
CONDITIONS: dict[str, tuple[Any, ...]] = {
    "40x20, slopes 0.8": (spread(0.8, 20), 40, 200, CURVES),
    "100x20, slopes 0.8": (spread(0.8, 20), 100, 200, SUMS),
    "300x10, slopes 0.5": (spread(0.5, 10), 300, 150, SUMS),
    "50x60, slopes 1.2": (spread(1.2, 60), 50, 80, SUMS),
    "60x20, slopes 0.2": (spread(0.2, 20), 60, 50, SUMS),
    "30x30, coin flips": (TrueModel(np.zeros(30), np.zeros(30)), 30, 50, CURVES),
    "50x10, ordinary": (designs.ordinary(10), 50, 100, SUMS),
    "100x9, hard": (designs.hard(9), 100, 80, CURVES),
    "100x10, one steep item": (spread([0.7] * 4 + [3.0] + [0.7] * 5, 10), 100, 80, SUMS),
    "60x20, mixed signs, 20% missing": (spread([1, -1], 20), 60, 150, SUMS, {"missing": 0.2}),
    "30x20, Rasch, slope 0.5": (TrueModel(np.linspace(-1, 1, 20), 0.5), 30, 60, SUMS),
    "100x8, graded": (designs.ordinary(8, 4), 100, 60, (*CURVES, "category")),
    "100x12, correlated": (designs.correlated(12, 2), 100, 30, SUMS),
    "rotated 150x10, correlation 0.6": (unrotated(two_factors(10, 0.6)), 150, 200, ROTATED),
    "rotated 500x10, correlation 0.6": (unrotated(two_factors(10, 0.6)), 500, 200, ROTATED),
    "rotated 300x16, correlation 0.3": (unrotated(two_factors(16, 0.3)), 300, 150, ROTATED),
    "rotated 150x10, correlation 0": (unrotated(two_factors(10, 0.0)), 150, 150, ROTATED),
    "rotated 100x30, correlation 0.5": (unrotated(two_factors(30, 0.5)), 100, 100, ROTATED),
    "rotated 50x20, correlation 0.3": (unrotated(two_factors(20, 0.3)), 50, 80, ROTATED),
    "rotated 200x12, weak, cross slopes": (scaled(designs.exploratory(12), 0.6), 200, 60, ROTATED),
    "rotated 300x15, three factors": (unrotated(designs.correlated(15)), 300, 50, ROTATED),
    "exploratory 200x12, one factor absent": (
        TrueModel(np.zeros(12), np.outer(np.linspace(0.7, 2, 12), [1, 0]), free=True),
        200,
        50,
        "loadings",
    ),
    "bifactor 150x12": (designs.bifactor(12), 150, 80, "loadings"),
    "bifactor 200x12, weak": (scaled(designs.bifactor(12), [1, *[0.4] * 3]), 200, 60, "loadings"),
    "bifactor 200x12, null": (scaled(designs.bifactor(12), [1, 0, 0, 0]), 200, 60, "loadings"),
    "bifactor 60x24": (designs.bifactor(24), 60, 50, "loadings"),
    "confirmatory 100x12, correlation 0.8": (two_factors(12, 0.8), 100, 100, "loadings"),
    "confirmatory 100x12, weak": (scaled(two_factors(12, 0.6), 0.6), 100, 60, "loadings"),
    "confirmatory 100x12, graded": (rare_correlated(), 100, 200, "loadings"),
}


def summarize(table: pd.DataFrame) -> pd.DataFrame:
    """Reduce a study's table to a row for each kind of quantity."""
    kinds = table.index.get_level_values("parameter").str.split("[").str[0]
    return table.groupby(kinds.str.removesuffix("_error").rename("quantity"), sort=False).agg(
        rows=("coverage", "size"),
        datasets=("intervals", "max"),
        coverage=("coverage", "mean"),
        lowest=("coverage", "min"),
        too_low=("too_low", "mean"),
        too_high=("too_high", "mean"),
        length=("median_length", "median"),
    )


def run(name: str, checkpoints: Path, cores: int, n_datasets: int | None) -> None:
    """Run a condition, and put its rows in place of any earlier ones."""
    truth, n_persons, usual, metrics, *more = CONDITIONS[name]
    started = time.process_time()
    table = coverage_study(
        truth,
        n_persons,
        n_datasets or usual,
        **{"methods": "fiducial", "draws": 400} | dict(*more),
        metric=metrics,
        random_seed=SEED,
        checkpoint=checkpoints / f"{name}.jsonl",
        cores=cores,
    )
    rows = pd.concat({name: summarize(table)}, names=["condition"])
    print(f"{rows.round(3).to_string()}\n{time.process_time() - started:.0f} CPU s", flush=True)
    if RESULTS.exists():
        rows = pd.concat([pd.read_csv(RESULTS, index_col=[0, 1]).query("condition != @name"), rows])
    rows.to_csv(RESULTS, float_format="%.4g")


def report() -> None:
    """Print a Markdown table for each set of conditions that share their first quantity."""
    results = pd.read_csv(RESULTS)
    results["cell"] = [
        f"{100 * row.coverage:.1f} ({row.length:.2f})" for row in results.itertuples()
    ]
    for _, rows in results.groupby(results.groupby("condition").quantity.transform("first")):
        table = rows.pivot(index="condition", columns="quantity", values="cell")
        table = table.reindex([x for x in CONDITIONS if x in table.index])[rows.quantity.unique()]
        table.insert(0, "Data sets", rows.groupby("condition").datasets.max().astype(str))
        lines = [["Condition", *table], ["---"] * (1 + table.shape[1])]
        for line in lines + table.fillna("").reset_index().to_numpy().tolist():
            print("|", " | ".join(line), "|")
        print()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("conditions", nargs="*", help="parts of their names; by default, all")
    action = parser.add_mutually_exclusive_group(required=True)
    action.add_argument("--checkpoints", type=Path, help="a folder for raw results")
    action.add_argument("--report", action="store_true", help="print coverage (median length)")
    parser.add_argument("--cores", type=int, default=1)
    parser.add_argument("--datasets", type=int, help="instead of each condition's own number")
    options = parser.parse_args()
    if options.report:
        report()
    for condition in CONDITIONS if options.checkpoints else []:
        if any(part in condition for part in options.conditions or [""]):
            run(condition, options.checkpoints, options.cores, options.datasets)
