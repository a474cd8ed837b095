"""How often the fit checks raise a flag, under true models and under wrong ones.

    python benchmarks/fit_checks.py [--sets 100] [--only WORD]

Each data set is fitted by the fiducial sampler and checked with the defaults of `check_fit`.
"""

import argparse
import time
from collections.abc import Callable
from dataclasses import replace

import designs
import numpy as np
import pandas as pd

from pymc_fiducial.checks.check_fit import run_checks
from pymc_fiducial.fits.fit import Fit
from pymc_fiducial.model.design import Design
from pymc_fiducial.samplers.chain import sample_design
from pymc_fiducial.studies.truth import TrueModel

type Scenario = Callable[[np.random.Generator], Design]

N_PERSONS = 1000
ORDINARY = designs.ordinary(20)


def true(truth: TrueModel, n_persons: int, missing: float = 0.0) -> Scenario:
    """Fit the model that made the data."""
    return lambda rng: truth.draw(n_persons, rng, missing)


def one_factor(truth: TrueModel, missing: float = 0.0) -> Scenario:
    """Fit a 2PL to data from several factors."""

    def draw(rng: np.random.Generator) -> Design:
        design = truth.draw(N_PERSONS, rng, missing)
        return Design.of(design.responses, ORDINARY.design.spec.map.free, ("F1",))

    return draw


def dependent_pair(slope: float) -> TrueModel:
    """Give the first two items a factor of their own."""
    intercepts, slopes = ORDINARY.parameters[:2]
    return TrueModel(intercepts, np.column_stack([slopes, slope * (np.arange(20) < 2)]))


def guessing(n_persons: int) -> Scenario:
    """Make the first item a 3PL item with slope 2.5, difficulty 1 and guessing 0.25."""
    intercepts, slopes = (part.copy() for part in ORDINARY.parameters[:2])
    intercepts[0], slopes[0] = -2.5, 2.5

    def draw(rng: np.random.Generator) -> Design:
        design = TrueModel(intercepts, slopes).draw(n_persons, rng)
        lucky = (design.responses.item == 0) & (rng.random(len(design.responses)) < 0.25)
        return design.with_categories(design.responses.category | lucky)

    return draw


def routed(rng: np.random.Generator) -> Design:
    """Let the score on ten items decide which five of the other ten a person is given."""
    design = ORDINARY.draw(N_PERSONS, rng)
    person, item, category = (
        design.responses.person,
        design.responses.item,
        design.responses.category,
    )
    first = np.bincount(person, category * (item < 10))
    kept = (item < 10) | ((item < 15) == (first > np.median(first))[person])
    cells = {"person": person[kept], "item": item[kept], "category": category[kept]}
    return replace(design, responses=replace(design.responses, **cells))


SCENARIOS: dict[str, Scenario] = {
    "true: 2PL, 500 x 20": true(ORDINARY, 500),
    "true: 2PL, 500 x 20, 30% missing": true(ORDINARY, 500, 0.3),
    "true: 2PL, 200 x 60": true(designs.ordinary(60), 200),
    "true: steep 2PL, 100 x 9": true(designs.hard(9), 100),
    "true: graded, 3 factors, 300 x 15, 10% missing": true(designs.correlated(15, 3, 4), 300, 0.1),
    "true: bifactor, 400 x 18": true(designs.bifactor(18), 400),
    "wrong: two factors, correlation 0.7": one_factor(designs.correlated(20, 2, correlation=0.7)),
    "wrong: the same, 30% missing": one_factor(designs.correlated(20, 2, correlation=0.7), 0.3),
    "wrong: dependent pair": one_factor(dependent_pair(1.5)),
    "wrong: guessing item, 1,000 persons": guessing(N_PERSONS),
    "wrong: guessing item, 2,000 persons": guessing(2 * N_PERSONS),
    "routed: two-stage test": routed,
}


def flags(design: Design, rng: np.random.Generator) -> dict[str, float]:
    """Fit and check one data set."""
    draws = sample_design(design, draws=500, chains=1, seed=int(rng.integers(2**32)))
    fit = Fit(design, draws, "fiducial", polytope=False, max_slope=20.0)
    check = run_checks(fit, replicates=500, prob=0.95, pairs=True, rng=rng, progressbar=False)
    return {
        "any": check.flagged,
        **check.test["flagged"],
        "an item": check.items["flagged"].any(),
        "a pair": check.pairs["flagged"].any(),
        "item 1": check.items["flagged"].iloc[0],
        "pair 1-2": check.pairs["flagged"].iloc[0],
        "items p<.05": np.mean(check.items["p_value"] < 0.05),
        "pairs p<.05": np.mean(check.pairs["p_value"] < 0.05),
    }


def main() -> None:
    """Print the percentage of data sets with each kind of flag."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", type=int, default=100, help="for a true model; others get 40%%")
    parser.add_argument("--only", default="", help="run the scenarios whose name contains this")
    options = parser.parse_args()
    rows = {}
    for seed, (name, scenario) in enumerate(SCENARIOS.items()):
        if options.only in name:
            rng = np.random.default_rng(seed)
            count = options.sets if name.startswith("true") else max(1, 2 * options.sets // 5)
            found = pd.DataFrame([flags(scenario(rng), rng) for _ in range(count)])
            rows[name] = {"sets": count, **(100 * found.mean()).round(1)}
    print(pd.DataFrame.from_dict(rows, orient="index").to_string(na_rep=""))
    print(f"{time.process_time():.0f} CPU seconds")


if __name__ == "__main__":
    main()
