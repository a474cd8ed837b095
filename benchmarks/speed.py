"""Effective draws per CPU second, and seconds to a finished table, beside nutpie and mirt.

    python benchmarks/speed.py nutpie [DESIGN ...]
    python benchmarks/speed.py rates --data DIR --reference DIR [DESIGN ...]
    python benchmarks/speed.py tables --data DIR --reference DIR [--rscript R] [--python PYTHON]

The directories hold the real data sets and mirt's fits of them, as for agreement.py. ESS is the
smallest over `COUNTED`, with slopes by their length, or in `tables` over the table's rows.
Tuning counts; compiling does not.
"""

import argparse
import logging
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import designs
import ml
import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

import pymc_fiducial as pf
from pymc_fiducial.fits.diagnostics import diagnose

type Case = tuple[Callable[[pd.DataFrame], pm.Model], pd.DataFrame]

QUIET = {"chains": 2, "cores": 1, "progressbar": False, "quiet": True}
COUNTED = ("intercept", "slope", "category_slope", "guessing", "coefficient")
SIMULATED = {
    "hard-100x9": (designs.hard(9), 100),
    "hard-500x18": (designs.hard(18), 500),
    "2pl-1000x20": (designs.ordinary(20), 1000),
    "2pl-5000x40": (designs.ordinary(40), 5000),
    "bifactor-1000x24": (designs.bifactor(24), 1000),
    "graded-1000x20": (designs.ordinary(20, 5), 1000),
    "correlated-1000x24": (designs.correlated(24), 1000),
    "2pl-10000x50": (designs.ordinary(50), 10_000),
    "2pl-9x200": (designs.ordinary(200), 9),
    "2pl-25x300": (designs.ordinary(300), 25),
    "graded-60x6": (designs.ordinary(6, 6, seed=8), 60),
    "exploratory-824x79": (designs.exploratory(79, 5), 824),
}
BINARY, RATED = designs.ordinary(30).parameters, designs.ordinary(30, 4).parameters
STEPS = BINARY.intercepts + np.array([1.3, 0, -1.3])
COVARIATES = pd.DataFrame(np.random.default_rng(1).normal(size=(2000, 3)), columns=list("xyz"))
#: Builders of the other models, each with its true model for 2,000 persons and 30 items.
FAMILIES: dict[str, tuple[Callable[[pd.DataFrame], pm.Model], pf.TrueModel]] = {
    "3pl": (
        pf.three_pl,
        pf.TrueModel(BINARY.intercepts, BINARY.slopes, guessing=np.linspace(0.1, 0.3, 30)),
    ),
    "probit": (
        partial(pf.two_pl, link="probit"),
        pf.TrueModel(BINARY.intercepts / 1.7, BINARY.slopes / 1.7, link="probit"),
    ),
    "partial-credit": (
        pf.partial_credit,
        pf.TrueModel(RATED.intercepts, RATED.slopes, family="partial_credit"),
    ),
    "rating-scale": (pf.rating_scale, pf.TrueModel(STEPS, 1.2, family="rating_scale")),
    "nominal": (
        pf.nominal,
        pf.TrueModel(STEPS, category_slopes=RATED.slopes * np.array([0.4, 1.2, 0.8])),
    ),
    "regression": (
        partial(pf.two_pl, covariates=COVARIATES),
        pf.TrueModel(
            BINARY.intercepts,
            BINARY.slopes,
            covariates=COVARIATES,
            coefficient={"x": 0.5, "y": 0.3},
        ),
    ),
}
#: mirt's fits that take it over five seconds, by their data set and model in fits.csv.
MIRT = {
    "2pl-10000x50": ("simulated_10000x50", "2PL"),
    "bifactor-1000x24": ("simulated_1000x24", "bifactor"),
    "sat12-bifactor": ("sat12", "bifactor"),
    "ability-correlated": ("ability", "4factor_correlated_mhrm"),
    "epi-2": ("epi", "efa2"),
    "epi-3": ("epi", "efa3"),
}
DEFAULTS = {
    "nutpie": [*list(SIMULATED)[:7], *FAMILIES],
    "rates": [
        *("lsat6", "mobility", "2pl-1000x20", "2pl-10000x50", "ability-correlated"),
        *("sat12-bifactor", "exploratory-824x79", "epi-5"),
        *("swebench", "mars", "2pl-9x200", "2pl-25x300", "graded-60x6"),
    ],
    "tables": [*MIRT, "exploratory-824x79"],
}


def load(name: str, options: argparse.Namespace) -> Case:
    """Return a design's builder and responses."""
    kind, _, detail = name.partition("-")
    if name in FAMILIES:
        build, truth = FAMILIES[name]
        return build, pf.simulate(truth, 2000, random_seed=1).iloc[:, :30]
    if name in SIMULATED:
        truth, n_persons = SIMULATED[name]
        table = pf.simulate(truth, n_persons, random_seed=1)
        if kind == "correlated":
            return partial(pf.confirmatory, factors=designs.groups(truth)), table
        return partial(ml.build, kind, truth), table
    table = pd.read_csv(options.data / f"{kind}.csv", index_col=0 if kind == "swebench" else None)
    if kind == "mars":
        table = pf.from_long(table, person="person", item="item", response="correct")
    if detail == "bifactor":
        specific = pd.read_csv(options.reference / "sat12_bifactor_specific.csv")
        groups = {f"S{k}": list(rows["item"]) for k, rows in specific.groupby("specific")}
        return partial(pf.bifactor, groups=groups), table
    if detail == "correlated":
        factors = table.columns.groupby(table.columns.str.split(".").str[0])
        return partial(pf.confirmatory, factors={k: list(v) for k, v in factors.items()}), table
    return partial(pf.exploratory, n_factors=int(detail)) if detail else pf.two_pl, table


