"""CPU seconds to read and to sample models as users write them, beside the builder's.

    python benchmarks/own_models.py

Each time is the best of three runs, after one that compiles.
"""

import logging
import time
from collections.abc import Callable
from functools import partial

import designs
import numpy as np
import pymc as pm

import pymc_fiducial as pf
from pymc_fiducial.graph.reader import read_model

QUIET = {"cores": 1, "chains": 2, "progressbar": False, "random_seed": 1}


def textbook(table: np.ndarray) -> pm.Model:
    """Write the 2PL with positive slopes, difficulties and a Deterministic."""
    n_persons, n_items = table.shape
    with pm.Model() as model:
        a = pm.LogNormal("a", shape=n_items)
        b = pm.Normal("b", shape=n_items)
        theta = pm.Normal("theta", shape=(n_persons, 1))
        p = pm.Deterministic("p", pm.math.sigmoid(a * (theta - b)))
        pm.Bernoulli("y", p, observed=table)
    return model


def long_format(table: np.ndarray) -> pm.Model:
    """Write the 2PL for shuffled rows of person, item and response."""
    person, item = np.random.default_rng(0).permutation(np.argwhere(table >= 0)).T
    with pm.Model() as model:
        a, d = (pm.Normal(name, 0, 3, shape=table.shape[1]) for name in "ad")
        theta = pm.Normal("theta", shape=len(table))
        pm.Bernoulli("y", logit_p=a[item] * theta[person] + d[item], observed=table[person, item])
    return model


FORMS = {
    "pf.two_pl": pf.two_pl,
    "a * (theta - b)": textbook,
    "long format": long_format,
}


def seconds(task: Callable[[], object]) -> float:
    """Time a task."""
    times = []
    for _ in range(4):
        start = time.process_time()
        task()
        times.append(time.process_time() - start)
    return min(times[1:])


def responses(n_persons: int, n_items: int) -> np.ndarray:
    """Simulate an ordinary test."""
    return pf.simulate(designs.ordinary(n_items), n_persons, random_seed=1).to_numpy(int)


def main() -> None:
    """Print the table."""
    logging.getLogger("pymc").setLevel(logging.ERROR)
    tables = [responses(1000, 5), responses(1000, 20), responses(5000, 40)]
    million = responses(20_000, 50)
    sizes = " | ".join(f"Sample {len(table)} x {table.shape[1]}" for table in tables)
    print(f"| Form | {sizes} | Read 20,000 x 50 |\n|---|---|---|---|---|")
    builder = None
    for name, build in FORMS.items():
        times = [seconds(partial(pf.sample, build(table), **QUIET)) for table in tables]
        builder = builder or times
        cells = " | ".join(f"{t:.2f} ({t / b:.2f})" for t, b in zip(times, builder, strict=True))
        print(
            f"| {name} | {cells} | {seconds(partial(read_model, build(million))):.2f} |", flush=True
        )


if __name__ == "__main__":
    main()
