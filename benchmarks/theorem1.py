"""Theorem 1, measured: the standardized fiducial law approaches the standard normal.

    python benchmarks/theorem1.py

Draws are centred on the maximum likelihood estimate and scaled by the observed information. For
each sample size the table gives medians, over data sets, of three distances from the normal. Its
last row is what Monte Carlo error alone gives, for independent normal draws.
"""

import designs
import numpy as np
import pandas as pd
from scipy import stats

from pymc_fiducial.array_types import Floats
from pymc_fiducial.ml.fit_ml import MLFit
from pymc_fiducial.ml.maximize import maximize
from pymc_fiducial.model.design import Design
from pymc_fiducial.samplers.chain import sample_design

SIZES = (100, 200, 400, 1600)
N_DATASETS = 9
DRAWS = 4000


def standardized_draws(design: Design, rng: np.random.Generator) -> Floats:
    """Return (draw, parameter) fiducial draws that the theorem says become standard normal."""
    ml = MLFit(design, maximize(design))
    draws = design.spec.pack(sample_design(design, draws=DRAWS, chains=1, seed=rng))[0]
    # For a 2PL the search's coordinates are the parameters themselves.
    strength, directions = np.linalg.eigh(-ml.maximum.derivatives.hessian)
    return (
        (draws - design.spec.pack(ml.estimates)) @ (directions * np.sqrt(strength)) @ directions.T
    )


def distances(draws: Floats) -> dict[str, float]:
    """Measure how far (draw, parameter) draws lie from the standard normal."""
    inside = np.sum(draws**2, axis=1) < stats.chi2.ppf(0.95, draws.shape[1])
    return {
        "largest Kolmogorov distance": stats.kstest(draws, "norm").statistic.max(),
        "largest median": np.abs(np.median(draws, axis=0)).max(),
        "mass in the 95% ellipsoid": inside.mean(),
    }


if __name__ == "__main__":
    truth, generator = designs.ordinary(9), np.random.default_rng(2016)
    samples = {
        size: [
            standardized_draws(truth.draw(size, generator), generator) for _ in range(N_DATASETS)
        ]
        for size in SIZES
    } | {"normal": generator.normal(size=(N_DATASETS, DRAWS, 18))}
    rows = {name: pd.DataFrame(map(distances, group)).median() for name, group in samples.items()}
    print(pd.DataFrame(rows).T.round(3).to_string())
