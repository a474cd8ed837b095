"""The time and memory that scores, plausible values, reliability and conversions take.

    python benchmarks/scores.py [--only WORD]

Each model is fitted to 1,000 persons. Times are CPU seconds, with compilation left out.
"""

import argparse
import time
import tracemalloc
from collections.abc import Callable
from functools import partial

import designs

import pymc_fiducial as pf

CORRELATED = designs.correlated(25, 5, 6)
BIFACTOR = designs.bifactor(40, 8)
#: The truth, its builder, the number of persons to score and their share of missing responses.
CASES = {
    "2PL, 40 items": (designs.ordinary(40), pf.two_pl, 100_000, 0.0),
    "graded, 40 items, 10% missing": (designs.ordinary(40, 5), pf.graded, 100_000, 0.1),
    "graded, 25 items, 5 correlated factors": (
        CORRELATED,
        partial(pf.confirmatory, factors=designs.groups(CORRELATED), ordinal=True),
        10_000,
        0.0,
    ),
    "bifactor, 40 items, 1 + 8 factors": (
        BIFACTOR,
        partial(pf.bifactor, groups=designs.groups(BIFACTOR)),
        10_000,
        0.0,
    ),
}


def seconds(function: Callable, *arguments: object) -> float:
    """Time one call."""
    start = time.process_time()
    function(*arguments, progressbar=False)
    return time.process_time() - start


def megabytes(function: Callable, *arguments: object) -> float:
    """Measure the most memory that one call holds."""
    tracemalloc.start()
    function(*arguments, progressbar=False)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def main() -> None:
    """Print a row for each case."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="run the cases whose name contains this")
    only = parser.parse_args().only
    for name, (truth, build, n_persons, missing) in CASES.items():
        if only not in name:
            continue
        model = build(pf.simulate(truth, 1000, missing=missing, random_seed=1))
        fit = pf.sample(model, draws=500, cores=1, random_seed=1, progressbar=False)
        new = pf.simulate(truth, n_persons, missing=missing, random_seed=2)
        pf.score(fit, new[:1])
        row = {
            "score": seconds(pf.score, fit, new),
            "MB": megabytes(pf.score, fit, new),
            "plausible values": seconds(pf.plausible_values, fit, new),
            "reliability": seconds(pf.reliability, fit),
            "score table": seconds(pf.score_table, fit),
        }
        if truth.design.n_factors == 1:
            row["weighted"] = seconds(partial(pf.score, method="wle"), fit, new)
        figures = ", ".join(f"{what} {value:.1f}" for what, value in row.items())
        print(f"{name}; {n_persons:,} persons: {figures}", flush=True)


if __name__ == "__main__":
    main()
