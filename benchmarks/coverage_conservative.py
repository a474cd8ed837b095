"""Coverage of ordinary and conservative 95% intervals, on a small design for each family.

    python benchmarks/coverage_conservative.py [--datasets 40]

A data set in which some category was never chosen is drawn again, since its rows would differ.
"""

import argparse
import time

import numpy as np
from designs import design_from_table

from pymc_fiducial.fits.fit import Fit
from pymc_fiducial.fits.metrics import metric_values
from pymc_fiducial.geometry.conservative import conservative_limits
from pymc_fiducial.model import families
from pymc_fiducial.model.simulate import simulate_responses
from pymc_fiducial.samplers.chain import sample_design

N_PERSONS, N_ITEMS, DRAWS, METRIC = 60, 6, 400, "slope-intercept"
#: The number of categories, and the structure.
MODELS = {
    "Probit": (2, {"family": families.CumulativeProbit()}),
    "Graded probit": (3, {"family": families.CumulativeProbit()}),
    "Partial credit": (3, {"family": families.PartialCredit()}),
    "Masters": (3, {"family": families.PartialCredit(), "common_slope": True}),
    "Rating scale": (3, {"family": families.RatingScale(), "common_slope": True}),
    "Nominal": (3, {"family": families.Nominal()}),
    "2PL, two groups": (2, {"group": np.arange(N_PERSONS) % 2}),
}


def study(n_categories: int, structure: dict, n_datasets: int) -> dict[str, float]:
    """Return the coverage of the items' parameters, the growth in length, and the time."""
    table = np.arange(N_PERSONS)[:, None] % n_categories * np.ones(N_ITEMS)
    design, rng = design_from_table(table, **structure), np.random.default_rng(2016)
    spec = design.spec
    ones, scale = spec.unpack(np.ones(spec.size)), spec.link_scales / 1.702
    steps = np.linspace(1, -1, n_categories + 1)[1:-1] * 2
    slopes = scale * (1.2 if spec.map.common_slope else np.linspace(0.8, 1.6, N_ITEMS)[:, None])
    truth = ones._replace(
        intercepts=scale * (np.linspace(-0.7, 0.7, N_ITEMS)[:, None] + steps), slopes=slopes
    )
    if truth.category_slopes is not None:
        by_category = slopes[:, None] * np.array([[1.0], [1.5]])
        truth = truth._replace(slopes=by_category[:, -1], category_slopes=by_category)
    labels, values = metric_values(spec, truth, METRIC)
    own = [not label.startswith("group") for label in labels]

    limits, seconds = [], 0.0
    while len(limits) < n_datasets:
        data = design.with_categories(simulate_responses(design, truth, rng))
        if not data.responses.counts.all():
            continue
        draws = sample_design(data, draws=DRAWS, chains=1, seed=rng, abilities=True)
        ordinary = np.quantile(metric_values(spec, draws, METRIC)[1], [0.025, 0.975], axis=(0, 1))
        start, fit = time.process_time(), Fit(data, draws, "fiducial", False, 20.0)
        limits.append([ordinary, conservative_limits(fit, METRIC, 0.95, rng, False)])
        seconds += time.process_time() - start
    lower, upper = np.moveaxis(np.array(limits)[..., own], 2, 0)  # (data set, kind, row)
    covered, lengths = (lower <= values[own]) & (values[own] <= upper), upper - lower
    return {
        "ordinary": 100 * covered[:, 0].mean(),
        "conservative": 100 * covered[:, 1].mean(),
        "error": 100 * covered[:, 1].mean(axis=1).std() / np.sqrt(n_datasets),
        "worst row": 100 * covered[:, 1].mean(axis=0).min(),
        "% longer": 100 * (np.median(lengths[:, 1] / lengths[:, 0]) - 1),
        "CPU s for 1,000 draws": 1000 * seconds / (DRAWS * n_datasets),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--datasets", type=int, default=40)
    count = parser.parse_args().datasets
    for name, model in MODELS.items():
        found = study(*model, count)
        print(name, *(f"{key}: {value:.1f}" for key, value in found.items()), sep="; ", flush=True)
