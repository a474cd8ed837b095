"""The coverage study of docs/coverage.md.

    python benchmarks/coverage_study.py --checkpoints DIR [CONDITION ...]

It resumes if it is stopped. Each condition's table is kept in benchmarks/results/coverage/.
"""

import argparse
import time
from pathlib import Path
from typing import Any

import designs
import numpy as np
import pymc as pm

from pymc_fiducial.studies.coverage import coverage_study
from pymc_fiducial.studies.truth import TrueModel

RESULTS = Path(__file__).parent / "results" / "coverage"
METRICS = ("slope-intercept", "difficulty", "loadings")
SEED = 2016


def rare_extremes() -> TrueModel:
    """Nine graded items with five categories. The rarest is chosen by about 1 person in 70."""
    slopes = np.repeat([0.8, 1.5, 2.5], 3)
    shifts = np.tile([-0.4, 0.0, 0.4], 3)
    thresholds = shifts[:, None] + np.array([-1.85, -0.6, 0.6, 1.85])
    return TrueModel(-thresholds * np.hypot(1.702, slopes)[:, None], slopes)


def rare_correlated() -> TrueModel:
    """The items of `rare_extremes` and three more, on two factors that correlate 0.5."""
    items = rare_extremes().parameters
    rows = np.r_[0:9:3, 1:9:3, 2:9:3, 1:9:3]
    slopes = items.slopes[rows] * np.repeat(np.eye(2), 6, axis=0)
    return TrueModel(items.intercepts[rows], slopes, correlation=[[1, 0.5], [0.5, 1]])


def conditions() -> dict[str, dict[str, Any]]:
    """Return the arguments of each condition's study."""
    informative = {"slope": pm.LogNormal.dist(0, 0.5), "intercept": pm.Normal.dist(0, 2)}
    table = {
        "hard-100x9": (designs.hard(9), 100, 1000),
        "hard-500x9": (designs.hard(9), 500, 1000),
        "hard-100x18": (designs.hard(18), 100, 1000),
        "hard-500x18": (designs.hard(18), 500, 1000),
        "graded-100": (rare_extremes(), 100, 200),
        "graded-500": (rare_extremes(), 500, 300),
        "correlated-100": (designs.correlated(12, 2), 100, 300),
        "correlated-500": (designs.correlated(12, 2), 500, 300),
        "graded-correlated-100": (rare_correlated(), 100, 100),
        "graded-correlated-500": (rare_correlated(), 500, 100),
        "bifactor-500": (designs.bifactor(18, 3), 500, 100),
        "exploratory-300": (designs.exploratory(12, 2), 300, 200),
    }
    found = {
        name: dict(zip(("truth", "n_persons", "n_datasets"), row, strict=True))
        for name, row in table.items()
    }
    for name, priors in {"weak": None, "informative": informative}.items():
        for base, n_datasets in {"hard-100x9": 200, "hard-500x9": 50}.items():
            bayesian = {"n_datasets": n_datasets, "methods": "bayesian", "priors": priors}
            found[f"{base}-{name}"] = found[base] | bayesian
    return found


def run(names: list[str], checkpoints: Path, cores: int, n_datasets: int | None) -> None:
    """Run conditions, and save each one's table."""
    RESULTS.mkdir(parents=True, exist_ok=True)
    known = conditions()
    for name in names or known:
        arguments = known[name] | ({"n_datasets": n_datasets} if n_datasets else {})
        started = time.process_time()
        table = coverage_study(
            **arguments,
            metric=METRICS,
            draws=1000,
            random_seed=SEED,
            checkpoint=checkpoints / f"{name}.jsonl",
            cores=cores,
        )
        table.to_csv(RESULTS / f"{name}.csv", float_format="%.4g")
        seconds = time.process_time() - started
        print(f"{name}: {seconds:.0f} CPU s here; refused: {table.attrs['refusals']}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("conditions", nargs="*", help="by default, all")
    parser.add_argument("--checkpoints", type=Path, required=True, help="a folder for raw results")
    parser.add_argument("--cores", type=int, default=1)
    parser.add_argument("--datasets", type=int, help="instead of each condition's own number")
    options = parser.parse_args()
    run(options.conditions, options.checkpoints, options.cores, options.datasets)
