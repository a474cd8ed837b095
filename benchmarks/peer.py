"""CPU seconds from the responses to a table with ESS 400, beside PyPI's mirt in the same run.

    python benchmarks/peer.py [--python PYTHON] [DESIGN ...]

PYTHON has `mirt` installed. It gets 61 nodes, since its default 21 miss the maximum, except in the
DIF scan. Both sides show the best of up to ten runs in three seconds; compiling does not count.
"""

import argparse
from collections.abc import Callable
from functools import partial
from typing import Any

import designs
import ml
import numpy as np
import pandas as pd

import pymc_fiducial as pf

PERSONS = 10_000
GROUP = np.arange(PERSONS) % 2
SCRIPT = """
import sys, time, mirt, numpy as np
data = np.genfromtxt(sys.argv[1], delimiter=",", skip_header=1, filling_values=-1).astype(int)
group, seconds = np.arange(len(data)) % 2, []
while len(seconds) < 10 and sum(seconds) < 3:
    started = time.process_time()
    if sys.argv[2] == "dif":
        mirt.dif(data, group)
    elif sys.argv[2] == "groups":
        mirt.fit_multigroup(data, group, invariance="scalar", n_quadpts=61)
    else:
        mirt.fit_mirt(data, sys.argv[2], n_quadpts=61)
    seconds.append(time.process_time() - started)
print(min(seconds), 0)
"""


def simulated(n_items: int, n_categories: int = 2, **more: Any) -> pd.DataFrame:
    """Simulate ordinary items, of the family and population that `more` gives."""
    values = designs.ordinary(n_items, n_categories).parameters
    truth = pf.TrueModel(values.intercepts, values.slopes, **more)
    return pf.simulate(truth, PERSONS, random_seed=1).iloc[:, :n_items]


def booklets() -> pd.DataFrame:
    """Give each person 20 of 200 items at random."""
    return simulated(200).where(np.random.default_rng(1).random((PERSONS, 200)).argsort() < 20)


two_groups = partial(simulated, 30, by=GROUP, group_mean={1: 0.5}, group_sd={1: 1.2})
#: The responses, our builder, and what mirt runs.
CASES: dict[str, tuple[Callable[[], pd.DataFrame], Callable[..., Any], str]] = {
    "2pl": (partial(simulated, 50), pf.two_pl, "2PL"),
    "graded": (partial(simulated, 30, 5), pf.graded, "GRM"),
    "booklets": (booklets, pf.two_pl, "2PL"),
    "partial-credit": (
        partial(simulated, 30, 5, family="partial_credit"),
        pf.partial_credit,
        "GPCM",
    ),
    "groups": (two_groups, partial(pf.two_pl, by=GROUP), "groups"),
    "dif": (two_groups, partial(pf.two_pl, by=GROUP), "dif"),
    "3pl": (partial(simulated, 30, guessing=np.linspace(0.1, 0.3, 30)), pf.three_pl, "3PL"),
}


def finish(build: Callable[..., Any], table: pd.DataFrame, draws: int) -> pd.DataFrame:
    """Build, sample and summarize."""
    options = {"chains": 2, "cores": 1, "progressbar": False, "random_seed": 1}
    return pf.summary(pf.sample(build(table), draws=draws, **options))


def measure(name: str, python: str | None) -> dict[str, float]:
    """Raise the draws until ESS is 400, then time that. A DIF scan runs with its defaults."""
    make, build, theirs = CASES[name]
    table, row = make(), {}
    if name == "dif":
        row["ours"] = ml.best_time(lambda: pf.dif(build(table), progressbar=False).items)
    else:
        for draws in (250, 300, 350, 400, 500, 650, 800, 1000, 1500):
            row = {"draws": draws, "ESS": finish(build, table, draws)["ess_bulk"].min()}
            if row["ESS"] >= 400:
                break
        row["ours"] = ml.best_time(partial(finish, build, table, draws))
    if python:
        row["mirt"] = ml.run_rival([python, theirs], SCRIPT, table)[0]
        row["ratio"] = row["ours"] / row["mirt"]
    return row


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("designs", nargs="*", choices=[[], *CASES])
    parser.add_argument("--python")
    chosen = parser.parse_args()
    for case in chosen.designs or CASES:
        figures = (f"{key}: {value:.3g}" for key, value in measure(case, chosen.python).items())
        print(case, *figures, sep=" | ", flush=True)
