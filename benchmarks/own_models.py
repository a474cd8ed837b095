"""Models as users write them: agreement with NUTS, coverage of their scales, and speed.

    python benchmarks/own_models.py nuts [SHAPE ...]
    python benchmarks/own_models.py coverage
    python benchmarks/own_models.py speed

The shapes are those of tests/helpers/public_models.py.
"""

import logging
import sys
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import arviz as az
import designs
import numpy as np
import pymc as pm

import pymc_fiducial as pf
from pymc_fiducial.graph.bambi import as_sampled, inner_model
from pymc_fiducial.graph.reader import read_model

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from helpers.public_models import SHAPES, flips

QUIET = {"cores": 1, "chains": 2, "progressbar": False, "random_seed": 1}
PERSONS, ITEMS = 500, 12
DATA_SETS = 200


def nuts(*names: str) -> None:
    """Compare the medians and the 80% intervals of the variables that both methods estimate."""
    import nutpie

    print("| Shape | CPU s | NUTS | Gap, ratio of lengths (NUTS ESS) |\n|---|---|---|---|")
    for name in names or SHAPES:
        make = SHAPES[name]
        model = inner_model(source := make(PERSONS, ITEMS))
        start = time.process_time()
        own = pf.sample(source, ability=make.ability, store_abilities=True, draws=500, **QUIET)
        middle = time.process_time()
        compiled = nutpie.compile_pymc_model(model, var_names=make.compared)
        other = nutpie.sample(compiled, draws=800, tune=300, chains=1, seed=1, progress_bar=False)
        both = as_sampled(own.posterior.to_dataset(), model), other.posterior
        cells = []
        for variable in make.compared:
            first, second = (
                x[variable].quantile([0.1, 0.5, 0.9], ("chain", "draw")).to_numpy() for x in both
            )
            length = second[2] - second[0]
            gap = np.sqrt(np.mean(((first[1] - second[1]) / (length / 2.563)) ** 2))
            ratio = np.median((first[2] - first[0]) / length)
            ess = np.median(az.ess(other.posterior[variable].to_dataset())[variable])
            cells.append(f"{variable} {gap:.2f}, {ratio:.2f} ({ess:.0f})")
        times = f"{middle - start:.1f} | {time.process_time() - middle:.0f}"
        print(f"| {name} | {times} | {'; '.join(cells)} |".replace("1|", "1:"), flush=True)


def coverage() -> None:
    """Count the 95% intervals that hold the truth, on two small designs."""
    person, item = np.nonzero(np.ones((30, 8)))
    group, x = np.repeat(np.arange(12), 10), np.tile(np.linspace(-1.5, 1.5, 10), 12)

    def crossed(y: np.ndarray) -> None:
        u = pm.Normal("u", pm.Normal("mu"), pm.HalfNormal("s"), shape=30)
        v = pm.Normal("v", 0, pm.HalfNormal("t"), shape=8)
        pm.Bernoulli("y", logit_p=u[person] + v[item], observed=pm.Data("data", y))

    def intercepts(y: np.ndarray) -> None:
        u = pm.Normal("u", pm.Normal("mu"), pm.HalfNormal("s"), shape=12)
        pm.Bernoulli("y", logit_p=u[group] + pm.Normal("b") * x, observed=pm.Data("data", y))

    rng = np.random.default_rng(1)
    studies = {
        "30 x 8, crossed": (
            crossed,
            {"mu": 0.5, "s": 1.0, "t": 0.7},
            lambda: rng.normal(0.5, 1.0, 30)[person] + rng.normal(0, 0.7, 8)[item],
        ),
        "12 groups of 10": (
            intercepts,
            {"mu": 0.5, "s": 0.8, "b": 0.6},
            lambda: rng.normal(0.5, 0.8, 12)[group] + 0.6 * x,
        ),
    }
    print("| Design | Quantity | Covered | Truth below | Truth above |\n|---|---|---|---|---|")
    for label, (build, truth, logits) in studies.items():
        with pm.Model() as model:
            build(flips(rng, logits()))
        misses = []
        for seed in range(DATA_SETS):
            pm.set_data({"data": flips(rng, logits())}, model)
            fit = pf.sample(model, draws=600, **QUIET | {"chains": 1, "random_seed": seed})
            limits = [np.quantile(fit.posterior[name], [0.025, 0.975]) for name in truth]
            misses.append(
                [(t < a, t > b) for t, (a, b) in zip(truth.values(), limits, strict=True)]
            )
        for (name, value), (below, above) in zip(truth.items(), np.mean(misses, 0), strict=True):
            shares = f"{1 - below - above:.3f} | {below:.3f} | {above:.3f}"
            print(f"| {label} | {name} = {value} | {shares} |", flush=True)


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
    """Return the best of three times, after a run that compiles."""
    times = []
    for _ in range(4):
        start = time.process_time()
        task()
        times.append(time.process_time() - start)
    return min(times[1:])


def responses(n_persons: int, n_items: int) -> np.ndarray:
    """Simulate an ordinary test."""
    return pf.simulate(designs.ordinary(n_items), n_persons, random_seed=1).to_numpy(int)


def speed() -> None:
    """Time sampling and reading, beside the builder's model."""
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
    logging.getLogger("pymc").setLevel(logging.ERROR)
    warnings.simplefilter("ignore")
    {"nuts": nuts, "coverage": coverage, "speed": speed}[sys.argv[1]](*sys.argv[2:])
