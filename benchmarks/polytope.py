"""The polytope Gibbs sampler beside the default vertex sampler.

python benchmarks/polytope.py speed         # effective draws per CPU second
python benchmarks/polytope.py laws          # where their intervals differ
python benchmarks/polytope.py conservative  # how much the choice of a vertex matters
"""

import argparse
import time
from dataclasses import replace

import designs
import numpy as np
import pandas as pd

from pymc_fiducial.array_types import Floats
from pymc_fiducial.fits.diagnostics import diagnose
from pymc_fiducial.fits.fit import Fit
from pymc_fiducial.geometry.conservative import conservative_limits
from pymc_fiducial.model.design import Design
from pymc_fiducial.model.parameters import Parameters
from pymc_fiducial.samplers.chain import Chain, sample_design
from pymc_fiducial.samplers.plan import METHODS, Plan

MAX_SLOPE = 20.0
LIMITS = (0.025, 0.5, 0.975)

#: The truth, the number of persons, of data sets, and of draws from the polytope sampler.
SPEED_DESIGNS = {
    "2PL 100 x 9, hard": (designs.hard(9), 100, 7, 2000),
    "2PL 500 x 18, hard": (designs.hard(18), 500, 1, 500),
    "2PL 1000 x 20": (designs.ordinary(20), 1000, 1, 500),
    "Bifactor 300 x 12, 1 + 3 factors": (designs.bifactor(12), 300, 1, 500),
    "Exploratory 200 x 12, 3 factors": (designs.exploratory(12, 3), 200, 1, 400),
}


def warm_chain(design: Design, method: str, rng: np.random.Generator) -> Chain:
    """Warm up a chain with the default settings."""
    return Chain(Plan(design, method, MAX_SLOPE, None), rng)


def efficiency(design: Design, method: str, n_draws: int, rng: np.random.Generator) -> pd.Series:
    """Measure the smallest bulk ESS, over intercepts and slope lengths, after warm-up."""
    chain = warm_chain(design, method, rng)
    start = time.process_time()
    draws, _ = chain.draw(n_draws, abilities=False)
    seconds = time.process_time() - start
    values = np.hstack([draws.intercepts[..., 0], np.linalg.norm(draws.slopes, axis=-1)])
    ess = diagnose(values[None]).ess_bulk.min()
    return pd.Series(
        {"ESS": ess, "ESS/s": ess / seconds, "sweeps/ESS": n_draws * chain.sweeps / ess}
    )


def speed() -> pd.DataFrame:
    """Compare the samplers' efficiency, by medians over data sets."""
    rng, rows = np.random.default_rng(2016), {}
    for name, (truth, n_persons, n_datasets, n_draws) in SPEED_DESIGNS.items():
        data = [truth.draw(n_persons, rng) for _ in range(n_datasets)]
        counts = {"vertex": 2000, "polytope": n_draws}
        row = pd.concat(
            {
                method: pd.DataFrame(efficiency(d, method, count, rng) for d in data).median()
                for method, count in counts.items()
            }
        )
        row["advantage", ""] = row["vertex", "ESS/s"] / row["polytope", "ESS/s"]
        rows[name] = row
    return pd.DataFrame(rows).T.round(1)


def _share_errors(first: Floats, second: Floats, probability: float) -> Floats:
    """Return by how many Monte Carlo errors two chains disagree on each parameter's quantile."""
    quantile = np.quantile(np.vstack([first, second]), probability, axis=0)
    batches = [
        (values < quantile).reshape(40, -1, len(quantile)).mean(1) for values in (first, second)
    ]
    error = np.sqrt(sum(means.var(axis=0, ddof=1) / len(means) for means in batches))
    return np.abs(batches[0].mean(axis=0) - batches[1].mean(axis=0)) / error


def laws() -> pd.DataFrame:
    """Compare the two laws' medians and 95% limits on one data set of each size."""
    rng, truth, rows = np.random.default_rng(2016), designs.ordinary(9), {}
    for n_persons, n_draws in {50: 20_000, 200: 10_000, 1000: 4000}.items():
        design = truth.draw(n_persons, rng)
        (vertex, _), (polytope, stats) = (
            warm_chain(design, method, rng).draw(n_draws, abilities=False) for method in METHODS
        )
        first, second = design.spec.pack(vertex), design.spec.pack(polytope)
        ours, theirs = (np.quantile(values, LIMITS, axis=0) for values in (first, second))
        gaps = 100 * np.abs(theirs - ours) / (ours[2] - ours[0])
        steepest = design.n_items + np.argmax(ours[1, design.n_items :])
        rows[n_persons] = {
            "draws on the box, %": round(100 * stats["on_box"].mean(), 2),
            "medians: largest gap, % of the interval": gaps[1].max().round(1),
            "limits: median gap, %": np.median(gaps[::2]).round(1),
            "limits: largest gap, %": gaps[::2].max().round(1),
            "largest gap in Monte Carlo errors": np.max(
                [_share_errors(first, second, p) for p in LIMITS]
            ).round(1),
            "steepest slope, vertex": ours[:, steepest].round(2),
            "steepest slope, polytope": theirs[:, steepest].round(2),
        }
    return pd.DataFrame(rows)


def _widening(design: Design, draws: Parameters, method: str, rng: np.random.Generator) -> dict:
    ordinary = np.ptp(np.quantile(design.spec.pack(draws), LIMITS, axis=(0, 1)), axis=0)
    fit = Fit(design, draws, "fiducial", method == "polytope", MAX_SLOPE)
    row = {}
    for abilities in ("stored", "redrawn"):
        start = time.process_time()
        lower, upper = conservative_limits(fit, "slope-intercept", 0.95, rng)
        row[f"{abilities}: CPU s"] = time.process_time() - start
        row[f"{abilities}: % longer"] = 100 * (np.median((upper - lower) / ordinary) - 1)
        row[f"{abilities}: infinite"] = np.isinf([lower, upper]).sum()
        fit = replace(fit, stored=draws._replace(abilities=None))
    return row


def conservative() -> pd.DataFrame:
    """Measure how much longer conservative intervals are, with and without stored abilities."""
    rng, truth, rows = np.random.default_rng(2016), designs.ordinary(9), {}
    for n_persons, methods in {25: METHODS, 50: METHODS, 200: METHODS, 1000: METHODS[:1]}.items():
        design = truth.draw(n_persons, rng)
        for method in methods:
            draws = sample_design(design, draws=2000, seed=rng, method=method, abilities=True)
            rows[n_persons, method] = _widening(design, draws, method, rng)
    return pd.DataFrame(rows).T.round(1)


if __name__ == "__main__":
    studies = {study.__name__: study for study in (speed, laws, conservative)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=studies)
    print(studies[parser.parse_args().study]().to_string())
