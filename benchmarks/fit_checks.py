"""How often the fit checks and M2 find misfit, under true models and under wrong ones.

    python benchmarks/fit_checks.py {checks,m2} [--sets 100] [--only WORD ...] [--store FOLDER]

`checks` fits each data set by the fiducial sampler and runs `check_fit` with its defaults. `m2`
fits the same data sets by maximum likelihood, and runs `goodness_of_fit`.
"""

import argparse
import pickle
import time
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import designs
import numpy as np
import pandas as pd
from scipy import special

from pymc_fiducial.checks.check_fit import run_checks
from pymc_fiducial.checks.item_statistics import mean_squares, misfit_notes
from pymc_fiducial.fits.estimates import point_estimates
from pymc_fiducial.fits.fit import Fit
from pymc_fiducial.fits.item_draws import item_draws
from pymc_fiducial.ml.goodness_of_fit import goodness_of_fit
from pymc_fiducial.ml.maximize import maximize
from pymc_fiducial.model import families
from pymc_fiducial.model.design import Design
from pymc_fiducial.samplers.chain import sample_design
from pymc_fiducial.studies.truth import TrueModel

#: Takes a complete (person, item) table, and marks the responses that are observed.
type Rule = Callable[[np.ndarray, np.random.Generator], np.ndarray]

ORDINARY = designs.ordinary(20)
POPULATION = 200_000  # persons, whose RMSEA stands for a wrong model's true one


def at_random(share: float) -> Rule:
    """Lose each response with this chance."""
    return lambda table, rng: rng.random(table.shape) >= share


