"""What groups and covariates cost beside one population, through pf.sample and pf.summary.

    python benchmarks/groups_speed.py [PERSONSxITEMS ...]

Responses follow a 2PL. Groups' means have a spread of 0.5, and their log standard deviations one of
0.15; covariates explain a third of the variance. Times are CPU seconds from the responses to the
table, for two default chains; compiling does not count. ESS is the smallest in the table. The kinds
take turns, and each shows the median over three data sets of the best of three runs.
"""

import sys
import time
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

import pymc_fiducial as pf

GROUPS, COVARIATES, SEEDS, RUNS = 50, 30, 3, 3


def measure(n_persons: int, n_items: int, kind: str, seed: int) -> dict[str, Any]:
    """Simulate and fit one data set."""
    rng = np.random.default_rng(seed)
    abilities, given = rng.normal(size=n_persons), {}
    if kind == "groups":
        given["by"] = by = np.arange(n_persons) % GROUPS
        means, sds = rng.normal(0, 0.5, GROUPS), rng.lognormal(0, 0.15, GROUPS)
        abilities = means[by] + sds[by] * abilities
    if kind == "covariates":
        given["covariates"] = x = rng.normal(size=(n_persons, COVARIATES))
        abilities += x @ rng.normal(0, (2 * COVARIATES) ** -0.5, COVARIATES)
    logits = rng.normal(0, 1, n_items) + abilities[:, None] * rng.uniform(0.8, 2, n_items)
    responses = 1 * (rng.random(logits.shape) < special.expit(logits))

    started = time.process_time()
    model = pf.two_pl(responses, **given)
    table = pf.summary(pf.sample(model, chains=2, cores=1, progressbar=False, random_seed=seed))
    seconds = time.process_time() - started
    row = {"seconds": seconds, "ms an effective draw": 1e3 * seconds / table["ess_bulk"].min()}
    return {"design": f"{n_persons}x{n_items}", "kind": kind, "r_hat": table["r_hat"].max(), **row}


if __name__ == "__main__":
    measure(500, 10, "one", 0), measure(30, 5, "one", 0)  # both kernels are now loaded
    for size in sys.argv[1:] or ["2000x20", "10000x30", "50000x40"]:
        n, m = map(int, size.split("x"))
        kinds = ("one", "groups", "covariates")
        seeds = [*range(SEEDS)] * RUNS
        rows = pd.DataFrame(
            measure(n, m, x, seed) | {"seed": seed} for seed in seeds for x in kinds
        )
        best = rows.groupby(["design", "kind", "seed"], sort=False).min()
        medians = best.groupby(["design", "kind"], sort=False).median()
        print(
            pd.concat([medians, (medians / medians.iloc[0]).add_suffix(" / one")], axis=1)
            .round(3)
            .to_string()
        )
