"""Time and peak memory of a fit at ten times the usual size, each in a process of its own.

python benchmarks/scale.py [CASE ...]
"""

import argparse
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial

import designs
import numpy as np
import pandas as pd
import pymc as pm
from scipy import special

import pymc_fiducial as pf

DRAWS = 500


def adaptive_test(n_persons: int = 50_000, n_items: int = 500, length: int = 30) -> pd.DataFrame:
    """Give each person items near the running estimate of their ability."""
    rng = np.random.default_rng(1)
    slopes, difficulties = rng.uniform(0.7, 2, n_items), np.sort(rng.normal(0, 1.2, n_items))
    abilities, persons = rng.normal(size=n_persons), np.arange(n_persons)
    estimates, information = np.zeros(n_persons), np.ones(n_persons)
    table = np.full((n_persons, n_items), np.nan, np.float32)
    for _ in range(length):
        items, again = np.zeros(n_persons, int), np.ones(n_persons, bool)
        while again.any():
            aim = rng.normal(estimates[again], 0.7)
            items[again] = (special.ndtr(aim / 1.2) * n_items).clip(0, n_items - 1)
            again = ~np.isnan(table[persons, items])
        a, b = slopes[items], difficulties[items]
        table[persons, items] = right = rng.random(n_persons) < special.expit(a * (abilities - b))
        expected = special.expit(a * (estimates - b))
        information += a**2 * expected * (1 - expected)
        estimates += a * (right - expected) / information
    return pd.DataFrame(table)


def long_answers(n_persons: int, n_items: int, copies: int = 1, length: int = 10) -> pd.Series:
    """Give each person random items, and deal each item's answers among so many copies of it."""
    rng = np.random.default_rng(1)
    slopes, intercepts = rng.uniform(0.7, 2, n_items), rng.normal(0, 0.8, n_items)
    person, place = np.indices((n_persons, length)).reshape(2, -1)
    item = rng.integers(n_items // length, size=len(person)) * length + place
    logits = intercepts[item] + slopes[item] * rng.normal(size=n_persons)[person]
    right = rng.random(len(item)) < special.expit(logits)
    item += n_items * rng.integers(copies, size=len(item))
    return pd.Series(right.astype(int), pd.MultiIndex.from_arrays([person, item]))


def _long(*sizes: int) -> pm.Model:
    return pf.two_pl(long_answers(*sizes))


def _simulated(truth: pf.TrueModel, n_persons: int) -> pd.DataFrame:
    return pf.simulate(truth, n_persons, random_seed=1)


def _ten_factors() -> pm.Model:
    truth = designs.correlated(300, 10, correlation=0.3)
    return pf.confirmatory(_simulated(truth, 2000), designs.groups(truth))


CASES: dict[str, Callable[[], pm.Model]] = {
    "2PL 10,000 x 40": lambda: pf.two_pl(_simulated(designs.ordinary(40), 10_000)),
    "2PL 100,000 x 40": lambda: pf.two_pl(_simulated(designs.ordinary(40), 100_000)),
    "Adaptive 50,000 x 30 of 500": lambda: pf.two_pl(adaptive_test()),
    "Correlated 2,000 x 300, 10 factors": _ten_factors,
    "Exploratory 2,000 x 300, 10 factors": lambda: pf.exploratory(
        _simulated(designs.exploratory(300, 10), 2000), 10
    ),
    "2PL 1,000 x 2,000": lambda: pf.two_pl(_simulated(designs.ordinary(2000), 1000)),
    "Rasch 1,000 x 2,000": lambda: pf.rasch(_simulated(designs.ordinary(2000), 1000)),
    "Long 20,000 x 10 of 50": partial(_long, 20_000, 50),
    "The same answers over 1,000 items": partial(_long, 20_000, 50, 20),
    "Long 200,000 x 10 of 20,000": partial(_long, 200_000, 20_000),
}


def measure(name: str) -> None:
    """Print one row. Peak memory is the whole process's, simulating the data included."""
    model = CASES[name]()
    started = time.process_time()
    fit = pf.sample(model, draws=DRAWS, chains=2, cores=1, random_seed=1, quiet=True)
    table = pf.summary(fit)
    seconds = time.process_time() - started
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    responses = fit.observed_data["response"].size
    print(
        f"| {name} | {responses:,} | {seconds:.1f} | {peak:.2f} | {table.ess_bulk.min():.0f} "
        f"| {table.r_hat.max():.3f} |",
        flush=True,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", choices=[[], *CASES])
    chosen = parser.parse_args().cases
    if len(chosen) == 1:
        measure(chosen[0])
    else:
        print("| Design | Responses | CPU seconds | Peak GB | Smallest ESS | Largest R-hat |")
        print("|---|---|---|---|---|---|", flush=True)
        for case in chosen or CASES:
            subprocess.run([sys.executable, __file__, case], check=True)
