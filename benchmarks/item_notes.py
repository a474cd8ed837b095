"""The coverage of constant items' limits, and how often the notes on keys and copies appear."""

import sys
from collections import Counter

import numpy as np
import pandas as pd

import pymc_fiducial as pf
from pymc_fiducial.factors.copies import copied_items
from pymc_fiducial.fits.fit import Fit
from pymc_fiducial.fits.keying import keying
from pymc_fiducial.samplers.chain import sample_design

STUDIES = {
    "Rasch, 30 x 40": (pf.TrueModel(np.linspace(-4, 4, 40), 1.0), 30),
    "2PL, 50 x 10": (
        pf.TrueModel(
            [-5, -4, -3, -1, -0.5, 0, 0.5, 1, 3.5, 4.5], [0.5, 1, 1.5, 1, 1.5, 2, 1, 1.5, 0.5, 1]
        ),
        50,
    ),
}


def describe(study: pd.DataFrame) -> pd.DataFrame:
    """Summarize, by parameter, the rows that were unbounded in a twentieth of the data sets."""
    study = study.droplevel(["n_persons", "method"])
    counts = study["note"].str.extract(r"unbounded item \((\d+)\)")[0].astype(float)
    study = study.assign(unbounded=counts / study["intervals"]).query("unbounded >= 0.05")
    columns = ["unbounded", "coverage", "too_low", "too_high"]
    groups = study[columns].groupby(study.index.str.partition("[").get_level_values(0))
    return groups.agg(["size", "min", "mean", "max"]).round(3)


def coverage() -> None:
    """Print the coverage of the items that are often constant."""
    metrics = ["slope-intercept", "difficulty"]
    for name, (truth, n_persons) in STUDIES.items():
        study = pf.coverage_study(
            truth, n_persons, 300, methods="fiducial", metric=metrics, random_seed=0
        )
        print(name, study.attrs["refusals"], describe(study).to_string(), sep="\n")


def keys() -> None:
    """Count, in 50 data sets of 100 persons and 10 items, those that get each note."""
    rng = np.random.default_rng(0)
    for reversed_items in (0, 1, 5):
        found: Counter[str] = Counter()
        for _ in range(50):
            signs = np.where(np.arange(10) < reversed_items, -1, 1)
            truth = pf.TrueModel(rng.normal(size=10), signs * rng.uniform(0.8, 2, 10))
            design = truth.draw(100, rng).estimable
            draws = sample_design(design, draws=400, chains=1, seed=rng)
            miskeyed, toss_up = keying(Fit(design, draws, "fiducial", False, 20.0), 0.95)
            found["key, rightly"] += int(miskeyed[signs < 0].any())
            found["key, wrongly"] += int(miskeyed[signs > 0].any())
            found["toss-up"] += int(toss_up.any())
            found["copy"] += bool(copied_items(design))
        print(f"{reversed_items} reversed:", dict(found))


if __name__ == "__main__":
    {"coverage": coverage, "keys": keys}[sys.argv[1]]()