def booklets(table: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Give each person two neighbouring blocks out of five, so that many pairs never meet."""
    block = np.arange(table.shape[1]) * 5 // table.shape[1]
    return (block - rng.integers(5, size=(len(table), 1))) % 5 < 2


def two_stage(table: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Let the score on half of the items decide which half of the others a person is given."""
    quarter = np.arange(table.shape[1]) * 4 // table.shape[1]
    first = table[:, quarter < 2].sum(axis=1, keepdims=True)
    return (quarter < 2) | ((quarter == 2) == (first > np.median(first)))


def discontinued(table: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Go from easy items to hard ones, and stop after three errors in a row."""
    order = np.argsort(-table.mean(axis=0))
    wrong = table[:, order] == 0
    stopped = np.logical_or.accumulate(wrong[:, :-3] & wrong[:, 1:-2] & wrong[:, 2:-1], axis=1)
    return ~np.pad(stopped, ((0, 0), (3, 0)))[:, np.argsort(order)]


def adaptive(table: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Give half of the items, each near a level that follows the responses up and down."""
    difficulty = np.argsort(np.argsort(-table.mean(axis=0))) / table.shape[1]
    given, level, persons = np.zeros(table.shape, bool), np.full(len(table), 0.5), range(len(table))
    for step in range(table.shape[1] // 2):
        distance = np.abs(difficulty - level[:, None]) + 0.2 * rng.random(table.shape)
        item = np.where(given, np.inf, distance).argmin(axis=1)
        given[persons, item] = True
        level += (table[persons, item] - 0.5) / (step + 2)
    return given


class Scenario(NamedTuple):
    """Where the data come from, and what is fitted to them."""

    truth: TrueModel
    n_persons: int
    rule: Rule = at_random(0.0)
    fitted: str = "truth"  #: or "2PL" or "Rasch"; "itself" keeps groups, and "anchors" drops DIF
    guessing: float = 0.0  #: of the first item

    def draw(self, rng: np.random.Generator) -> Design:
        """Simulate one data set."""
        complete, spec = self.truth.draw(self.n_persons, rng), self.truth.design.spec
        if self.fitted == "itself":
            return complete
        if self.fitted == "anchors":
            cells = complete.responses
            table = cells.category.reshape(self.n_persons, -1)
            return designs.design_from_table(table, group=cells.groups)
        table = complete.responses.category.reshape(self.n_persons, -1).astype(float)
        table[rng.random(self.n_persons) < self.guessing, 0] = 1
        table[~self.rule(table, rng)] = np.nan
        if self.fitted == "truth":
            design = designs.design_from_table(
                table, spec.map.free, lkj_eta=spec.population.lkj_eta
            )
            return (
                designs.design_from_table(table, common_slope=True)
                if spec.map.common_slope
                else design
            )
        return designs.design_from_table(table, common_slope=self.fitted == "Rasch")


def variant(shared: float = 0.0, first: tuple[float, float] | None = None) -> TrueModel:
    """Give the first two ordinary items a factor of their own, or the first another curve."""
    intercepts, slopes = ORDINARY.parameters.intercepts.copy(), ORDINARY.parameters.slopes.copy()
    if first:
        intercepts[0], slopes[0] = first
    return TrueModel(intercepts, np.c_[slopes, shared * (np.arange(20) < 2)] if shared else slopes)


def grouped(truth: TrueModel, sizes: list[int], gap: float = 0.0, **options: Any) -> Scenario:
    """Spread groups over one SD. The first item is easier by `gap` in all but the first."""
    intercepts, slopes = truth.parameters.intercepts, truth.parameters.slopes
    names, count = list(truth.design.spec.labels.items), len(sizes)
    if gap:
        rows = np.r_[np.zeros(count - 1, int), range(len(names))]
        intercepts, slopes = intercepts[rows], slopes[rows]
        intercepts[1:count] += gap
        names, options["dif"] = [f"item1, {g}" for g in range(count)] + names[1:], ["item1"]
    model = TrueModel(
        pd.DataFrame(intercepts, names),
        options.pop("slope", slopes),
        by=np.repeat(range(count), sizes),
        group_mean={g: g / (count - 1) for g in range(1, count)},
        group_sd={g: 1.3 if g % 2 else 0.8 for g in range(1, count)},
        **options,
    )
    return Scenario(model, sum(sizes), fitted="itself")


def of_families(n_persons: int, *formats: tuple[families.ItemFamily, int, int]) -> Scenario:
    """Make ordinary items of some formats: a family, its categories and the number of items."""
    family, sizes = zip(*(x[:2] for x in formats for _ in range(x[2])), strict=True)
    design = designs.design_from_table(np.arange(60)[:, None] % sizes, family=family)
    spec, rng = design.spec, np.random.default_rng(0)
    rows = spec.map.fixed
    steps = np.where(spec.thresholds, np.arange(max(sizes) - 1), np.nan)
    spread = np.where(spec.items_with("nominal")[:, None], 0.0, 1.0)
    places = rng.normal(0, 0.7, (len(sizes), 1)) + spread * (np.nanmean(steps, 1)[:, None] - steps)
    rows = rows._replace(
        intercepts=places * spec.link_scales / 1.702,
        slopes=rng.uniform(0.7, 2, rows.slopes.shape) * spec.link_scales / 1.702,
        guesses=rows.guesses + special.logit(rng.uniform(0.1, 0.3, rows.guesses.shape)),
        category_slopes=rows.category_slopes + rng.uniform(-1.5, 1.5, rows.category_slopes.shape),
    )
    if (nominal := spec.items_with("nominal")).any():
        rows.slopes[nominal] = rows.category_slopes[nominal, np.array(sizes)[nominal] - 2]
    truth = TrueModel.from_estimates(design, spec.unpack(spec.map.parameters(rows)))
    return Scenario(truth, n_persons, fitted="itself")


TEN = designs.ordinary(10)
COVARIATES = pd.DataFrame({"x": np.random.default_rng(0).normal(size=300)})
TWO_FACTORS = designs.correlated(20, 2, correlation=0.7)
CLOSE_FACTORS = designs.correlated(10, 2, correlation=0.75)
STEEP_FIRST = variant(first=(-2.5, 2.5))
SCENARIOS = {
    "true: 2PL, 300 x 10": Scenario(designs.ordinary(10), 300),
    "true: 2PL, 500 x 20, 30% missing": Scenario(ORDINARY, 500, at_random(0.3)),
    "true: 2PL, 200 x 60": Scenario(designs.ordinary(60), 200),
    "true: steep 2PL, 100 x 9": Scenario(designs.hard(9), 100),
    "true: Rasch, 300 x 10": Scenario(TrueModel(np.linspace(-2, 2, 10), 1.2), 300),
    "true: graded, 300 x 8": Scenario(designs.ordinary(8, 4), 300),
    "true: graded, 3 factors, 300 x 15, 10% missing": Scenario(
        designs.correlated(15, 3, 4), 300, at_random(0.1)
    ),
    "true: bifactor, 400 x 18": Scenario(designs.bifactor(18), 400),
    "true: booklets, 500 x 20": Scenario(ORDINARY, 500, booklets),
    "true: two-stage, 500 x 20": Scenario(ORDINARY, 500, two_stage),
    "true: adaptive, 500 x 20": Scenario(ORDINARY, 500, adaptive),
    "true: discontinued, 500 x 20": Scenario(ORDINARY, 500, discontinued),
    "true: groups, 200 + 100 x 10": grouped(TEN, [200, 100]),
    "true: groups, 10 of 30 x 10": grouped(TEN, [30] * 10),
    "true: groups, Rasch with DIF, 300 x 10": grouped(TEN, [100] * 3, 1.0, slope=1.2),
    "true: groups and a covariate, graded, 300 x 8": grouped(
        designs.ordinary(8, 4), [150, 150], covariates=COVARIATES, coefficient={"x": 0.6}
    ),
    "true: groups on a bank, 300 x 10": grouped(TEN, [150, 150], fixed=["item1", "item2", "item3"]),
    "true: groups, 2 factors, 300 x 10": grouped(
        CLOSE_FACTORS, [150, 150], correlation=[[1, 0.5], [0.5, 1]]
    ),
    "true: family probit, 300 x 10": of_families(300, (families.CumulativeProbit(), 2, 10)),
    "true: family 3PL, 500 x 10": of_families(500, (families.Guessing(), 2, 10)),
    "true: family partial credit, 300 x 8": of_families(300, (families.PartialCredit(), 4, 8)),
    "true: family rating scale, 300 x 8": of_families(300, (families.RatingScale(), 4, 8)),
    "true: family nominal, 300 x 8": of_families(300, (families.Nominal(), 4, 8)),
    "true: family mixed, 300 x 10": of_families(
        300,
        (families.Guessing(), 2, 4),
        (families.PartialCredit(), 3, 3),
        (families.Nominal(), 3, 3),
    ),
    "wrong: an anchor with DIF, 500 + 500 x 10": grouped(TEN, [500, 500], 0.8)._replace(
        fitted="anchors"
    ),
    "wrong: close factors, 300 x 10": Scenario(CLOSE_FACTORS, 300, fitted="2PL"),
    "wrong: close factors, 1,000 x 10, 30% missing": Scenario(
        CLOSE_FACTORS, 1000, at_random(0.3), "2PL"
    ),
    "wrong: two factors": Scenario(TWO_FACTORS, 1000, fitted="2PL"),
    "wrong: two factors, two-stage": Scenario(TWO_FACTORS, 1000, two_stage, "2PL"),
    "wrong: dependent pair": Scenario(variant(shared=1.5), 1000, fitted="2PL"),
    "wrong: guessing item, 1,000 persons": Scenario(STEEP_FIRST, 1000, guessing=0.25),
    "wrong: guessing item, 2,000 persons": Scenario(STEEP_FIRST, 2000, guessing=0.25),
    "wrong: unequal slopes in a Rasch model": Scenario(designs.ordinary(10), 2000, fitted="Rasch"),
}


def check(design: Design, rng: np.random.Generator, stored: Path | None) -> dict[str, float]:
    """Fit and check one data set. The draws are kept in a file, if one is named."""
    seed = int(rng.integers(2**32))
    if stored and stored.exists():
        draws = pickle.loads(stored.read_bytes())
    else:
        draws = sample_design(design, draws=200, chains=1, seed=seed)
        if stored:
            stored.write_bytes(pickle.dumps(draws))
    fit = Fit(design, draws, "fiducial", polytope=False, max_slope=20.0)
    found = run_checks(fit, replicates=500, prob=0.95, pairs=True, rng=rng, progressbar=False)
    squares, z = mean_squares(design, point_estimates(item_draws(fit, 200)))
    tables = {"sums": found.sum_scores, "rest": found.rest_scores, "pairs": found.pairs}
    return {
        "any": found.flagged,
        **found.test["flagged"],
        "an item": found.items["flagged"].any(),
        "a pair": found.pairs["flagged"].any(),
        "a group": found.groups["flagged"].any(),
        "item 1": found.items["flagged"].iloc[0],
        "pair 1-2": found.pairs["flagged"].iloc[0],
        "items p<.05": np.mean(found.items["p_value"] < 0.05),
        "pairs p<.05": np.mean(found.pairs["p_value"] < 0.05),
        "groups p<.05": np.mean(found.groups["p_value"] < 0.05),
        "infit": squares[:, 0].mean(),
        "outfit": squares[:, 1].mean(),
        "misfit notes": np.any(list(misfit_notes(squares, z).values()), axis=0).mean(),
    } | {
        f"{name} held": table["observed"].between(table["lower"], table["upper"]).mean()
        for name, table in tables.items()
    }


def m2(design: Design, true_rmsea: float) -> dict[str, float]:
    """Test one data set, and see whether the 90% interval holds the true RMSEA."""
    found = goodness_of_fit(design, maximize(design))
    return {
        "p<.05": found["p_value"] < 0.05,
        "p<.01": found["p_value"] < 0.01,
        "statistic / df": found["statistic"] / found["df"],
        "RMSEA held": found["rmsea_lower"] <= true_rmsea <= found["rmsea_upper"],
    }


def true_rmsea(scenario: Scenario) -> float:
    """Return the RMSEA of a very large sample without missing responses."""
    population = scenario._replace(n_persons=POPULATION, rule=at_random(0.0))
    design = population.draw(np.random.default_rng(0))
    return goodness_of_fit(design, maximize(design))["rmsea"]


def main() -> None:
    """Print the percentage of data sets with each outcome."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("method", choices=["checks", "m2"])
    parser.add_argument("--sets", type=int, default=100)
    parser.add_argument("--only", nargs="+", default=[""], help="words in the scenarios' names")
    parser.add_argument("--store", type=Path, help="a folder that keeps the fits between runs")
    options = parser.parse_args()
    rows = {}
    for name, scenario in SCENARIOS.items():
        if not any(word in name for word in options.only):
            continue
        key, found, start = zlib.crc32(name.encode()), [], time.process_time()
        truth = true_rmsea(scenario) if options.method == "m2" and "wrong" in name else 0.0
        for k in range(options.sets):
            rng = np.random.default_rng([key, k])
            design, stored = scenario.draw(rng), options.store and options.store / f"{key}-{k}"
            found.append(
                m2(design, truth) if options.method == "m2" else check(design, rng, stored)
            )
        seconds = round(time.process_time() - start)
        rows[name] = {**(100 * pd.DataFrame(found).mean()).round(1), "CPU seconds": seconds}
    print(pd.DataFrame.from_dict(rows, orient="index").to_string(na_rep=""))


if __name__ == "__main__":
    main()