def timed(work: Callable[[], Any]) -> tuple[Any, float]:
    """Return a result and the CPU seconds that it took."""
    started = time.process_time()
    return work(), time.process_time() - started


def rates(sample: Callable[..., xr.DataTree], budget: float = 3) -> np.ndarray:
    """Return median bulk ESS a second, tail ESS a second and seconds, over up to five seeds."""
    rows: list[tuple[float, float, float]] = []
    while len(rows) < 5 and sum(row[2] for row in rows) < budget:
        fit, seconds = timed(partial(sample, len(rows) + 1))
        draws = {name: fit.posterior[name].values for name in COUNTED if name in fit.posterior}
        if "slope" in draws and draws["slope"].ndim > 2:
            slopes = draws["slope"]
            draws["slope"] = np.linalg.norm(slopes.reshape(*slopes.shape[:3], -1), axis=-1)
        values = np.dstack([part.reshape(*part.shape[:2], -1) for part in draws.values()])
        found = diagnose(values[..., np.isfinite(values).all(axis=(0, 1))])
        rows.append((found.ess_bulk.min() / seconds, found.ess_tail.min() / seconds, seconds))
    return np.median(rows, axis=0)


def pf_rates(model: pm.Model, draws: int = 1000) -> np.ndarray:
    """Measure `pf.sample`, after a short run that compiles."""
    pf.sample(model, draws=2, sweeps=1, **QUIET | {"chains": 1})
    return rates(lambda seed: pf.sample(model, draws=draws, random_seed=seed, **QUIET))


def beside_nutpie(name: str, options: argparse.Namespace) -> dict[str, float]:
    """Default runs of pf.sample and pm.sample, and 400 + 1,000 draws of one nutpie chain."""
    import nutpie

    build, table = load(name, options)
    model = build(table)
    counted = [name for name in COUNTED if name in model.named_vars]
    compiled = nutpie.compile_pymc_model(model, var_names=counted)
    settings = {"chains": 1, "tune": 400, "draws": 1000, "progress_bar": False}
    theirs = rates(lambda seed: nutpie.sample(compiled, seed=seed, **settings), 10)[0]

    def plain(seed: int, **more: Any) -> xr.DataTree:
        step = pf.FiducialStep(model=model)
        return pm.sample(model=model, step=step, random_seed=seed, **QUIET, **more)

    ours = pf_rates(model)
    plain(0, draws=10)
    return {
        "nutpie": theirs,
        "pf.sample": ours[0],
        "tail": ours[1],
        "times": ours[0] / theirs,
        "pm.sample times": rates(plain)[0] / theirs,
        "unchecked times": rates(partial(plain, compute_convergence_checks=False))[0] / theirs,
    }


def with_missing(name: str, options: argparse.Namespace) -> dict[str, float]:
    """Default runs of pf.sample; quick ones also with a tenth of the responses removed."""
    build, table = load(name, options)
    row = dict(zip(("bulk", "tail", "seconds"), pf_rates(build(table)), strict=True))
    if row["seconds"] < 3:
        gaps = np.random.default_rng(1).random(table.shape) < 0.1
        row["missing: bulk"], _, seconds = pf_rates(build(table.mask(gaps)))
        row["time ratio"] = seconds / row["seconds"]
    return row


def to_table(name: str, options: argparse.Namespace) -> dict[str, float]:
    """Build, sample, rotate if exploratory, and summarize, with more draws until ESS is 400."""
    build, table = load(name, options)
    rotated = name.startswith(("epi", "exploratory"))

    def finish(draws: int) -> pd.DataFrame:
        fit = pf.sample(build(table), draws=draws, random_seed=1, **QUIET)
        return pf.summary(pf.rotate(fit), metric="loadings") if rotated else pf.summary(fit)

    pf.sample(build(table), draws=2, sweeps=1, **QUIET | {"chains": 1})
    for draws in (250, 300, 350, 400, 500, 650, 800, 1000, 1500):
        result, seconds = timed(partial(finish, draws))
        if result["ess_bulk"].min() >= 400:
            break
    # As for the rivals, the best of up to ten runs in three seconds.
    times = [timed(partial(finish, draws))[1] for _ in range(min(9, int(3 / seconds)))]
    row = {"draws": draws, "ESS": result["ess_bulk"].min(), "seconds": min([seconds, *times])}
    if name in MIRT:
        recorded = pd.read_csv(options.reference / "fits.csv", index_col=[0, 1])
        row["mirt, recorded"] = recorded.loc[MIRT[name], "cpu_seconds"]
    if name in MIRT and name in SIMULATED:
        kind = name.split("-")[0]
        if options.rscript:
            row["mirt, now"] = ml.run_rival([options.rscript, kind], ml.R_SCRIPT, table)[0]
        if options.python and kind == "2pl":
            row["PyPI mirt"] = ml.run_rival([options.python, kind, "21"], ml.PYTHON_SCRIPT, table)[
                0
            ]
    return row


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=DEFAULTS)
    parser.add_argument("designs", nargs="*")
    for flag, kind in {"data": Path, "reference": Path, "rscript": str, "python": str}.items():
        parser.add_argument(f"--{flag}", type=kind)
    arguments = parser.parse_intermixed_args()
    logging.getLogger("pymc").setLevel(logging.ERROR)
    measure = {"nutpie": beside_nutpie, "rates": with_missing, "tables": to_table}[arguments.part]
    for design in arguments.designs or DEFAULTS[arguments.part]:
        figures = measure(design, arguments)
        print(
            design,
            *(f"{key}: {value:.4g}" for key, value in figures.items()),
            sep=" | ",
            flush=True,
        )
