"""Coverage with groups, covariates, banks and DIF, for the table in docs/coverage.md.

    python benchmarks/coverage_groups.py --checkpoints DIR [--datasets N] [CONDITION ...]

It resumes if it is stopped. Each condition's table is kept in benchmarks/results/coverage-groups/.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import designs
import numpy as np
import pandas as pd

from pymc_fiducial.studies.coverage import coverage_study
from pymc_fiducial.studies.truth import TrueModel

RESULTS = Path(__file__).parent / "results" / "coverage-groups"
SEED = 2016
MEANS, SCALES = {"B": 0.5, "C": -0.8}, {"B": 1.25, "C": 0.8}
KINDS = {
    "Group mean": r"group_mean",
    "Group SD": r"group_sd",
    "Correlation": r"(?:group_)?correlation",
    "Coefficient": r"coefficient",
    "Item with DIF": r"\w+\[q8, ",
    "Other items": r"(?:intercept|slope)\[(?!q8, )",
}


def grouped(*sizes: int) -> dict[str, Any]:
    """Return the arguments for groups A, B and so on, of these sizes."""
    names = list("ABC")[: len(sizes)]
    return {
        "by": np.repeat(names, sizes),
        "group_mean": {name: MEANS[name] for name in names[1:]},
        "group_sd": {name: SCALES[name] for name in names[1:]},
    }


def among(items: TrueModel, **arguments: Any) -> TrueModel:
    """Give the items of one design to other persons."""
    return TrueModel(items.parameters.intercepts, items.parameters.slopes, **arguments)


def conditions() -> dict[str, tuple[TrueModel, int]]:
    """Return each condition's truth, which has its persons, and its number of data sets."""
    rng = np.random.default_rng(0)
    score = rng.normal(size=200)
    covariates = pd.DataFrame(
        {"score": score, "female": rng.random(200) < 0.5, "income": rng.lognormal(0.3 * score, 0.6)}
    )
    effects = {"score": 0.5, "female": -0.4, "income": 0.0}
    eight, bank = designs.ordinary(8), [f"item{j + 1}" for j in range(6)]
    names = [f"q{j + 1}" for j in range(7)] + ["q8, A", "q8, B"]
    intercepts, slopes = (values[:, 0] for values in eight.parameters[:2])
    dif = (
        pd.Series(np.r_[intercepts, intercepts[-1] - 0.8], names),
        pd.Series(np.r_[slopes, 0.7 * slopes[-1]], names),
    )
    correlation = [[1, 0.5], [0.5, 1]]
    return {
        "small-group": (among(eight, **grouped(100, 25)), 400),
        "bank": (among(designs.ordinary(10), **grouped(100, 25), fixed=bank), 400),
        "covariates": (among(designs.ordinary(10), covariates=covariates, coefficient=effects), 400),
        "dif": (TrueModel(*dif, **grouped(150, 100), dif=["q8"]), 400),
        "graded": (among(designs.ordinary(6, 4), **grouped(100, 50)), 400),
        "three-groups": (among(designs.ordinary(12), **grouped(150, 150, 150)), 400),
        "two-factors": (
            among(designs.correlated(10, 2), **grouped(100, 100), correlation=correlation),
            200,
        ),
    }


def run(names: list[str], checkpoints: Path, most: int | None) -> None:
    """Run conditions, and save each one's table."""
    RESULTS.mkdir(parents=True, exist_ok=True)
    known = conditions()
    for name in names or known:
        truth, n_datasets = known[name]
        table = coverage_study(
            truth,
            truth.design.n_persons,
            most or n_datasets,
            methods=("fiducial", "wald-hessian"),
            draws=1000,
            random_seed=SEED,
            checkpoint=checkpoints / f"{name}.jsonl",
            cores=1,
        )
        table.to_csv(RESULTS / f"{name}.csv", float_format="%.4g")
        print(f"{name}: refused {table.attrs['refusals']}", flush=True)


def report() -> Iterator[list[str]]:
    """Yield the lines of the table. Items get their mean coverage, and their lowest."""
    yield ["Condition", "Method", "Data sets", *KINDS]
    yield ["---"] * (3 + len(KINDS))
    for name in conditions():
        if not (RESULTS / f"{name}.csv").exists():
            continue
        for method, rows in pd.read_csv(RESULTS / f"{name}.csv").groupby("method"):
            found = [100 * rows.coverage[rows.parameter.str.match(x)] for x in KINDS.values()]
            cells = [", ".join(map("{:.1f}".format, values)) for values in found[:-1]]
            cells.append(f"{found[-1].mean():.1f} ({found[-1].min():.1f})")
            start = [name, "Fiducial"] if method == "fiducial" else ["", "Wald"]
            yield [*start, str((rows.intervals + rows.no_interval).max()), *cells]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("conditions", nargs="*", help="by default, all")
    parser.add_argument("--checkpoints", type=Path, required=True, help="a folder for raw results")
    parser.add_argument("--datasets", type=int, help="instead of each condition's own number")
    options = parser.parse_args()
    run(options.conditions, options.checkpoints, options.datasets)
    for line in report():
        print("|", " | ".join(line), "|")
