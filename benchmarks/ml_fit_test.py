"""The level of M2 under true models, and how often the 90% interval holds the RMSEA of wrong ones.

    python benchmarks/ml_fit_test.py {level,rmsea} [--sets 400]

docs/coverage.md holds the results.
"""

import argparse
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from agreement import show
from designs import design_from_table
from scipy import special

from pymc_fiducial.ml.goodness_of_fit import goodness_of_fit
from pymc_fiducial.ml.maximize import maximize
from pymc_fiducial.model import families
from pymc_fiducial.model.design import Design
from pymc_fiducial.model.parameters import Parameters, Rows
from pymc_fiducial.model.simulate import simulate_responses

type Maker = Callable[[int, np.random.Generator], Design]

POPULATION = 400_000  # persons, whose RMSEA stands for a wrong model's true one
SLOPES, EASINESS = np.resize([1.0, 1.9, 1.3, 1.6], 10), np.linspace(-1.5, 1.5, 10)
#: Each family with its number of categories.
KINDS = {
    "probit": (families.CumulativeProbit(), 3),
    "3PL": (families.Guessing(), 2),
    "partial credit": (families.PartialCredit(), 3),
    "rating scale": (families.RatingScale(), 4),
    "nominal": (families.Nominal(), 3),
}


def true_model(kinds: list[str], laws: bool = False, lost: float = 0.0) -> Maker:
    """Simulate ten items that take these families in turn, perhaps with groups and covariates."""
    family, sizes = zip(*(KINDS[kind] for kind in np.resize(kinds, 10)), strict=True)

    def make(n_persons: int, rng: np.random.Generator) -> Design:
        table = rng.integers(sizes, size=(n_persons, 10)).astype(float)
        table[rng.random(table.shape) < lost] = np.nan
        group, x = np.arange(n_persons) % 3 == 0, rng.random((n_persons, 2)) < [0.5, 0.15]
        more: dict[str, Any] = {"group": group, "covariates": x} if laws else {}
        design = design_from_table(table, family=family, **more)
        rows, steps = design.spec.map, np.arange(1, max(sizes))
        slopes = SLOPES[:, None] * design.spec.link_scales / 1.702
        by_category = (slopes * steps / 2)[:, : rows.fixed.category_slopes.shape[1], None]
        guesses = np.full(rows.fixed.guesses.shape, special.logit(0.2))
        intercepts = 0.6 * EASINESS[:, None] + 1.2 - 0.8 * steps
        true = rows.rows(rows.parameters(Rows(intercepts, slopes, guesses, by_category)))
        abilities = rng.normal(size=n_persons) + laws * (0.5 * group + x @ [0.8, -1.2])
        truth = Parameters(*true[:2], np.eye(1), np.zeros(0), abilities[:, None]).with_rows(true)
        return design.with_categories(simulate_responses(design, truth, rng))

    return make


def wrong_model(
    correlation: float = 1.0, cuts: Any = (0,), lost: float = 0.0, **fitted: Any
) -> Maker:
    """Simulate ten graded items, five on each of two factors, and fit one factor."""

    def make(n_persons: int, rng: np.random.Generator) -> Design:
        abilities = rng.multivariate_normal([0, 0], [[1, correlation], [correlation, 1]], n_persons)
        latent = rng.logistic(EASINESS + SLOPES * abilities.repeat(5, axis=1))
        table = np.searchsorted(cuts, latent).astype(float)
        table[rng.random(table.shape) < lost * (n_persons < POPULATION)] = np.nan
        return design_from_table(table, **fitted)

    return make


def tests(make: Maker, n_persons: int, n_sets: int) -> pd.DataFrame:
    """Simulate, fit and test."""
    designs = (make(n_persons, np.random.default_rng([n_persons, k])) for k in range(n_sets))
    return pd.DataFrame(goodness_of_fit(design, maximize(design)) for design in designs)


def level(n_sets: int) -> Iterator[dict[str, str]]:
    """Test true models on 600 persons."""
    cases = {kind: true_model([kind]) for kind in KINDS}
    cases["mixed, two groups, two covariates"] = true_model(list(KINDS), laws=True)
    cases["mixed, 20% missing"] = true_model(list(KINDS), lost=0.2)
    for name, make in cases.items():
        found = tests(make, 600, n_sets)
        ratio, rejected = np.mean(found.statistic / found.df), np.mean(found.p_value < 0.05)
        yield {"Model": name, "Rejected at 5%": f"{rejected:.3f}", "Statistic / df": f"{ratio:.3f}"}


def rmsea(n_sets: int) -> Iterator[dict[str, str]]:
    """Set the interval beside the customary one, from the noncentral chi-square alone."""
    for name, make, sizes in [
        ("factors correlate 0.75", wrong_model(0.75), (100, 300, 1500)),
        ("factors correlate 0.3", wrong_model(0.3), (300,)),
        ("four categories, 0.75", wrong_model(0.75, (-1.2, 0, 1.2)), (300,)),
        ("30% missing, 0.75", wrong_model(0.75, lost=0.3), (1000,)),
        ("unequal slopes in a Rasch model", wrong_model(common_slope=True), (1000,)),
    ]:
        truth = tests(make, POPULATION, 1).rmsea.item()
        for n_persons in sizes:
            found = tests(make, n_persons, n_sets)
            unit = np.nanmedian((found.statistic - found.df).clip(0) / found.rmsea**2)
            levels = special.chndtr(found.statistic, found.df, unit * truth**2)
            below, above = truth < found.rmsea_lower, truth > found.rmsea_upper
            yield {
                "Misfit": name,
                "Persons": str(n_persons),
                "RMSEA": f"{truth:.3f}",
                "Below": f"{below.mean():.3f}",
                "Above": f"{above.mean():.3f}",
                "Held": f"{np.mean(~below & ~above):.3f}",
                "Customary": f"{np.mean(np.abs(levels - 0.5) < 0.45):.3f}",
                "Length": f"{np.mean(found.rmsea_upper - found.rmsea_lower):.3f}",
            }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=["level", "rmsea"])
    parser.add_argument("--sets", type=int, default=400)
    options = parser.parse_args()
    show({"level": level, "rmsea": rmsea}[options.study](options.sets))
