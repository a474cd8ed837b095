"""False flags, power and coverage of pf.dif, beside other tests on the same data sets.

    python benchmarks/dif.py [--datasets N] [--no-rivals] [CONDITION ...]

Every data set has new items: slopes from 0.8 to 2, and normal difficulties with a standard
deviation of 0.8. The focal group has a mean of -0.5 and a standard deviation of 1.2.
"""

import argparse
import time
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from designs import design_from_table
from dif_rivals import LikelihoodRatio, mantel_haenszel, purified
from scipy import special

from pymc_fiducial.linking.dif import scan_design
from pymc_fiducial.linking.significance import holm

MEAN, SD, SEED = -0.5, 1.2, 1988
NODES = np.linspace(-5, 5, 101)
WEIGHTS = special.softmax(-(NODES**2) / 2)


class Condition(NamedTuple):
    """The first `n_dif` items lose `shift` logits, or keep a share of their slopes."""

    sizes: tuple[int, int]
    n_dif: int = 0
    shift: float = 0.0
    flattening: float = 1.0
    n_items: int = 24
    n_categories: int = 2
    rasch: bool = False
    n_named: int = 0


CONDITIONS = {
    "none": Condition((250, 250)),
    "small-shift": Condition((250, 250), 8, 0.5),
    "large-shift": Condition((250, 250), 8, 1.0),
    "large-sample": Condition((1000, 1000), 8, 0.6),
    "none-50": Condition((500, 50)),
    "shift-50": Condition((500, 50), 8, 1.0),
    "non-uniform": Condition((500, 500), 4, flattening=0.5),
    "graded": Condition((250, 250), 3, 0.8, n_items=9, n_categories=4),
    "rasch": Condition((250, 250), 8, 0.8, rasch=True),
    "named": Condition((250, 250), 8, 1.0, n_named=5),
    "half": Condition((1000, 1000), 12, 0.8),
}


def simulate(condition: Condition, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
    """Return responses, groups, (group, item) slopes and (group, item, threshold) intercepts."""
    n_items, dif = condition.n_items, np.arange(condition.n_items) < condition.n_dif
    slopes = np.full(n_items, 1.2) if condition.rasch else rng.uniform(0.8, 2, n_items)
    steps = np.arange(condition.n_categories - 1)
    difficulties = rng.normal(0, 0.8, (n_items, 1)) + 0.8 * (steps - steps.mean())
    slopes = np.array([slopes, slopes * np.where(dif, condition.flattening, 1)])
    intercepts = -slopes[..., None] * difficulties
    intercepts[1, dif] -= condition.shift
    focal = np.repeat([0, 1], condition.sizes)
    abilities = np.where(
        focal, MEAN + SD * rng.normal(size=len(focal)), rng.normal(size=len(focal))
    )
    logits = intercepts[focal] + (slopes[focal] * abilities[:, None])[..., None]
    table = np.sum(rng.logistic(size=(len(focal), n_items, 1)) < logits, axis=-1)
    return table, focal, slopes, intercepts


def covers(table: pd.DataFrame, truth: Any, prefix: str = "") -> np.ndarray:
    """Mark the rows whose interval holds the truth."""
    lower, upper = (table[prefix + x].to_numpy() for x in ("lower", "upper"))
    return np.where(np.isnan(lower), np.nan, (lower <= truth) & (truth <= upper))


def trial(condition: Condition, rng: np.random.Generator, rivals: bool) -> dict[tuple, float]:
    """Return one data set's results, by table and column."""
    table, focal, slopes, intercepts = simulate(condition, rng)
    clean = np.arange(condition.n_items) >= condition.n_dif
    named = np.arange(condition.n_items) >= condition.n_items - condition.n_named
    design = design_from_table(table, group=focal, common_slope=condition.rasch)
    scan = scan_design(design, np.flatnonzero(named).tolist() or None, 0.95, rng)
    logits = intercepts[..., None] + slopes[..., None, None] * (MEAN + SD * NODES)
    gaps = np.diff(special.expit(logits).sum(axis=2), axis=0)[0]
    signed, differences = covers(scan.items, gaps @ WEIGHTS), scan.parameters.loc[1]
    labels = [f"slope[{j}]" for j in range(len(clean))]
    labels += [f"intercept[{j}{', 2' * (condition.n_categories > 2)}]" for j in range(len(clean))]
    truth = np.diff([*np.c_[slopes, intercepts[..., int(condition.n_categories > 2)]]], axis=0)[0]
    coverage = {
        "Clean effects": signed[clean],
        "Other effects": signed[~clean],
        "Unsigned": covers(scan.items, np.abs(gaps) @ WEIGHTS, "unsigned_"),
        "Parameters": covers(differences.reindex(labels), truth),
        "Test": covers(scan.test, gaps.sum(axis=0) @ WEIGHTS),
        "Test, unsigned": covers(scan.test, np.abs(gaps.sum(axis=0)) @ WEIGHTS, "unsigned_"),
        **dict(zip(["Mean", "SD"], covers(scan.groups, [MEAN, SD]), strict=True)),
        "Trusted": scan.trusted.to_numpy(),
    }
    found = {("Coverage", name): pd.Series(x, dtype=float).mean() for name, x in coverage.items()}
    p_values = {"pf.dif": scan.items["p_value"].to_numpy()}
    if rivals:
        ratio, known = (
            LikelihoodRatio(table, focal, condition.rasch),
            named if named.any() else clean,
        )
        p_values |= {
            "LR, known": ratio.p_values(known),
            "LR, all": ratio.p_values(np.ones_like(clean)),
            "MH, known": mantel_haenszel(table, focal, known),
            "MH, purified": purified(table, focal),
        }
    for method, p in p_values.items():
        flagged = holm(p) < 0.05
        found["Clean items with p < 0.05", method] = np.mean(p[clean] < 0.05)
        found["Any false flag", method] = flagged[clean].any()
        found["Power of the flags", method] = pd.Series(flagged[~clean], dtype=float).mean()
    return found


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("conditions", nargs="*", help="by default, all")
    parser.add_argument("--datasets", type=int, default=100)
    parser.add_argument("--seed", type=int, default=SEED)
    parser.add_argument("--no-rivals", dest="rivals", action="store_false")
    options, results = parser.parse_args(), {}
    for name in options.conditions or CONDITIONS:
        streams = np.random.default_rng([options.seed, *name.encode()]).spawn(options.datasets)
        trials = [trial(CONDITIONS[name], rng, options.rivals) for rng in streams]
        results[name] = 100 * pd.DataFrame(trials).astype(float).mean()
        print(
            f"{name}, after {time.process_time():.0f} s: {results[name].round(1).to_dict()}",
            flush=True,
        )
    percentages = pd.DataFrame({name: row.to_dict() for name, row in results.items()})
    for title in percentages.index.unique(0):
        print(f"\n{title}, in percent\n{percentages.loc[title].T.round(1).to_string()}")
